"""What the connection's thread does for no request: it keeps the IDL up to date."""

import functools
from typing import Any
from weakref import WeakSet

from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.ovn import scans

_known: WeakSet[Any] = WeakSet()


def _meet(probe: Probe, idl: Any) -> None:
    if idl not in _known:
        scans.watch_tables(probe, idl)
        _known.add(idl)


def install(probe: Probe) -> None:
    def running(original: Function) -> Function:
        @functools.wraps(original)
        def run(idl: Any) -> Any:
            probe.safely(_meet, probe, idl)
            return original(idl)

        return run

    probe.patch("ovs.db.idl:Idl.run", running)
