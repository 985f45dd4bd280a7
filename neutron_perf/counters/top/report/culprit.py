"""The words that `top` ends with: one operation, its callers, and the way on to a trace."""

from collections.abc import Iterator

from neutron_perf.basics.words import counted
from neutron_perf.counters.model import CPU, QUEUE_WAIT, Usage
from neutron_perf.counters.top.change import COUNTS, SAME_WITHIN, Change
from neutron_perf.counters.top.code import CodeRow
from neutron_perf.counters.top.flame_hints import flame_command
from neutron_perf.counters.top.ranking import Caller, Culprit, Ranking
from neutron_perf.counters.top.report.code import dearer_sentence
from neutron_perf.counters.top.report.figures import (
    amount,
    label,
    long_duration,
    number,
    percent,
    signed,
    wait_name,
)
from neutron_perf.counters.top.report.health import listed_slow
from neutron_perf.counters.top.trace_hints import TraceHint
from neutron_perf.counters.top.windows import SORTS, Entry
from neutron_perf.render.sections import Block, Section, Text


def culprit_section(ranking: Ranking) -> Section:
    query, culprit = ranking.query, ranking.culprit
    sort = None if ranking.windows.earlier and query.by_gain else query.sort or "time"
    blocks: list[Block] = []
    if culprit:
        blocks += _told(culprit, sort, ranking.dearer_code)
        if any(each.trace_id == culprit.hint.trace_id for each in listed_slow(ranking)):
            took = long_duration(culprit.hint.time_us)
            blocks.append(Text(f'Its call of {took} is under "Slowest requests", with its trace.'))
        else:
            blocks += follow(culprit.hint)
        entry = culprit.operation
        is_dearer = entry.change is not None and CPU in entry.change.dearer_in
        if sort == "cpu" or is_dearer or not entry.has_calls:
            flame = flame_command(ranking.windows.covered, entry.names["operation"])
            blocks += [Text(flame, "place")] if flame else []
        if ranking.other_is_first:
            folded = 'The calls that are summed as "other" come before it, but cannot be named.'
            blocks.insert(1, Text(folded, "muted"))
    elif query.by == "operation" and not query.of_statements:
        blocks.append(_nothing(ranking, sort))
    return Section("story", SORTS[sort].title if sort else "What changed most", blocks)


def _nothing(ranking: Ranking, sort: str | None) -> Text:
    if ranking.other_is_first:
        return Text('Only calls that are summed as "other" stand out, so no operation is named.')
    if sort:
        return Text(f"The counters hold no {SORTS[sort].noun} for this window.")
    if ranking.total.change and not ranking.total.change.calls_known:
        return Text(
            "No counted operation takes notably more time, but some calls were not counted."
        )
    if any(each.change and each.change.grown_wait == QUEUE_WAIT for each in ranking.kinds.values()):
        return Text("No operation takes notably more time in a worker, but calls queue longer.")
    return Text("No operation takes notably more time in all than before.", "good")


def _told(culprit: Culprit, sort: str | None, code: CodeRow | None) -> Iterator[Block]:
    entry = culprit.operation
    yield Text(label(entry), "strong")
    if not entry.has_calls:
        yield Text(f"{_measured(entry, 'cpu')} It is a thread's own work, for no caller.")
        return
    if sort and sort != "time":
        yield Text(_measured(entry, sort))
    yield from map(Text, _times(entry))
    if code:
        yield Text(dearer_sentence(code))
    if (other := culprit.passed_over) and other.change:
        yield Text(
            f"{label(other)} gained more, {long_duration(other.change.time_us)}, but little of "
            "that is CPU. It may be held up by this one; the counters cannot prove it."
        )
    of = f"its {SORTS[sort].noun}" if sort else "the time gained"
    within = culprit.project and culprit.project.is_main
    for kind, caller, whole in (
        ("Project", culprit.project, of),
        ("Client", culprit.client, "that" if within else of),
    ):
        if caller and sort == "slowest":
            yield Text(f"{kind} {caller.name} made that call.")
        elif caller:
            yield Text(_caller(kind, caller, whole))


def _measured(entry: Entry, sort: str) -> str:
    def figure(usage: Usage, scale: float = 1) -> str:
        value = usage.estimate(count)
        if value is None:
            return "not known"
        return "about " * (usage.total_of(count) is None) + amount(count, value * scale)

    count, change = SORTS[sort].usage_field, entry.change
    said = f"Its {SORTS[sort].noun}: {figure(entry.usage)}"
    if change is None or not change.calls_known:
        return f"{said}."
    return (
        f"{said}, against {figure(change.before, 1 if sort == 'slowest' else change.scale)} before."
    )


def _times(entry: Entry) -> Iterator[str]:
    usage, change = entry.usage, entry.change
    each = amount("time_us", usage.mean_of("time_us"))
    calls = f"{counted(usage.calls, 'call')} of {each} on average"
    if change is None or not change.before.calls:
        yield f"It took {long_duration(usage.time_us)}: {calls}."
        if change:
            yield "The earlier window has no call of this name."
        return
    was = amount("time_us", change.before.mean_of("time_us"))
    gain = f"{long_duration(abs(change.time_us))} {'less' if change.time_us < 0 else 'more'}"
    earlier = f"against {number(change.calls_before)} of {was} before"
    if not change.calls_known:
        yield f"It had {calls}, against {was} before. Not all its calls were counted."
    elif change.cause == "same":
        yield f"It took about as long in all: {calls}, {earlier}."
    else:
        yield f"It took {gain}, from {change.cause}: {calls}, {earlier}."
    if change.dearer_in:
        yield from _why_dearer(change)


def _why_dearer(change: Change) -> Iterator[str]:
    split = change.split
    assert split is not None
    longer = f"On average, a call takes {long_duration(sum(split))} longer"
    if rises := change.waits:
        least = SAME_WITHIN * abs(sum(split))
        notable = [name for name in rises if abs(rises[name]) >= least and name != QUEUE_WAIT]
        notable.sort(key=rises.__getitem__, reverse=True)
        yield f"{longer}: {', '.join(f'{wait_name(n)} {signed(rises[n])}' for n in notable)}."
    elif split.unknown:
        cpu = f"CPU {signed(split.cpu)}. The rest" if split.cpu else "That"
        yield f"{longer}. {cpu} cannot be placed, since a probe was off."
    else:
        parts = f"CPU {signed(split.cpu)}, database {signed(split.database)}"
        yield f"{longer}: {parts}, waiting {signed(split.waiting)}."
    if change.comes_from_one_call:
        slowest = long_duration(change.now.slowest_us)
        yield f"Most of that rise is from one call, which took {slowest}."
    if risen := change.risen():
        ups = (
            f"{count} from {number(old)} to {number(new)}" for count, (old, new) in risen.items()
        )
        yield f"Up in each call: {', '.join(ups)}."
    elif all(map(change.per_call, COUNTS)):
        yield "A call's statements, rows, objects and items have not risen by over 10 %."


def _caller(kind: str, caller: Caller, of: str) -> str:
    share = f"accounts for {percent(caller.share)} of {of}"
    if caller.is_main:
        return f"{kind} {caller.name} {share}."
    if caller.share + caller.unnamed_share <= 0.5:
        return f"No {kind.lower()} has most of it. The largest, {caller.name}, {share}."
    unnamed = f'{percent(caller.unnamed_share)} has no {kind.lower()}, or is summed as "other"'
    rest = f" Another {unnamed}." if caller.unnamed_share else ""
    return f"The largest {kind.lower()}, {caller.name}, {share}.{rest}"


def follow(hint: TraceHint) -> Iterator[Block]:
    if hint.settings:
        yield Text("No trace shows it yet. To get one, set this in [neutron_perf]:")
        yield from (Text(f"{name} = {value}", "place") for name, value in hint.settings.items())
        back = "Later write the old values back, such as `include =`."
        yield Text(f"{back} With a trace, run:" if hint.command else back)
    elif hint.trace_id:
        took = (
            f"One {'slow' if hint.is_slow else 'traced'} call took {long_duration(hint.time_us)}."
        )
        yield Text(
            f"{took} To explain it:" if hint.command else f"{took} Its trace is {hint.trace_id}."
        )
    if hint.command:
        yield Text(hint.command, "place")
