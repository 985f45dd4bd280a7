"""A request outlasted partial_after_seconds, and the server sampled its stack."""

from collections import Counter
from collections.abc import Iterator

from neutron_perf.analysis.blame import samples_of
from neutron_perf.analysis.case import Case, Claim, Kind, Level, Order
from neutron_perf.analysis.folding import Node
from neutron_perf.model import tags as tag
from neutron_perf.model.finding import NOWHERE
from neutron_perf.model.frames import Frame
from neutron_perf.model.trace import Span
from neutron_perf.model.words import counted, duration

KIND = Kind("hang", "Hang", Level.CAUGHT, Order.EFFECT)

MIN_SHARE = 0.5  # of the samples for a line, and of the time for a span


def find(case: Case) -> Iterator[Claim]:
    for thread in case.request.threads:
        # Once a traced one has finished, its spans tell more than the samples do.
        is_open = thread.tags.get(tag.PARTIAL) or case.request.has_only_counts
        if is_open and tag.STACK_SAMPLES in thread.tags:
            yield _claim(case, thread)


def _claim(case: Case, thread: Span) -> Claim:
    samples = samples_of(thread)
    taken = sum(count for count, _ in samples)
    seen: Counter[Frame] = Counter()
    for count, stack in samples:
        seen.update(dict.fromkeys(stack, count))
    # A busy loop is somewhere else each time, beneath the one line that it never leaves.
    steady = (tuple(at for at in stack if seen[at] >= MIN_SHARE * taken) for _, stack in samples)
    stack = max(steady, key=len, default=()) or (samples[0][1] if samples else ())
    where = case.helpers.issuer(stack)

    state = "It has not finished after" if thread.tags.get(tag.PARTIAL) else "It took"
    summary = (
        f"{state} {duration(thread.duration_us)} and "
        f"{counted(thread.count(tag.STATEMENTS), 'statement')}"
    )
    evidence: dict[str, int | float | str] = {"samples": taken, "samples_here": seen[where]}
    if where != NOWHERE:
        summary += f", and was at this line in {seen[where]} of {counted(taken, 'sample')}"
    if innermost := thread.tags.get(tag.WAITING_IN):
        evidence["last_seen_in"] = str(innermost)
        summary += "" if innermost == str(where) else f". It was last seen in {innermost}"
    statement = str(thread.tags.get(tag.RUNNING_STATEMENT, "")) or None
    # A busy loop may happen to be in a statement too.
    is_in_sql = statement and samples and samples[0][0] > MIN_SHARE * taken
    return case.claim(
        KIND,
        case.nodes[0],
        where=where,
        stack=stack,
        time_us=thread.duration_us,
        covers=[n for n in case.nodes if _own_us(case, n) >= MIN_SHARE * thread.duration_us],
        statement=statement,
        summary=summary,
        suggestion="It waits for the database: look for a transaction that locks the same rows, "
        "and for a missing index."
        if is_in_sql
        else "Look at what this line waits for or loops over, and give it a timeout or a limit.",
        evidence=evidence,
    )


def _own_us(case: Case, node: Node) -> int:
    return node.duration_us if node.is_sql else case.own(node)[0]
