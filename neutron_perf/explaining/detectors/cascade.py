"""A loop runs a whole operation that writes, once for each item."""

from collections.abc import Iterator

from neutron_perf.explaining.claims import Claim, Kind, Level
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.loops import loops_of
from neutron_perf.explaining.loop_claims import claim_loop

KIND = Kind("cascade", "Cascade", Level.OPERATIONS, has_own_cure=True)


def find(facts: Facts) -> Iterator[Claim]:
    for loop in loops_of(facts):
        if loop.repeats_an_operation:
            suggestion = (
                f"Handle the items as one batch instead of calling {loop.node.name} for each, "
                "or move what is the same for all of them out of the loop."
            )
            yield claim_loop(facts, KIND, loop, suggestion=suggestion)
