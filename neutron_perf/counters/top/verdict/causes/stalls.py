"""One request stalled, or hangs now."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from neutron_perf.basics.words import counted
from neutron_perf.counters.model import DATABASE_WAIT, Slow, Window, worker_kind
from neutron_perf.counters.top.report.figures import long_duration
from neutron_perf.counters.top.verdict.cause import WAITED_FOR, Cause, clock, name_of, spent_on
from neutron_perf.counters.top.verdict.causes import services
from neutron_perf.counters.top.verdict.facts import Facts
from neutron_perf.counters.top.verdict.rises import SIZE, Rise
from neutron_perf.counters.top.verdict.runs import joined, overlap

FEW, MOST_LONE = 2, 5
STALL_US = 3_000_000
SPELL_US, SPELL_GAP_SECONDS, LEAST_IN_SPELL = 300_000, 20, 5
HANGING_US = 10_000_000
ADVICE = {
    "database": "Look for a long transaction that held a lock at that time, then at the plan.",
    "pool": "Look at what held the connections, and at [database] max_pool_size.",
}
USUAL_ADVICE = "Give the call that stalled a time limit, or move it out of the request."


def stalled(facts: Facts, rise: Rise) -> Cause | None:
    """If a request or two lost most of the time."""
    few = facts.slow(rise)[:FEW]
    if sum(each.wait_us or each.time_us for each in few) < 0.8 * rise.lost_us:
        return None
    cause = _stall(few[0], rise.part, rise.lost_us)
    cause.evidence += (f"So did {name_of(other)}, at {clock(other.at)}." for other in few[1:])
    return cause


def lone_stalls(facts: Facts) -> Iterator[Cause]:
    """Among many healthy calls, one that stalls moves no mean."""
    usual = {each.name: each.usual for each in facts.history.operations if each.kind}
    found = (
        _stall(request, request.wait, request.wait_us)
        for request in facts.source.slow(facts.window)
        if _only_waited(request)
        and request.operation in usual
        and request.wait_us >= STALL_US + 5 * usual[request.operation].get(request.wait, 0)
    )
    unseen = (c for c in found if all(overlap(c.window, r.window) <= 0 for r in _rises(facts, c)))
    return islice(unseen, MOST_LONE)


def slow_spells(facts: Facts, causes: Sequence[Cause]) -> Iterator[Cause]:
    """A few bad seconds move no mean of an hour. The slow requests keep their times."""
    usual_us = {each.name: each.usual_us for each in facts.history.operations if each.kind}
    by_wait = defaultdict(list)
    for request in sorted(facts.source.slow(facts.window), key=lambda each: each.at):
        least_us = SPELL_US + 5 * usual_us.get(request.operation, math.inf)
        if _only_waited(request) and request.wait_us >= least_us:
            by_wait[request.wait].append(request)
    for part, requests in by_wait.items():
        known = [rise.window for rise in facts.rises if rise.part == part]
        known += (cause.window for cause in causes if part in cause.explains)
        for near in joined(Window(each.at, each.at + SPELL_GAP_SECONDS) for each in requests):
            its = [each for each in requests if near.since <= each.at < near.until]
            window = Window(its[0].at, max(each.at + each.time_us / 1e6 for each in its))
            by_chance = (len(requests) - len(its)) * near.seconds / facts.window.seconds
            if len(its) >= LEAST_IN_SPELL + 5 * by_chance and all(
                overlap(window, other) <= 0 for other in known
            ):
                yield _spell(part, window, its)


def _spell(part: str, window: Window, requests: Sequence[Slow]) -> Cause:
    lost_us = sum(each.wait_us for each in requests)
    slowest = max(requests, key=lambda each: (bool(each.trace_id), each.wait_us))
    mean = long_duration(lost_us / len(requests))
    return Cause(
        services.KINDS.get(part, "slow-service"),
        part,
        window,
        lost_us,
        f"Calls waited for {WAITED_FOR[part]}.",
        [f"At least {counted(len(requests), 'call')} waited for it, {mean} on average."],
        services.ADVICE.get(part) or ADVICE.get(part, USUAL_ADVICE),
        slowest,
    )


def _only_waited(request: Slow) -> bool:
    """A large request waits long for a core, other threads and the database, but uses CPU too."""
    if request.wait == DATABASE_WAIT:
        return request.wait_us >= 0.8 * request.time_us
    return request.wait in WAITED_FOR and request.wait not in ("gil", "core")


def _rises(facts: Facts, cause: Cause) -> Iterator[Rise]:
    """Those that account for its request."""
    assert cause.request
    parts, name = (cause.request.wait, SIZE), cause.request.operation
    return (r for r in facts.rises if r.part in parts and any(o.name == name for o in r.lost))


def _stall(request: Slow, part: str, lost_us: float) -> Cause:
    window = Window(request.at, request.at + request.time_us / 1e6)
    summary, advice = f"One request stalled, {spent_on(part)}.", ADVICE.get(part, USUAL_ADVICE)
    return Cause("stalled-request", name_of(request), window, lost_us, summary, [], advice, request)


def hanging(facts: Facts) -> Iterator[Cause]:
    """Requests that have not ended, and so are in no other count."""
    usual_us = {each.name: each.usual_us for each in facts.history.operations}
    unfinished = [
        each
        for each in facts.source.unfinished()
        if worker_kind(each.request.operation)
        and overlap(Window(each.request.at, each.seen), facts.window) > 0
    ]
    for is_running in (True, False):
        found = [
            each
            for each in unfinished
            if each.is_lost != is_running
            and each.request.time_us
            >= is_running * (HANGING_US + 5 * usual_us.get(each.request.operation, 0))
        ]
        if not found:
            continue
        oldest = max(found, key=lambda each: each.request.time_us)
        request, many = oldest.request, counted(len(found), "request")
        yield Cause(
            "hanging-request" if is_running else "lost-request",
            name_of(request),
            Window(request.at, facts.window.until if is_running else oldest.seen),
            sum(each.request.time_us for each in found),
            f"{many} {'has' if len(found) == 1 else 'have'} not ended, the oldest after "
            f"{long_duration(request.time_us)}."
            if is_running
            else f"{many} never ended: a worker died or froze.",
            [],
            ADVICE.get(request.wait, USUAL_ADVICE)
            if is_running
            else "Look in the logs for uWSGI's harakiri, and for the kernel's OOM killer.",
            request=request,
            hosts=sorted({each.host for each in found}),
        )
