"""A request outlasted partial_after_seconds, and the server sampled its stack."""

from collections.abc import Iterator
from itertools import dropwhile

from neutron_perf.basics.words import counted, duration
from neutron_perf.explaining.blame import frames_of, function_of
from neutron_perf.explaining.claims import Claim, Kind, Level
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.ovsdb import maker
from neutron_perf.explaining.facts.sampled import NOT_EXACT, Sample, Steady, samples_of, steady
from neutron_perf.explaining.facts.waits import hung_threads
from neutron_perf.explaining.finding import NOWHERE
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame, Seen
from neutron_perf.traces.model import Span

KIND = Kind("hang", "Hang", Level.EFFECT, needs_spans=False)

MIN_SHARE = 0.5  # of the samples, for a line


def find(facts: Facts) -> Iterator[Claim]:
    return (_claim(facts, thread) for thread in hung_threads(facts))


def _claim(facts: Facts, thread: Span) -> Claim:
    samples = samples_of(thread)
    taken = sum(sample.times for sample in samples)
    stack, start = _stack(samples)
    where = facts.helpers.issuer(stack)
    is_exact, here = where != start, _times_at(where, samples, start)

    state = "It has not finished after" if thread.tags.get(tag.PARTIAL) else "It took"
    statements = facts.request.counted(thread.count(tag.STATEMENTS), "statement")
    summary = f"{state} {duration(thread.duration_us)} and {statements}"
    evidence: dict[str, int | float | str] = {"samples": taken, "samples_here": here}
    if where != NOWHERE:
        place = "at this line" if is_exact else "in the loop or function which starts at this line"
        summary += f", and was {place} in {here} of {counted(taken, 'sample')}"
    if not is_exact:
        summary += f". {NOT_EXACT}"
    if innermost := thread.tags.get(tag.WAITING_IN):
        evidence["last_seen_in"] = str(innermost)
        # Of a busy thread, that is as a rule only its latest system call.
        if innermost != str(where) and not _is_busy(samples):
            summary += f". It was last seen in {innermost}"
    statement = thread.text(tag.RUNNING_STATEMENT) or None
    suggestion = _advice(samples, statement)
    command, _, made_at = thread.text(tag.RUNNING_COMMAND).partition("\n")
    if frames := frames_of(made_at):
        stack, where, evidence["command"] = frames, maker(frames), command
        summary = f"{state} {duration(thread.duration_us)}. It was waiting for {command}"
        suggestion = (
            "That is Neutron's own Python, in the thread of its OVSDB connection, and not the "
            "database. Look at how many commands this line makes, and at what each looks through."
        )
    return KIND.claim(
        facts,
        facts.nodes[0],
        where=where,
        stack=stack,
        time_us=thread.duration_us,
        statement=statement,
        summary=summary,
        suggestion=suggestion,
        evidence=evidence,
    )


def _stack(samples: list[Sample]) -> Steady:
    stack, start = steady(samples, least=1)
    if samples and not stack:
        first = samples[0]
        return Steady(
            first.stack, next(iter(first.stack), None) if first.seen == Seen.WITHIN else None
        )
    # A busy loop is somewhere else each time, beneath the one line that it never leaves.
    least = MIN_SHARE * sum(sample.times for sample in samples)
    kept = dropwhile(lambda line: _times_at(line, samples, start) < least, stack)
    return Steady(tuple(kept) or stack, start)


def _times_at(line: Frame, samples: list[Sample], start: Frame | None) -> int:
    if line == start:
        return sum(s.times for s in samples if function_of(line) in map(function_of, s.stack))
    return sum(sample.times for sample in samples if line in sample.exact_lines)


def _is_busy(samples: list[Sample]) -> bool:
    busy = sum(sample.times for sample in samples if sample.seen in (Seen.RUNNING, Seen.WITHIN))
    return busy > MIN_SHARE * sum(sample.times for sample in samples)


def _advice(samples: list[Sample], statement: str | None) -> str:
    # A loop may happen to be in a statement too.
    stays = samples and samples[0].times > MIN_SHARE * sum(sample.times for sample in samples)
    if statement and stays and samples[0].seen != Seen.WITHIN:
        return (
            "It was in a statement: look for a transaction that locks the same rows, "
            "and for a missing index."
        )
    if _is_busy(samples):
        return (
            "Record it with `neutron-perf flame` to see which lines, and limit what it loops over."
        )
    return "Look at what this line waits for or loops over, and give it a timeout or a limit."
