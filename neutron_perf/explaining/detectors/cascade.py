"""A loop runs a whole operation that writes, once for each item."""

from collections.abc import Iterator

from neutron_perf.explaining.facts.case import Case, Claim, Kind, Level
from neutron_perf.explaining.facts.loops import claim_loop, loops_of

KIND = Kind("cascade", "Cascade", Level.OPERATIONS)

MIN_STATEMENTS_PER_CALL = 10


def find(case: Case) -> Iterator[Claim]:
    for loop in case.once(loops_of):
        call = loop.node
        if (
            loop.writes
            and not call.is_sql
            and call.statements >= MIN_STATEMENTS_PER_CALL * call.runs
        ):
            suggestion = (
                f"Handle the items as one batch instead of calling {call.name} for each, "
                "or move what is the same for all of them out of the loop."
            )
            yield claim_loop(case, KIND, loop, "", suggestion)
