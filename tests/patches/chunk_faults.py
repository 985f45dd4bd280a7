"""Faults, concurrent changes and subclasses that a test turns on. This runs inside Neutron.

The file "faults" lists [port, step, action, victim]. An "error" is raised each time that the
port comes to the step. Any other action happens once, and is then added to the file "fired".
"""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import sqlalchemy
from neutron.db import models_v2, provisioning_blocks
from neutron.plugins.ml2.drivers.mech_agent import AgentMechanismDriverBase
from neutron_lib import context
from neutron_lib.callbacks import events, registry, resources
from neutron_lib.plugins import directory
from oslo_config import cfg
from oslo_db.exception import DBDeadlock
from oslo_messaging.rpc.dispatcher import RPCDispatcher


def install(write_down):
    for method in ("bind_port", "update_port_precommit", "update_port_postcommit"):
        _stop_in_driver(method)
    for event in (events.BEFORE_UPDATE, events.PRECOMMIT_UPDATE, events.AFTER_UPDATE):
        # First, since a chunk reads its ports for the agents only after all their events.
        registry.subscribe(_stop_in_callback, resources.PORT, event, priority=1, cancellable=True)
    sqlalchemy.event.listen(models_v2.Port, "load", lambda port, _: _reach(port.id, "read"))
    _use_subclasses_on_demand(write_down)


def _demanded(name):
    file = Path(cfg.CONF.state_path, name)
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def _stop_in_driver(method):
    original = getattr(AgentMechanismDriverBase, method)

    def stopping(driver, port_context):
        _reach(port_context.current["id"], f"{method} {port_context.vif_type}")
        return original(driver, port_context)

    setattr(AgentMechanismDriverBase, method, stopping)


def _stop_in_callback(resource, event, trigger, payload):
    if "new_binding" in payload.metadata:
        event += " binding"
    elif event == events.AFTER_UPDATE and isinstance(payload.latest_state, dict):
        event += f" {payload.latest_state.get('binding:vif_type')}"
    if type(trigger).__name__ != "RemoteResourceCache":  # the simulated agent's
        _reach(payload.resource_id, event)


def _reach(port, step):
    for fault in _demanded("faults"):
        action, victim = fault[2:]
        if fault[:2] != [port, step] or (action != "error" and fault in _demanded("fired")):
            continue
        with Path(cfg.CONF.state_path, "fired").open("a") as file:
            print(json.dumps(fault), file=file)
        if action in ("error", "deadlock"):
            raise RuntimeError(step) if action == "error" else DBDeadlock()
        with ThreadPoolExecutor() as another_request:
            another_request.submit(_change, victim or port, *action.split()).result()


def _change(port, action, host=None):
    admin, plugin = context.get_admin_context(), directory.get_plugin()
    if action == "delete":
        if subport := plugin._get_port(admin, port).sub_port:
            body = {"sub_ports": [{"port_id": port}]}
            directory.get_plugin("trunk").remove_subports(admin, subport.trunk_id, body)
        plugin.delete_port(admin, port)
        return
    fields = {"name": "renamed"} if action == "rename" else {"binding:host_id": host}
    plugin.update_port(admin, port, {"port": fields})
    if action == "move-and-plug":
        agent = provisioning_blocks.L2_AGENT_ENTITY
        provisioning_blocks.provisioning_complete(admin, port, resources.PORT, agent)


def _use_subclasses_on_demand(write_down):
    """The file "subclasses" lists [owner, method]. Each call of the override is written down."""
    dispatch = RPCDispatcher._do_dispatch

    def with_subclasses(dispatcher, endpoint, method, *arguments):
        with contextlib.ExitStack() as stack:
            if method in ("update_subport_bindings", "update_device_list"):
                for owner, name in _demanded("subclasses"):
                    stack.enter_context(_extended(owner, endpoint, name, write_down))
            return dispatch(dispatcher, endpoint, method, *arguments)

    RPCDispatcher._do_dispatch = with_subclasses


@contextlib.contextmanager
def _extended(owner, endpoint, name, write_down):
    if owner == "subscriber":
        with _subscribed(name, write_down):
            yield
        return
    drivers = directory.get_plugin().mechanism_manager.mech_drivers
    others = {"endpoint": endpoint, "driver": drivers["openvswitch"].obj}
    target = others.get(owner) or directory.get_plugins()[owner]
    base = target.__class__
    if not hasattr(base, name):  # the other endpoint
        yield
        return

    def override(self, *args, **kwargs):
        write_down("override", [name, {}])
        return getattr(base, name)(self, *args, **kwargs)

    target.__class__ = type(base)("OutOfTree", (base,), {name: override, "__module__": __name__})
    try:
        yield
    finally:
        target.__class__ = base


@contextlib.contextmanager
def _subscribed(event, write_down):
    def look(resource, event, trigger, payload):
        status = directory.get_plugin().get_port(payload.context, payload.resource_id)["status"]
        write_down("override", [event, {"resource_id": payload.resource_id, "status": status}])

    registry.subscribe(look, resources.PORT, event)
    try:
        yield
    finally:
        registry.unsubscribe(look, resources.PORT, event)
