"""A service plugin that writes down what subscribers, drivers, agents and Nova are told.

It also seeds Neutron's ids, MACs and addresses, so that two servers can be compared exactly,
and brings the faults that a test can plant.
"""

import functools
import json
import random
import sys
import types
import uuid
from collections.abc import Mapping
from pathlib import Path

import sqlalchemy
from neutron.ipam.drivers.neutrondb_ipam import driver as ipam
from neutron.notifiers.batch_notifier import BatchNotifier
from neutron.plugins.ml2 import driver_context, managers
from neutron_lib.callbacks import events, manager
from neutron_lib.services.base import ServicePluginBase
from neutron_lib.utils import net
from oslo_config import cfg
from oslo_messaging.rpc import client
from oslo_utils import uuidutils
from oslo_versionedobjects.base import VersionedObject

from tests.patches import chunk_faults

CHUNK_SIZE = 5  # so that a small trunk has several chunks
PORT_VIEW = (
    *("status", "original_status", "host", "original_host"),
    *("vif_type", "original_vif_type", "vif_details", "original_vif_details"),
    *("binding_levels", "original_binding_levels", "segments_to_bind", "network"),
)


class Witness(ServicePluginBase):
    supported_extension_aliases = ()
    __filter_validation_support = True

    def __init__(self):
        chance = random.Random(str("uwsgi" in sys.modules))
        net.random = ipam.random = chance
        uuidutils.uuid = types.SimpleNamespace(
            UUID=uuid.UUID, uuid4=lambda: uuid.UUID(int=chance.getrandbits(128), version=4)
        )
        watch(manager.CallbacksManager, "_notify_loop", "callback", callback)
        watch(managers.MechanismManager, "_call_on_drivers", "driver", driver_call)
        watch(managers.MechanismManager, "bind_port", "driver", binding)
        watch(client._BaseCallContext, "cast", "cast", cast)
        watch(BatchNotifier, "queue_event", "nova", nova_event)
        chunk_faults.install(write_down)
        if bulk_ports := sys.modules.get("neutron.plugins.ml2.bulk_ports"):
            bulk_ports.CHUNK_SIZE = CHUNK_SIZE

    def get_plugin_type(self):
        return "witness"

    def get_plugin_description(self):
        return __doc__


def callback(_, resource, event, trigger, payload):
    if type(trigger).__name__ == "RemoteResourceCache":
        return None  # the simulated agent's own, if it shares this process
    return [f"{resource}.{event}", payload]


def driver_call(_, method, context, *args, **kwargs):
    return [method, context]


def binding(_, context):
    return ["bind_port", context]


def cast(sender, context, method, **arguments):
    return [method, sender.target.topic, sender.target.server, arguments]


def nova_event(_, event):
    return [event["name"], event] if isinstance(event, dict) else None


def watch(owner, name, kind, describe):
    original = getattr(owner, name)

    @functools.wraps(original)
    def watched(*args, **kwargs):
        write_down(kind, describe(*args, **kwargs))
        return original(*args, **kwargs)

    setattr(owner, name, watched)


def write_down(kind, entry):
    journal = Path(cfg.CONF.state_path, "journal")
    if entry and journal.exists():
        line = json.dumps([kind, *plain(entry)])
        with journal.open("a") as file:
            file.write(line + "\n")


def plain(value):
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, VersionedObject):
        return [plain(dict(value.items())), sorted(value.obj_what_changed())]
    if isinstance(value, events.EventPayload):
        return plain({name: item for name, item in vars(value).items() if name != "context"})
    if isinstance(value, driver_context.MechanismDriverContext):
        more = PORT_VIEW if isinstance(value, driver_context.PortContext) else ()
        if isinstance(value, driver_context.NetworkContext):
            more = ("network_segments",)
        return {name: plain(getattr(value, name)) for name in ("current", "original", *more)}
    if isinstance(value, driver_context.InstanceSnapshot):
        return {column: value[column] for column in value._cols}
    if state := sqlalchemy.inspect(value, raiseerr=False):
        return {column.key: plain(column.value) for column in state.attrs if is_column(column)}
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=str)
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return type(value).__name__ if " at 0x" in str(value) else str(value)


def is_column(attribute):
    return attribute.key in attribute.state.mapper.column_attrs
