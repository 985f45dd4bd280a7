"""Workers' memory grows steadily."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from neutron_perf.basics.words import counted
from neutron_perf.counters.memory import LEAST_BYTES, SteadyGrowth, steady_growth
from neutron_perf.counters.model import OTHER, Source, Usage, Window, WorkerMemory
from neutron_perf.counters.store.layout import DAYS, HOURS, MINUTES
from neutron_perf.counters.tally import sum_of
from neutron_perf.counters.top.report.figures import number, percent, size
from neutron_perf.counters.top.selection import select
from neutron_perf.counters.top.verdict.cause import Cause

# How far back to look, and in at most how many steps. A slow leak shows only in the first.
SLOW, USUAL, QUICK = (DAYS.seconds, 100), (3 * HOURS.seconds, 40), (1500, 310)
LEAST_SHARE = 0.2  # of the growth, for a container to be named. Its size is only an estimate.
QUIET_SECONDS = 90  # A living worker reports more often.


class _Leak(NamedTuple):
    worker: WorkerMemory
    growth: SteadyGrowth


def leaks(source: Source, window: Window) -> Iterator[Cause]:
    by_program = defaultdict(list)
    for leak in _leaking(source, window):
        by_program[leak.worker.program].append(leak)
    for found in by_program.values():
        yield _cause(source, window, found)


def _leaking(source: Source, window: Window) -> list[_Leak]:
    found: dict[tuple[object, ...], _Leak] = {}

    def look(since: float, until: float, most: int) -> list[WorkerMemory]:
        workers = source.memory(Window(max(since, 0), until), most)
        for each in workers:
            growth = steady_growth(each.points, each.started)
            if growth and growth.window.until > window.since:
                found.setdefault(each[:4], _Leak(each, growth))
        return [each for each in workers if each[:4] not in found]

    if not look(min(window.since, window.until - SLOW[0]), window.until, SLOW[1]):
        return list(found.values())
    others = look(window.until - USUAL[0], window.until, USUAL[1])
    # Short steps take long to read, so only if some worker has grown enough.
    if ends := [each.points[-1][0] for each in others if _has_grown_lately(each)]:
        until = min(max(ends) + MINUTES.seconds, window.until)
        look(until - QUICK[0], until, QUICK[1])
    return list(found.values())


def _has_grown_lately(worker: WorkerMemory) -> bool:
    last, now = worker.points[-1]
    return any(now - then >= LEAST_BYTES / 2 for at, then in worker.points if at >= last - QUICK[0])


def _cause(source: Source, asked: Window, found: Sequence[_Leak]) -> Cause:
    worker, growth = max(found, key=lambda leak: leak.growth.bytes_a_second)
    since = min(leak.growth.window.since for leak in found)
    until = asked.until if any(_lives(leak.worker, asked) for leak in found) else None
    window = Window(since, until or max(leak.growth.window.until for leak in found))
    hourly = growth.bytes_a_second * HOURS.seconds
    cause = Cause(
        "memory-leak",
        worker.program,
        window,
        0,
        f"{counted(len(found), 'worker')} of {worker.program} grew steadily, as in a leak.",
        [
            f"Process {worker.pid} gained {size(hourly)} an hour, "
            f"and reached {size(worker.peak_bytes)}."
        ],
        "",
        figures={"bytes_an_hour": round(hourly), "pid": worker.pid},
        hosts=sorted({leak.worker.host for leak in found}),
    )
    searched = Window(max(since - SLOW[0] / 4, 0), asked.until)
    if not _name_holder(source, searched, cause, growth):
        _guess_operation(source, cause)
    return cause


def _lives(worker: WorkerMemory, window: Window) -> bool:
    (before, _), (last, _) = worker.points[-2:]
    return window.until - last <= max(last - before, QUIET_SECONDS)


def _name_holder(source: Source, window: Window, cause: Cause, growth: SteadyGrowth) -> bool:
    """From what the workers found when they searched themselves."""
    steps = source.timeline("leaks", window, {"worker_program": [cause.subject]}, 1)
    rows = {key: Usage.from_row(row) for key, row in sum_of(s.rows for s in steps).items()}
    rates = {key: each.memory_bytes * 1e6 / (each.time_us or 1) for key, each in rows.items()}
    large = [key for key in rates if rates[key] >= LEAST_SHARE * growth.bytes_a_second]
    if not large:
        return False
    key = max(large, key=lambda key: (bool(key[1]), bool(key[2]), rates[key]))
    (holder, line, operation, _), usage = key, rows[key]
    where = f"during {operation}" if operation else "outside any call, or in many operations"
    cause.evidence.append(
        f"It is kept in {holder}, which gains "
        f"{number(usage.calls * 60e6 / (usage.time_us or 1))} items a minute {where}. "
        f"Those are about {percent(min(rates[key] / growth.bytes_a_second, 1))} of the growth."
    )
    cause.subject, cause.line = operation or cause.subject, line
    cause.figures["holder"] = holder
    where = "at that line" if line else "to it"
    cause.advice = f"Remove or limit what is added {where}. Until then, restart workers in turn."
    return True


def _guess_operation(source: Source, cause: Cause) -> None:
    rows = select(source, ["operation"], cause.window, {}).rows
    grown = Counter({name: usage.memory_bytes for (name,), usage in rows.items() if name != OTHER})
    may_search = "leak_search" not in source.probes_off(cause.window)
    if may_search:
        cause.evidence.append("The workers have found no list or dict that holds it, so far.")
    for operation, own in grown.most_common(1):
        if own > grown.total() / 2:
            cause.subject = operation
            cause.evidence.append(f"They grew most during {operation}, which may not keep it.")
    first = "Take leak_search out of disabled_probes, and workers search for its line."
    if may_search:
        first = "Ask again in 20 minutes, since a search takes that long."
    cause.advice = (
        f"{first} If the search finds nothing, the memory may be native: record it with "
        f"`memray attach --native {cause.figures['pid']}`."
    )
