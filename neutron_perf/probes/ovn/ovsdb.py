"""ovsdbapp and the IDL, its copy of a database. Spans show classes and tables, never a value."""

from neutron_perf.probes.base import Probe
from neutron_perf.probes.ovn import commands, events, scans, transactions, updates


def install(probe: Probe) -> None:
    for part in (transactions, commands, scans, updates, events):
        part.install(probe)
