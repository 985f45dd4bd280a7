"""The verdict in words, and as JSON."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from neutron_perf.basics.times import format_duration, format_time
from neutron_perf.basics.words import counted
from neutron_perf.counters.store.reader import STALE_SECONDS
from neutron_perf.counters.top.report.figures import long_duration
from neutron_perf.counters.top.verdict.cause import Cause, clock, name_of
from neutron_perf.counters.top.verdict.judge import Verdict
from neutron_perf.render.sections import Block, Section, Text

SHOWN = 3
MARGIN_SECONDS = 600  # round an earlier incident, so that its window has healthy steps too


def state_of(verdict: Verdict) -> str:
    if any(map(verdict.goes_on, verdict.causes)):
        return "unhealthy"
    if verdict.silence:
        return "silent"
    if verdict.causes:
        return "recovered"
    return "healthy" if verdict.usage.calls else "idle"


def shown(verdict: Verdict) -> list[list[Cause]]:
    """The worst causes, each with its lesser returns."""
    groups = defaultdict(list)
    for cause in verdict.causes:
        groups[cause.kind, cause.subject].append(cause)
    return list(groups.values())[:SHOWN]


def verdict_sections(verdict: Verdict | None) -> list[Section]:
    if verdict is None:
        return []
    blocks: list[Block] = [
        Text(_headline(verdict), "bad" if verdict.causes or verdict.silence else "good")
    ]
    groups = shown(verdict)
    for place, (cause, *again) in enumerate(groups, 1):
        blocks += _told(verdict, cause, f"{place}. " * (len(groups) > 1))
        if again:
            last = clock(max(each.window.since for each in again))
            blocks.append(Text(f"It happened {counted(len(again), 'other time')}, last at {last}."))
    if more := len(verdict.causes) - sum(map(len, groups)):
        blocks.append(Text(f"{counted(more, 'lesser cause')}: see --json.", "muted"))
    if not verdict.causes:
        blocks += [Text(note, "muted") for note in verdict.notes[:SHOWN]]
        for cause in verdict.earlier[:1]:
            blocks.append(Text(f"But before it, {_when(verdict, cause)}: {cause.summary}", "warn"))
            blocks.append(Text(f"To see that, add: {' '.join(_flags(cause))}", "place"))
    return [Section("verdict", "Verdict", blocks)]


def verdict_json(verdict: Verdict) -> dict[str, Any]:
    return {
        "state": state_of(verdict),
        "summary": _headline(verdict),
        "causes": [_json(verdict, cause) for cause in verdict.causes],
        "earlier": [_json(verdict, cause) for cause in verdict.earlier],
        "notes": verdict.notes,
    }


def _headline(verdict: Verdict) -> str:
    usage, count = verdict.usage, len(verdict.causes)
    had = "an incident" if count == 1 else f"{count} incidents"
    match state_of(verdict):
        case "silent":
            return f"Neutron had {had}. " * bool(count) + verdict.silence
        case "idle":
            return "Nothing is wrong in this window: no request or RPC call was counted."
        case "healthy":
            mean = long_duration(usage.time_us / usage.calls)
            calls = counted(usage.calls, "call")
            return f"Nothing is wrong in this window: {calls} took {mean} on average."
        case "recovered":
            return f"Neutron had {had}, and has recovered."
    if verdict.window.until < time.time() - STALE_SECONDS:
        return "Neutron was not healthy in this window. A later one says whether it has recovered."
    return f"Neutron is not healthy. {verdict.silence}".strip()


def _when(verdict: Verdict, cause: Cause) -> str:
    since, until = cause.window
    same_day = datetime.fromtimestamp(since).date() == datetime.fromtimestamp(until).date()
    began = clock(since) if same_day and _is_recent(verdict, since) else format_time(since)
    if verdict.goes_on(cause):
        return "all along" if since <= verdict.seen.since else f"since {began}"
    ended = clock(until) if same_day else format_time(until)
    return f"from {began} to {ended} ({format_duration(until - since)})"


def _is_recent(verdict: Verdict, moment: float) -> bool:
    last = datetime.fromtimestamp(verdict.window.until)
    return datetime.fromtimestamp(moment).date() == last.date()


def _told(verdict: Verdict, cause: Cause, place: str) -> Iterator[Block]:
    when = _when(verdict, cause)
    yield Text(f"{place}{when[0].upper()}{when[1:]}: {cause.summary}", "strong")
    said = list(cause.evidence)
    if cause.hosts and cause.kind != "slow-host":
        said.append(f"It is on {', '.join(cause.hosts)}.")
    if request := cause.request:
        is_late = request.queue_us and request.queue_us > request.time_us / 20
        queued = f", after {long_duration(request.queue_us or 0)} in the queue" if is_late else ""
        example = "" if cause.subject == name_of(request) else "For example, "
        said.append(
            f"{example}{name_of(request)} ({request.operation}) began at {clock(request.at)} and "
            f"took {long_duration(request.time_us)}{queued}."
        )
    if text := " ".join([*said, *filter(None, [cause.finding])]):
        yield Text(text)
    yield from (Text(line, "place") for line in (cause.line, cause.command, cause.flame) if line)
    yield Text(f"Untried advice, so a guess: {cause.advice}")


def _flags(cause: Cause) -> list[str]:
    since, until = cause.window.since - MARGIN_SECONDS, math.ceil(cause.window.until) + 60
    return ["--since", format_time(since), "--until", format_time(until)]


def _json(verdict: Verdict, cause: Cause) -> dict[str, Any]:
    request, caller = cause.request, cause.caller
    return {
        "kind": cause.kind,
        "subject": cause.subject,
        "start": round(cause.window.since, 3),
        "end": round(cause.window.until, 3),
        "goes_on": verdict.goes_on(cause),
        "lost_us": round(cause.lost_us),
        "summary": cause.summary,
        "evidence": [*cause.evidence, *filter(None, [cause.finding])],
        "advice": cause.advice,
        "figures": cause.figures,
        "effects": sorted({effect.part for effect in cause.effects}),
        "hosts": cause.hosts,
        "caller": caller and dict(zip(caller._fields[:3], caller, strict=False)),
        "request": request and request._asdict(),
        "line": cause.line or None,
        "command": cause.command or None,
        "flame": cause.flame or None,
    }
