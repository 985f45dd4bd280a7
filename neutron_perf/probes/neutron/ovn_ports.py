"""OVN's part in a port's way to ACTIVE: its row, its `up` column, and who is to handle that."""

from functools import partial
from typing import Any

from oslo_config import cfg

from neutron_perf.ports.steps import HERE, NOBODY, Did
from neutron_perf.probes.base import Probe
from neutron_perf.probes.neutron.port_marks import note_step, observed

PACKAGE = "neutron.plugins.ml2.drivers.ovn.mech_driver"
DRIVER = f"{PACKAGE}.mech_driver:OVNMechanismDriver"
# On an IDL's ring, while the IDL asks it who is to handle a change of `up`.
ASKING = "_neutron_perf_asking"


def _created(_: None, client: object, context: object, port: Any, *a: Any, **k: Any) -> None:
    note_step(Did.OVN_PORT_CREATED, port["id"])


def _not_created(error: str, client: object, context: object, port: Any, *a: Any, **k: Any) -> None:
    note_step(Did.FAILED, port["id"], error, "OVNClient.create_port")


def _row_changed(idl: Any, event: str, row: Any, updates: Any = None) -> None:
    """Not a new row: each worker gets all of those whenever it connects."""
    is_of_a_port = event == "update" and row._table.name == "Logical_Switch_Port"
    # From unset to false is no change.
    if is_of_a_port and hasattr(updates, "up") and any(row.up) != any(updates.up):
        did = Did.OVN_UP_SEEN if any(row.up) else Did.OVN_DOWN_SEEN
        vars(idl._hash_ring)[ASKING] = str(row.uuid), did, row.name, idl._node_uuid


def _ring_chose(answer: tuple[str, object], ring: Any, key: str) -> None:
    row, did, port_id, own_node = vars(ring).pop(ASKING, (None,) * 4)
    if row == key:
        note_step(did, port_id, HERE if answer[0] == own_node else str(answer[0]))


def _ring_failed(error: str, ring: Any, key: str) -> None:
    _ring_chose((NOBODY, None), ring, key)


def _handling(did: Did, driver: object, port_id: str, *a: Any, **k: Any) -> None:
    note_step(did, port_id)


def _handling_failed(error: str, driver: object, port_id: str, *a: Any, **k: Any) -> None:
    note_step(Did.FAILED, port_id, error, "set_port_status_up")


def install(probe: Probe) -> None:
    # Not by what is imported: our own driver may load before OVN's.
    if "ml2" not in cfg.CONF or "ovn" not in getattr(cfg.CONF.ml2, "mechanism_drivers", ()):
        return
    watched = {
        f"{PACKAGE}.ovsdb.ovn_client:OVNClient.create_port": observed(
            probe, after=_created, failed=_not_created
        ),
        f"{PACKAGE}.ovsdb.ovsdb_monitor:OvnIdlDistributedLock.notify": observed(
            probe, before=_row_changed
        ),
        "neutron.common.ovn.hash_ring_manager:HashRingManager.get_node": observed(
            probe, after=_ring_chose, failed=_ring_failed
        ),
        f"{DRIVER}.set_port_status_up": observed(
            probe, before=partial(_handling, Did.REPORTED_UP), failed=_handling_failed
        ),
        f"{DRIVER}.set_port_status_down": observed(
            probe, before=partial(_handling, Did.REPORTED_DOWN)
        ),
    }
    for target, wrap in watched.items():
        probe.patch(target, wrap)
