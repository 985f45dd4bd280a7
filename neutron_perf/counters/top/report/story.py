"""The words that `top` ends with: one operation, its callers, and the way on to a trace."""

from collections.abc import Iterator

from neutron_perf.basics.words import counted
from neutron_perf.counters.model import Usage
from neutron_perf.counters.top.change import COUNTS, Change
from neutron_perf.counters.top.leads import Lead
from neutron_perf.counters.top.ranking import SORTS, Caller, Entry, Ranking, Story, estimate
from neutron_perf.counters.top.report.figures import (
    amount,
    label,
    long_duration,
    number,
    percent,
    signed,
)
from neutron_perf.render.sections import Block, Section, Text

# For each value of --sort: the story's title, and what its measure is called.
MEASURES = {
    "time": ("What costs most", "time"),
    "calls": ("What is called most", "calls"),
    "errors": ("What fails most", "errors"),
    "cpu": ("What uses most CPU", "CPU time"),
    "db": ("What spends most time in the database", "database time"),
    "statements": ("What runs most statements", "statements"),
    "rows": ("What fetches most rows", "rows"),
    "objects": ("What loads most objects", "objects"),
    "slowest": ("What had the slowest call", "slowest call"),
    "memory": ("What grows workers most", "memory growth"),
}


def story_of(ranking: Ranking) -> Section:
    query, story = ranking.query, ranking.story
    sort = None if ranking.earlier and query.by_gain else query.sort or "time"
    blocks: list[Block] = []
    if story:
        blocks += _told(story, sort)
        if ranking.folded_leads:
            folded = 'The calls that are summed as "other" come before it, but cannot be named.'
            blocks.insert(1, Text(folded, "muted"))
    elif query.by == "operation" and not query.of_statements:
        blocks.append(_nothing(ranking, sort))
    return Section("story", MEASURES[sort][0] if sort else "What changed most", blocks)


def _nothing(ranking: Ranking, sort: str | None) -> Text:
    if ranking.folded_leads:
        return Text('Only calls that are summed as "other" stand out, so no operation is named.')
    if sort:
        return Text(f"The counters hold no {MEASURES[sort][1]} for this window.")
    if ranking.total.change and not ranking.total.change.calls_known:
        return Text(
            "No counted operation takes notably more time, but some calls were not counted."
        )
    return Text("No operation takes notably more time in all than before.", "good")


def _told(story: Story, sort: str | None) -> Iterator[Block]:
    entry = story.operation
    yield Text(label(entry), "strong")
    if sort and sort != "time":
        yield Text(_measured(entry, sort))
    yield from map(Text, _times(entry))
    if (other := story.passed_over) and other.change:
        yield Text(
            f"{label(other)} gained more, {long_duration(other.change.time_us)}, but little of "
            "that is CPU. It may be held up by this one; the counters cannot prove it."
        )
    of = f"its {MEASURES[sort][1]}" if sort else "the time gained"
    within = story.project and story.project.is_main
    for kind, caller, whole in (
        ("Project", story.project, of),
        ("Client", story.client, "that" if within else of),
    ):
        if caller and sort == "slowest":
            yield Text(f"{kind} {caller.name} made that call.")
        elif caller:
            yield Text(_caller(kind, caller, whole))
    yield from follow(story.lead)


def _measured(entry: Entry, sort: str) -> str:
    def figure(usage: Usage, scale: float = 1) -> str:
        value = estimate(usage, count)
        if value is None:
            return "not known"
        return "about " * (usage.total_of(count) is None) + amount(count, value * scale)

    count, change = SORTS[sort], entry.change
    said = f"Its {MEASURES[sort][1]}: {figure(entry.usage)}"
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
    if split.unknown:
        cpu = f"CPU {signed(split.cpu)}. The rest" if split.cpu else "That"
        yield f"{longer}. {cpu} cannot be placed, since a probe was off."
    else:
        parts = f"CPU {signed(split.cpu)}, database {signed(split.database)}"
        yield f"{longer}: {parts}, waiting {signed(split.waiting)}."
    if change.comes_from_one_call:
        slowest = long_duration(change.now.slowest_us)
        yield f"Most of that rise is from one call, which took {slowest}."
    if risen := change.risen():
        rises = (
            f"{count} from {number(old)} to {number(new)}" for count, (old, new) in risen.items()
        )
        yield f"Up in each call: {', '.join(rises)}."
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


def follow(lead: Lead) -> Iterator[Block]:
    if lead.settings:
        yield Text(
            "The counters name no trace that shows it. To get one, set this in [neutron_perf]:"
        )
        yield from (Text(f"{name} = {value}", "place") for name, value in lead.settings.items())
        if lead.command:
            yield Text("Then run:")
    elif lead.trace_id:
        took = f"One traced call took {long_duration(lead.time_us)}."
        yield Text(
            f"{took} To explain it:" if lead.command else f"{took} Its trace is {lead.trace_id}."
        )
    if lead.command:
        yield Text(lead.command, "place")
