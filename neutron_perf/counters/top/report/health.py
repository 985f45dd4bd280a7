"""Where the time went, how busy the workers were, and the slowest requests, as sections."""

from collections.abc import Iterator
from datetime import date, datetime

from neutron_perf.basics.times import format_duration
from neutron_perf.basics.words import counted
from neutron_perf.counters.model import (
    CPU,
    QUEUE_WAIT,
    SLOW,
    SLOW_DROPPED,
    Slow,
    Unfinished,
    Workers,
    worker_kind,
)
from neutron_perf.counters.top.ranking import Ranking
from neutron_perf.counters.top.report.figures import long_duration, percent, signed, wait_name
from neutron_perf.counters.top.report.ovn import ovn_section
from neutron_perf.counters.top.report.process import process_lines
from neutron_perf.counters.top.windows import Entry
from neutron_perf.render.sections import Block, Section, Text

FEW = 3  # of each list, unless --limit asks for more
LEAST_SHARE = 0.05  # of a call's time, for a part to be named
CALLS = {"api": "An API request", "rpc": "An RPC handler"}


def _most(ranking: Ranking) -> int | None:
    return FEW if ranking.query.is_brief else ranking.query.limit


def listed_slow(ranking: Ranking) -> list[Slow]:
    """Nobody waits for a task, so it must not push a request off a short list."""
    return sorted(ranking.slow, key=lambda each: not worker_kind(each.operation))[: _most(ranking)]


def health_sections(ranking: Ranking) -> list[Section]:
    most = _most(ranking)
    busiest = sorted(ranking.workers, key=lambda each: each.busy or 0, reverse=True)[:most]
    lines = [line for kind, entry in ranking.kinds.items() for line in _parts(kind, entry)]
    lines += map(_workers, busiest)
    lines += process_lines(ranking)
    unfinished = [block for each in ranking.unfinished[:most] for block in _hung(each, ranking)]
    if more := len(ranking.unfinished[most:]) if most else 0:
        unfinished.append(Text(f"{more:,} more: use --limit.", "muted"))
    return [
        Section("waits", "Where the time went", [*map(Text, lines)]),
        ovn_section(ranking.ovn),
        Section("unfinished", "Requests that have not ended", unfinished),
        Section("slowest", "Slowest requests", list(_slowest(ranking))),
    ]


def _parts(kind: str, entry: Entry) -> Iterator[str]:
    usage = entry.usage
    if not usage.calls_with_waits:
        return
    each, queue = usage.time_us / usage.calls, usage.mean_wait(QUEUE_WAIT)
    parts = {name: us or 0 for name, us in (usage.waits_us | {CPU: usage.cpu_us}).items()}
    del parts[QUEUE_WAIT]
    named = ", ".join(
        f"{wait_name(name)} {long_duration(us / usage.calls)}"
        for name, us in sorted(parts.items(), key=lambda part: -part[1])
        if us > LEAST_SHARE * usage.time_us
    )
    inside = f"{long_duration(each)} in a worker" + (f" ({named})" if named else "")
    if queue is None:
        yield f"{CALLS[kind]} took {inside} on average. Its time in the queue is not known."
    else:
        queued = f"{long_duration(queue)} in the queue"
        yield f"{CALLS[kind]} took {long_duration(each + queue)} on average: {queued} and {inside}."
    if entry.change and (wait := entry.change.grown_wait):
        rise = signed(entry.change.waits[wait])
        yield f"The wait that grew most is {wait_name(wait)}: {rise} for each."


def _workers(workers: Workers) -> str:
    processes, threads = workers.facts.get("processes"), workers.facts.get("threads") or 1
    noun = f"{workers.kind.upper()} worker"
    if processes and workers.busy is not None:
        each = f" of {threads} threads" if threads > 1 else ""
        said = f"{counted(processes, noun)}{each}, {percent(workers.busy)} busy"
    else:
        said = f"{noun}s had {workers.at_once:.2f} calls in progress on average"
    if seconds := round(workers.full_seconds or 0):
        said += f", full for {format_duration(seconds)}"
    if workers.listen_peak is not None:
        said += f", listen queue up to {workers.listen_peak:,} of {workers.load.listen_limit:,}"
    return f"{workers.host}: {said}."


def _slowest(ranking: Ranking) -> Iterator[Block]:
    shown = listed_slow(ranking)
    for request in shown:
        yield Text(f"{_clock(request.at)}  {long_duration(request.time_us)}  {_about(request)}")
        yield _way_to(request, ranking, "its trace is gone" if request.trace_id else "not kept")
    count, dropped = ranking.events[SLOW], ranking.events[SLOW_DROPPED]
    if count > len(shown) or dropped:
        more = " Use --limit for more." if len(ranking.slow) > len(shown) else ""
        lost = f", of which the budget dropped the traces of {dropped:,}" if dropped else ""
        yield Text(f"{counted(count, 'slow call')} in all{lost}.{more}", "muted")


def _hung(unfinished: Unfinished, ranking: Ranking) -> Iterator[Block]:
    request = unfinished.request
    age = long_duration(request.time_us)
    state = f"still running after {age}"
    if unfinished.is_lost:
        state = f"never ended: its worker was last heard of after {age}"
    elif not unfinished.is_running:
        state = f"had run for {age} when these counters end"
    yield Text(f"{_clock(request.at)}  {_about(request)}  {state}, on {unfinished.host}", "bad")
    yield _way_to(request, ranking, "no trace so far")


def _about(request: Slow) -> str:
    words = [f"{request.operation}?{request.filters}" if request.filters else request.operation]
    if request.project:
        words.append(f"project {request.project}")
    if request.wait:
        words.append(f"{wait_name(request.wait)} {long_duration(request.wait_us)}")
    if request.queue_us and request.queue_us > LEAST_SHARE * request.time_us:
        words.append(f"after {long_duration(request.queue_us)} in the queue")
    return "  ".join(words)


def _way_to(request: Slow, ranking: Ranking, or_else: str) -> Text:
    hint = ranking.hints.to_request(request)
    if hint.command:
        also = request.request_id if request.request_id not in hint.command else ""
        return Text(hint.command + (f"  # {also}" if also else ""), "place")
    trace = f"trace {hint.trace_id}" if hint.trace_id else or_else
    return Text(f"{request.request_id} ({trace})".strip(), "aside")


def _clock(moment: float) -> str:
    when = datetime.fromtimestamp(moment)
    return when.strftime("%H:%M:%S" if when.date() == date.today() else "%Y-%m-%d %H:%M:%S")
