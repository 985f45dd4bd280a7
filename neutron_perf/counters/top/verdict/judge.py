"""Reasons from cause to effect: a queue is put down to whatever held the workers."""

from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple

from neutron_perf.basics.times import format_duration
from neutron_perf.counters.model import CPU, QUEUE_WAIT, REST, Source, Usage, Window
from neutron_perf.counters.store.layout import DAYS, HOURS
from neutron_perf.counters.top.flame_hints import flame_command
from neutron_perf.counters.top.verdict.cause import Cause, clock, held_by
from neutron_perf.counters.top.verdict.causes import (
    callers,
    code,
    database,
    errors,
    galera,
    hosts,
    leaks,
    ovn,
    pool,
    services,
    settings,
    stalls,
    threads,
    tokens,
    workers,
)
from neutron_perf.counters.top.verdict.facts import Caller, Facts
from neutron_perf.counters.top.verdict.history import History
from neutron_perf.counters.top.verdict.rises import ALLOWED, SIZE, Rise
from neutron_perf.counters.top.verdict.runs import joined, overlap, quantile
from neutron_perf.counters.top.verdict.silence import silence_in

# Waits for a share of something. Each can follow from any other rise, and from those before it.
CROWDING: Final = ("retry", "locks", "pool", "core", "gil", QUEUE_WAIT)
# These rise with the load itself.
ELASTIC: Final = {"database", CPU, REST, "core", "gil"}
USE_CPU: Final = {"dearer-code", "debug-logging", "cpu", "more-work", "starved-cpu", threads.KIND}
MAX_RISES = 40  # the worst are explained; each needs more of the counters to be read
FULL_SECONDS, LONG_STEP_SECONDS = 10, 300
EARLIER_DAYS: Final = {"a day": DAYS.seconds, "a week": 7 * DAYS.seconds}
LASTING_SHARE = 0.75  # of the window
LEAST_CALLS = 10  # for a caller to be named for its rate
LEAST_RUSH = 0.2  # workers that the extra calls keep busy; less crowds nobody
RUSH_US = 1_000_000  # of more work, for a harmless burst to be mentioned


class Verdict(NamedTuple):
    window: Window
    usage: Usage  # of API calls and RPC handlers
    causes: list[Cause]  # worst first
    earlier: list[Cause]  # that ended before the window
    notes: list[str]  # what stood out and is no fault, and what cannot be known
    seen: Window  # from the first call that was looked at to the last
    silence: str = ""  # why the end of the window is not known

    def goes_on(self, cause: Cause) -> bool:
        return cause.window.until >= self.seen.until


def judge(source: Source, window: Window, earlier: Window | None = None) -> Verdict:
    """With `earlier`, that window says what is usual."""
    verdict = _judge(Facts(History(source, window, earlier)))
    if verdict.usage.calls and not earlier and not any(map(verdict.goes_on, verdict.causes)):
        verdict.causes.extend(_lasting_faults(source, verdict))
        verdict.causes.sort(key=lambda cause: cause.lost_us, reverse=True)
    verdict.causes.extend(leaks.leaks(source, window))
    return verdict


def _lasting_faults(source: Source, verdict: Verdict) -> list[Cause]:
    """A fault that has lasted for hours has become the usual. An earlier day still shows it."""
    window, told = verdict.window, {(cause.kind, cause.subject) for cause in verdict.causes}
    since = min(window.since, window.until - HOURS.seconds)
    for name, seconds in EARLIER_DAYS.items():
        earlier = Window(since - seconds, window.until - seconds)
        if earlier.since < 0 or earlier.until > since:
            continue
        if not source.read("clients", earlier, {}).rows:
            continue
        other = _judge(Facts(History(source, window, earlier, is_rough=True)))
        found = [
            cause
            for cause in other.causes
            if (cause.rise or cause.kind == "dearer-code") and cause.kind != "stalled-request"
            if (cause.kind, cause.subject) not in told
            and other.goes_on(cause)
            and cause.window.seconds >= LASTING_SHARE * other.seen.seconds
        ]
        for cause in found:
            cause.window = verdict.seen
            cause.evidence.append(f"It has lasted for hours. Usual is what it was {name} before.")
        if found:
            return found
    return []


def _judge(facts: Facts) -> Verdict:
    window = facts.window
    notes: list[str] = []
    causes = list(_by_their_own_signs(facts))
    crowded: list[Rise] = []
    worst = sorted(facts.rises, key=lambda r: (overlap(r.window, window) <= 0, -r.lost_us))
    for rise in sorted(worst[:MAX_RISES], key=_causes_first):
        if facts.is_start_up(rise):
            notes.append(f"Calls were slow at {clock(rise.window.since)}, as workers started.")
        elif origin := _origin(facts, rise, causes):
            origin.effects.append(rise)
            origin.lost_us += rise.lost_us
        elif not _is_from_load(facts, rise) and (cause := _cause_of(facts, rise)):
            cause.rise = rise
            causes.append(cause)
        elif rise.part != SIZE:
            crowded.append(rise)
        elif overlap(rise.window, window) > 0:
            name = rise.lost.most_common(1)[0][0].label
            notes.append(f"At {clock(rise.window.since)}, {name} was slow because it was large.")
    causes = [cause for cause in causes if not threads.is_harmless(cause)]
    causes += _busy_workers(facts, crowded, causes)
    spells = list(stalls.slow_spells(facts, causes))
    causes += spells
    causes += (
        each
        for each in stalls.lone_stalls(facts)
        if not any(overlap(each.window, spell.window) > 0 for spell in spells)
    )
    causes += _errors(facts, causes)
    for cause in causes:
        galera.rename(facts, cause)
        _complete(facts, cause)
    told = [cause.window for cause in causes if cause.caller or cause.effects]
    causes += (
        each
        for each in callers.pressing_callers(facts)
        if not any(_coincide(other, each.window) for other in told)
    )
    causes += [
        each
        for each in hosts.worse_hosts(facts, window)
        if not any(each.subject in cause.hosts for cause in causes)
    ]
    causes.sort(key=lambda cause: cause.lost_us, reverse=True)
    usage = facts.usage(window, "api", "rpc")
    notes += _remarks(facts)
    inside = [cause for cause in causes if overlap(cause.window, window) > 0]
    before = [cause for cause in causes if cause.window.until <= window.since]
    notes = [*dict.fromkeys(notes)]
    return Verdict(window, usage, inside, before, notes, facts.history.whole, silence_in(facts))


def _by_their_own_signs(facts: Facts) -> Iterator[Cause]:
    for wait, window in errors.failing_services(facts):
        if wait == "token_cache":
            yield tokens.cache_is_down(facts, window)
        else:
            yield errors.failing_service(facts, wait, window)
    debug = list(settings.debug_logging(facts))
    yield from debug
    for cause in code.dearer_functions(facts):
        if not any(d.subject == cause.subject and _coincide(d.window, cause.window) for d in debug):
            yield cause
    yield from threads.busy_threads(facts)
    yield from stalls.hanging(facts)
    yield from ovn.lost_events(facts)
    yield from ovn.late_events(facts)
    yield from settings.no_token_cache(facts)
    yield from settings.far_database(facts)


def _causes_first(rise: Rise) -> tuple[int, bool, float]:
    place = CROWDING.index(rise.part) + 2 if rise.part in CROWDING else rise.part in (CPU, REST)
    return place, not rise.kind, -rise.lost_us


def _coincide(cause: Window, effect: Window) -> bool:
    """A call is counted when it ends, so an effect may come a little later."""
    return overlap(Window(cause.since, cause.until + 10), effect) >= effect.seconds / 2


def _origin(facts: Facts, rise: Rise, causes: Sequence[Cause]) -> Cause | None:
    """The cause that this rise is a sign or an effect of."""
    if rise.part in (CPU, REST) and stalls.stalled(facts, rise):
        return None  # other faults add a little of these to many calls, not seconds to one
    asked_us, usual_us = facts.demand_us(rise.window, rise.kind)
    for cause in sorted(causes, key=lambda cause: -cause.lost_us):
        if not _coincide(cause.window, rise.window):
            continue
        # The part of it that fell in this time
        lost_us = cause.lost_us * min(rise.window.seconds / max(cause.window.seconds, 1), 1)
        if cause.rise and cause.rise.part == rise.part and cause.rise.kind != rise.kind:
            return cause
        if rise.part in cause.explains and (rise.part != CPU or lost_us > rise.lost_us / 2):
            return cause
        is_stretched = cause.kind == threads.KIND and rise.part not in (*CROWDING, SIZE)
        if is_stretched and _coincide(rise.window, cause.window) and lost_us > rise.lost_us:
            return cause  # Each wait ends only when that thread lets go.
        if rise.part == "core" and cause.kind == threads.KIND and workers.starved(facts, rise):
            continue  # Other processes had the cores.
        if rise.part == "core" and cause.kind not in USE_CPU:
            continue  # Waiting for a service takes no core.
        if rise.part in CROWDING:
            # It must have held the workers longer than more calls did.
            if lost_us > max(asked_us - usual_us, asked_us / 2) / 2:
                return cause
        elif rise.part in (CPU, REST) and cause.rise and lost_us > 4 * rise.lost_us:
            return cause  # a thread that waits often wakes up cold
    return None


def _is_from_load(facts: Facts, rise: Rise) -> bool:
    asked_us, usual_us = facts.demand_us(rise.window, rise.kind or "api")
    more_us = asked_us - usual_us
    is_rush = (
        more_us > max(usual_us, LEAST_RUSH * rise.window.seconds * 1e6)
        and rise.lost_us < 3 * more_us
    )
    return rise.part in (QUEUE_WAIT, "gil") or (
        rise.part in ELASTIC and is_rush and not stalls.stalled(facts, rise)
    )


def _cause_of(facts: Facts, rise: Rise) -> Cause | None:
    if rise.part in ("database", "locks", CPU, REST) and (stall := stalls.stalled(facts, rise)):
        return stall
    if rise.part == "keystone" and (uncached := tokens.not_cached(facts, rise)):
        return uncached
    if rise.part == "ovsdb" and (busy := ovn.busy_connection(facts, rise)):
        return busy
    rules = {
        "database": database.slow_database,
        "pool": pool.small_pool,
        "core": workers.starved,
        CPU: code.more_cpu,
        REST: code.unnamed_wait,
        SIZE: code.more_work,
    }
    return rules.get(rise.part, services.slow_service)(facts, rise)


def _busy_workers(facts: Facts, rises: Sequence[Rise], causes: Sequence[Cause]) -> Iterator[Cause]:
    """Under a rush everything is a little slower. That is a fault only if calls wait long."""
    for kind in ("api", "rpc"):
        own = [rise for rise in rises if rise.kind == kind]
        felt = [r for r in own if r.part == QUEUE_WAIT or r.each_us > ALLOWED[QUEUE_WAIT][0]]
        for window in joined(rise.window for rise in felt):
            cause = workers.busy_workers(facts, window, kind)
            cause.effects = [rise for rise in own if overlap(rise.window, window) > 0]
            cause.lost_us = sum(rise.lost_us for rise in cause.effects)
            yield cause
    # Where the queue cannot be seen, or has overflowed, the workers' own reports must do.
    api = facts.workers(facts.window, "api")
    is_blind = facts.usage(facts.window, "api").mean_wait(QUEUE_WAIT) is None
    full = max((each.full_seconds or 0 for each in api), default=0)
    is_told = any(r.part == QUEUE_WAIT and overlap(r.window, facts.window) > 0 for r in facts.rises)
    if (any(workers.overflowing(api)) and not is_told) or (is_blind and full >= FULL_SECONDS):
        window = facts.busiest()
        held = (c for c in causes if c.rise or c.kind == threads.KIND)
        if not any(overlap(c.window, window) > 0 for c in held):
            cause = workers.busy_workers(facts, window, "api")
            cause.lost_us = facts.usage(window, "api").time_us
            yield cause


def _errors(facts: Facts, causes: Sequence[Cause]) -> Iterator[Cause]:
    for failed in errors.failing_calls(facts):
        likely = (c for c in causes if c.can_fail_calls and _coincide(c.window, failed.window))
        if origin := max(likely, key=lambda cause: cause.lost_us, default=None):
            origin.evidence.append(f"Meanwhile {failed.summary}")
            origin.lost_us += failed.lost_us
            origin.figures |= failed.figures
        else:
            yield failed


def _complete(facts: Facts, cause: Cause) -> None:
    """Adds what every kind says alike: the queue, the caller, the hosts, and one request."""
    rise, is_busy = cause.rise, cause.kind in ("busy-workers", "unknown")
    queue = next((effect for effect in cause.effects if effect.part == QUEUE_WAIT), None)
    if queue or is_busy:
        kind = next((effect.kind for effect in (queue, *cause.effects) if effect), "api")
        workers.note_queue(facts, cause, queue.window if queue else cause.window, kind)
        if not is_busy:
            cause.evidence.append("The queue follows from this, so more workers are no cure.")
    if rise and not cause.request:
        slow = facts.slow(rise)
        cause.request = next((each for each in slow if each.trace_id), next(iter(slow), None))
        asked_us, usual_us = facts.demand_us(rise.window, rise.kind)
        caller = facts.main_caller(rise.window, rise.kind) if asked_us > 2 * usual_us > 0 else None
        if caller and _stands_out(caller) and rise.kind:
            cause.caller = caller
            cause.evidence.append(f"Meanwhile {held_by(caller, rise.window)}")
    if rise or is_busy:
        cause.hosts = [each.subject for each in hosts.worse_hosts(facts, cause.window)]
    if (rise or is_busy) and (step := _long_step(facts, cause.window)):
        cause.evidence.append(f"Times and means are those of steps of {step}.")
    if rise and cause.request:  # it was counted when it ended
        cause.window = Window(min(cause.window.since, cause.request.at), cause.window.until)
    if (operation := _on_the_cpu(facts, cause)) is not None:
        cause.flame = flame_command(cause.window, operation)


def _on_the_cpu(facts: Facts, cause: Cause) -> str | None:
    """The operation whose CPU time is the cause, "" for any, or None if it is something else."""
    if cause.kind == "stalled-request" and cause.request:
        return cause.request.operation if cause.request.wait == CPU else None
    if cause.kind == "busy-workers":
        usage = facts.usage(cause.window, "api", "rpc")
        wanted_us = usage.cpu_us + sum(usage.waits_us[name] or 0 for name in ("core", "gil"))
        if wanted_us > usage.time_us / 2:
            return cause.caller.operation if cause.caller else ""
    if cause.kind in ("dearer-code", "idl-updates", "ovsdb-python"):
        return ""
    return cause.subject if cause.kind == "cpu" else None


def _stands_out(caller: Caller) -> bool:
    return caller.gained_share > 0.5 and caller.usage.calls >= LEAST_CALLS


def _long_step(facts: Facts, window: Window) -> str:
    """The length of the steps that hold most of this time, if they are long."""
    steps = ((w.seconds, overlap(w, window)) for w in facts.history.calls if overlap(w, window) > 0)
    seconds = quantile(steps, 0.5)
    return format_duration(seconds) if seconds >= LONG_STEP_SECONDS else ""


def _remarks(facts: Facts) -> Iterator[str]:
    usage = facts.usage(facts.window, "api")
    if usage.calls and not usage.calls_with_waits:
        yield "These counters have no waits, so a cause can seldom be named."
    elif usage.calls and usage.mean_wait(QUEUE_WAIT) is None:
        yield "How long calls queued before a worker took them is not known on this server."
    if step := _long_step(facts, facts.window):
        yield f"It was judged in steps of {step}, so a short and mild incident may not show."
        return
    window = facts.busiest()
    asked_us, usual_us = facts.demand_us(window, "api")
    caller = facts.main_caller(window, "api") if asked_us > 2 * usual_us + RUSH_US else None
    if caller and _stands_out(caller):
        yield f"From {clock(window.since)} to {clock(window.until)}, {held_by(caller, window)}"
