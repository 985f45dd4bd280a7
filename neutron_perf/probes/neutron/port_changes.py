"""The changes of a port that bear on its status, as the core plugin announces them."""

import functools
from typing import Any

from oslo_config import cfg

from neutron_perf.ports.steps import ALWAYS_DOWN, INSTANCE, NOT_BOUND, ROUTER, SUBPORT, Did, State
from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.naming import plain_word
from neutron_perf.probes.neutron.port_marks import note_step
from neutron_perf.traces.tags import is_uuid

HOST, VIF_TYPE = "binding:host_id", "binding:vif_type"
NOVA_OPTION = "notify_nova_on_port_status_changes"
EVENTS = frozenset({"after_create", "after_update", "after_delete"})
# By the start of device_owner, which is a user's text.
OWNERS = {
    "compute:": INSTANCE,
    "network:router_interface": ROUTER,
    "network:ha_router_replicated_interface": ROUTER,
    "trunk:subport": SUBPORT,
    "network:distributed": ALWAYS_DOWN,
    "network:floatingip$": ALWAYS_DOWN,
}

Port = dict[str, Any]


def _owner(port: Port) -> str:
    owner = f"{port.get('device_owner')}$"
    return next((kind for start, kind in OWNERS.items() if owner.startswith(start)), "")


def _state(port: Port) -> State:
    from neutron_lib.plugins import directory

    plugin, owner = directory.get_plugin(), _owner(port)
    drivers = getattr(getattr(plugin, "mechanism_manager", None), "mech_drivers", ())
    vif_type = plain_word(port.get(VIF_TYPE)) or "unbound"
    is_instance = owner == INSTANCE and is_uuid(port.get("device_id"))
    return State(
        revision=port.get("revision_number") or 0,
        status=str(port.get("status")),
        vif_type=vif_type,
        has_host=bool(port.get(HOST)),
        host="" if vif_type in NOT_BOUND else plain_word(port.get(HOST)),
        enabled=bool(port.get("admin_state_up", True)),
        owner=owner,
        ovn="ovn" in drivers,
        nova=is_instance and bool(getattr(cfg.CONF, NOVA_OPTION, False)),
    )


def _changes(before: Port, after: Port) -> list[Did]:
    def changed(key: str) -> bool:
        return key in before and key in after and (before[key] or None) != (after[key] or None)

    found = []
    if changed(HOST) and not after[HOST]:
        found.append(Did.UNBOUND)
    elif changed(HOST) or changed(VIF_TYPE):
        unfinished = {"unbound": Did.HOST_NAMED, "binding_failed": Did.BINDING_FAILED}
        found.append(unfinished.get(after.get(VIF_TYPE, "unbound"), Did.BOUND))
    elif changed("device_owner") and _owner(before) != _owner(after):
        found.append(Did.OWNER_CHANGED)
    if changed("admin_state_up"):
        found.append(Did.ENABLED if after["admin_state_up"] else Did.DISABLED)
    if changed("status"):
        found.append(Did.STATUS_SET)
    return found


def _announced(event: str, payload: Any) -> None:
    states = getattr(payload, "states", None)
    if states and isinstance(port := states[-1], dict) and isinstance(states[0], dict):
        whole = {"after_create": Did.CREATED, "after_delete": Did.DELETED}
        for did in [whole[event]] if event in whole else _changes(states[0], port):
            note_step(did, port.get("id"), state=_state(port))


def install(probe: Probe) -> None:
    # Not as a subscriber, which Neutron and the traces would see.
    def announcing(original: Function) -> Function:
        @functools.wraps(original)
        def publish(
            manager: Any, resource: str, event: str, trigger: Any, payload: Any = None
        ) -> Any:
            if resource == "port" and event in EVENTS:
                probe.safely(_announced, event, payload)
            return original(manager, resource, event, trigger, payload=payload)

        return publish

    probe.patch("neutron_lib.callbacks.manager:CallbacksManager.publish", announcing)
