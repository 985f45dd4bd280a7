"""Policy checks. A list makes thousands, so they are summed into one span."""

from neutron_perf.model.tags import Layer
from neutron_perf.probes.base import Probe
from neutron_perf.recording.nodes import Point

CHECKS = Point("policy checks", Layer.POLICY, summed=True)


def install(probe: Probe) -> None:
    for name in ("check", "enforce"):
        probe.patch(f"neutron.policy:{name}", lambda original: probe.spanned(original, CHECKS))
