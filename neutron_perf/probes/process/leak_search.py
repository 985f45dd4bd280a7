"""Lets a worker whose memory grows steadily search itself: see recording/leaks.py."""

from neutron_perf.probes.base import Probe
from neutron_perf.recording import leaks


def install(probe: Probe) -> None:
    probe.plan(lambda: setattr(leaks, "may_search", True))
