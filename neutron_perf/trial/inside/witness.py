"""Sees what subscribers, drivers, agents and Nova are told, and turns that into plain data."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import sqlalchemy
from neutron.notifiers.batch_notifier import BatchNotifier
from neutron.plugins.ml2 import driver_context, managers
from neutron_lib.callbacks import events, manager
from oslo_messaging.rpc import client
from oslo_versionedobjects.base import VersionedObject

# A name, and then the arguments.
Entry = list[Any] | None
WriteDown = Callable[[str, Entry], None]

PORT_VIEW = (
    *("status", "original_status", "host", "original_host"),
    *("vif_type", "original_vif_type", "vif_details", "original_vif_details"),
    *("binding_levels", "original_binding_levels", "segments_to_bind", "network"),
)


def install(write_down: WriteDown) -> None:
    watch(manager.CallbacksManager, "_notify_loop", "callback", _callback, write_down)
    watch(managers.MechanismManager, "_call_on_drivers", "driver", _driver_call, write_down)
    watch(managers.MechanismManager, "bind_port", "driver", _binding, write_down)
    watch(client._BaseCallContext, "cast", "cast", _cast, write_down)
    watch(BatchNotifier, "queue_event", "nova", _nova_event, write_down)


def watch(
    owner: type, name: str, kind: str, describe: Callable[..., Entry], write_down: WriteDown
) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def watched(*args: Any, **kwargs: Any) -> Any:
        write_down(kind, describe(*args, **kwargs))
        return original(*args, **kwargs)

    setattr(owner, name, watched)


def _callback(_: object, resource: str, event: str, trigger: object, payload: object) -> Entry:
    if type(trigger).__name__ == "RemoteResourceCache":
        return None  # the simulated agent's own, if it shares this process
    return [f"{resource}.{event}", payload]


def _driver_call(_: object, method: str, context: object, *args: Any, **kwargs: Any) -> Entry:
    return [method, context]


def _binding(_: object, context: object) -> Entry:
    return ["bind_port", context]


def _cast(sender: Any, context: object, method: str, **arguments: object) -> Entry:
    target = sender.target
    return [method, target.topic, "all servers" if target.fanout else target.server, arguments]


def _nova_event(_: object, event: object) -> Entry:
    return [event["name"], event] if isinstance(event, dict) and "name" in event else None


def columns(state: Any) -> object:
    """This loads those that have expired, and so changes what the request goes on to do."""
    return {key: state.attrs[key].value for key in state.mapper.column_attrs.keys()}  # noqa: SIM118


def identity(state: Any) -> object:
    return [state.class_.__name__, state.identity]


def plain(value: Any, row: Callable[[Any], object] = columns) -> Any:
    """`row` says what to keep of a database row."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, VersionedObject):
        fields = dict(value.items())  # type: ignore[attr-defined]  # Neutron's objects have it
        return [plain(fields, row), sorted(value.obj_what_changed())]
    if isinstance(value, events.EventPayload):
        return plain({name: item for name, item in vars(value).items() if name != "context"}, row)
    if isinstance(value, driver_context.MechanismDriverContext):
        more: tuple[str, ...] = PORT_VIEW if isinstance(value, driver_context.PortContext) else ()
        if isinstance(value, driver_context.NetworkContext):
            more = ("network_segments",)
        return {name: plain(getattr(value, name), row) for name in ("current", "original", *more)}
    if isinstance(value, driver_context.InstanceSnapshot):
        return {column: value[column] for column in value._cols}
    if isinstance(value, list | tuple):
        return [plain(item, row) for item in value]
    if isinstance(value, Mapping):
        return {str(key): plain(item, row) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted((plain(item, row) for item in value), key=str)
    if isinstance(state := sqlalchemy.inspect(value, raiseerr=False), sqlalchemy.orm.InstanceState):
        return plain(row(state), row)
    return type(value).__name__ if " at 0x" in str(value) else str(value)
