"""Policy checks. A list makes thousands, so they are summed into one span."""

from typing import Any

from neutron_perf.model.tags import Layer
from neutron_perf.probes.base import Probe
from neutron_perf.probes.naming import code_tags
from neutron_perf.recording.nodes import Point

CHECKS = Point("policy checks", Layer.POLICY, summed=True)


def install(probe: Probe) -> None:
    def span_check(original: Any) -> Any:
        CHECKS.tags.update(code_tags(original))  # A list's time is in this one of the two.
        return probe.spanned(original, CHECKS)

    probe.patch("neutron.policy:check", span_check)
    probe.patch("neutron.policy:enforce", lambda original: probe.spanned(original, CHECKS))
