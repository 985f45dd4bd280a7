"""What the connection's thread does for no request: it keeps the IDL up to date."""

import functools
from typing import Any
from weakref import WeakSet

from neutron_perf.counters.model import IDL_UPDATES, OVSDB_RECONNECTS, UNOWNED
from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.ovn import scans
from neutron_perf.recording import background

_known: WeakSet[Any] = WeakSet()


def _meet(probe: Probe, idl: Any) -> None:
    if idl not in _known:
        scans.watch_tables(probe, idl)
        _known.add(idl)


def _count_rows(idl: Any, updates: dict[str, Any], version: object, tables: object) -> None:
    if tables is idl.tables:  # The others describe the server itself.
        background.count(IDL_UPDATES, sum(map(len, updates.values())))


def _count_reconnect(idl: Any) -> None:
    """Only the first attempt counts, after a connection that worked."""
    if idl.state == idl.IDL_S_MONITORING:
        background.count(OVSDB_RECONNECTS)


def _count_unowned(error: Exception) -> None:
    background.count(UNOWNED)


def _before(probe: Probe, note: Function, original: Function) -> Function:
    @functools.wraps(original)
    def noted(*args: Any, **kwargs: Any) -> Any:
        probe.safely(note, *args)
        return original(*args, **kwargs)

    return noted


def install(probe: Probe) -> None:
    notes: dict[str, Function] = {
        "ovs.db.idl:Idl.run": functools.partial(_meet, probe),
        "ovs.db.idl:Idl._Idl__do_parse_update": _count_rows,
        "ovs.db.idl:Idl.restart_fsm": _count_reconnect,
        # Neutron's IDL drops the change of a row if it gets this from the ring.
        "neutron.common.ovn.exceptions:HashRingIsEmpty.__init__": _count_unowned,
    }
    for target, note in notes.items():
        probe.patch(target, functools.partial(_before, probe, note))
