"""The workers or the host's cores did not suffice."""

import math
from collections.abc import Iterator, Sequence

from neutron_perf.basics.times import format_duration
from neutron_perf.basics.words import counted
from neutron_perf.counters.model import QUEUE_WAIT, Usage, Window, Workers
from neutron_perf.counters.top.report.figures import long_duration, number, percent
from neutron_perf.counters.top.verdict.cause import Cause, calls_of, cause_of, held_by
from neutron_perf.counters.top.verdict.facts import Facts
from neutron_perf.counters.top.verdict.rises import Rise

OPTIONS = {"api": "uWSGI's processes (or api_workers)", "rpc": "[DEFAULT] rpc_workers"}
IDLE_SHARE = 0.35
WAITING_SHARE = 0.4  # of its time, that a worker which mostly waits needs a core for


def busy_workers(facts: Facts, window: Window, kind: str) -> Cause:
    workers, caller = facts.workers(window, kind), facts.main_caller(window, kind)
    name = kind.upper()
    if (busy := _busy(workers)) is not None and busy < IDLE_SHARE and not _were_full(workers):
        summary = f"Calls queued though the {name} workers had little to do. The cause is unknown."
        advice = "Look for workers that were stopped, restarting or swapped out, and at any proxy."
        return Cause("unknown", QUEUE_WAIT, window, 0, summary, [], advice)
    is_main = caller is not None and max(caller.share, caller.gained_share) > 0.5
    advice = _more_workers(workers, facts.usage(window, kind), kind)
    if caller and is_main:
        summary = f"The {name} workers were all busy, mostly with {calls_of(caller)}."
        advice = f"Have that caller ask less often or for less, or limit its rate. {advice}"
    else:
        summary = f"The {name} workers were all busy, and no one caller held most of them."
    return Cause(
        "busy-workers",
        caller.operation if caller and is_main else kind,
        window,
        0,
        summary,
        [held_by(caller, window, "Those calls" if is_main else "")] if caller else [],
        advice,
        caller=caller if is_main else None,
    )


def starved(facts: Facts, rise: Rise) -> Cause | None:
    """None if Neutron's own workers used the cores up."""
    workers = [each for each in facts.source.workers(rise.window) if "cores" in each.facts]
    cores = sum({each.host: each.facts["cores"] for each in workers}.values())
    used = sum(each.load.cpu_us / 1e6 / each.seconds for each in workers)
    if cores and used > 0.6 * cores:
        return None
    return cause_of(
        rise,
        "starved-cpu",
        "core",
        "Calls waited for a free CPU core: other processes took them, or a limit held them back.",
        "Move other work off this host, or raise the CPU limit. More workers would not help.",
        f"Neutron's workers used {number(used)} of {counted(cores, 'core')}." if cores else "",
    )


def note_queue(facts: Facts, cause: Cause, window: Window, kind: str) -> None:
    """Adds how long calls queued, how busy the workers were, and whether connections were lost."""
    usage, workers = facts.usage(window, kind), facts.workers(window, kind)
    queue_us, busy = usage.mean_wait(QUEUE_WAIT), _busy(workers)
    cause.figures |= {"queue_us": queue_us and round(queue_us), "busy": busy and round(busy, 3)}
    said = "How long calls queued is not known."
    if queue_us is not None:
        took = long_duration(usage.time_us / usage.calls)
        said = f"Calls queued for {long_duration(queue_us)} on average, and then took {took}."
    if busy is not None:
        count = sum(each.facts["processes"] for each in workers)
        said += f" The {counted(count, 'worker')} had {percent(busy)} of the time in use."
        seconds = round(max(each.full_seconds or 0 for each in workers))
        if seconds and busy < IDLE_SHARE:  # a short rush in a long step
            said += f" But they were full for {format_duration(seconds)}."
    cause.evidence.append(said)
    for full in overflowing(workers):
        cause.evidence.append(f"The listen queue of {full.load.listen_limit} was full.")
        cause.advice += f" {longer_queue(full)}"
        cause.figures["listen_limit"] = full.load.listen_limit
        break


def overflowing(workers: Sequence[Workers]) -> Iterator[Workers]:
    return (each for each in workers if 0 < each.load.listen_limit <= each.load.listen_peak)


def longer_queue(workers: Workers) -> str:
    limit = max(4 * workers.load.listen_limit, 1024)
    return (
        f"With uWSGI's listen = {limit}, and net.core.somaxconn as high, "
        "a burst waits and is not turned away."
    )


def _busy(workers: Sequence[Workers]) -> float | None:
    known = [(each.busy, each.facts["processes"]) for each in workers if each.busy is not None]
    return sum(busy * n for busy, n in known) / sum(n for _, n in known) if known else None


def _were_full(workers: Sequence[Workers]) -> bool:
    """In a long step, a short rush hardly moves the mean."""
    return any(each.full_seconds or (each.listen_peak and each.seconds > 60) for each in workers)


def _more_workers(workers: Sequence[Workers], usage: Usage, kind: str) -> str:
    worst = max(workers, key=lambda each: each.at_once, default=None)
    if not (worst and {"processes", "cores"} <= worst.facts.keys()):
        return f"If the host has idle cores, raise {OPTIONS[kind]}."
    processes, cores = worst.facts["processes"], worst.facts["cores"]
    # A worker that mostly waits for other services leaves its core to another.
    wants_core_us = usage.cpu_us + sum(usage.waits_us[name] or 0 for name in ("core", "gil"))
    share = (worst.facts.get("threads") or 1) * wants_core_us / (usage.time_us or 1)
    if usage.total_of("cpu_us") and share < WAITING_SHARE and processes * share < cores / 2:
        more = min(2 * processes, int(cores / share))
        return (
            f"Raise {OPTIONS[kind]} from {processes} to {more}, if memory and the services that "
            "they wait for allow it. A worker needs only "
            f"{percent(share)} of a core, and the host has {cores}."
        )
    if processes >= cores:
        return (
            f"More workers would not help: {processes} share {counted(cores, 'core')}. "
            "Add cores or a host."
        )
    more = min(cores, math.ceil(2 * processes))
    return f"Raise {OPTIONS[kind]} from {processes} to {more}; the host has {cores} cores."
