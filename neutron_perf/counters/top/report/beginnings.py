"""Says in words when the charted rows changed."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

from neutron_perf.counters.model import Usage, Window
from neutron_perf.counters.top.onset import Onset, Sample, onset_of
from neutron_perf.counters.top.ranking import SORTS, Ranking, estimate
from neutron_perf.counters.top.report.figures import amount, label
from neutron_perf.counters.top.report.story import MEASURES
from neutron_perf.counters.top.timeline import Timeline
from neutron_perf.counters.top.unseen import has_all_calls
from neutron_perf.render.sections import Section, Text

NO_MOMENT = "No moment stands out at which one of the charted rows moved to a new level."

History = list[tuple[Window, Usage]]


def beginnings(ranking: Ranking, timelines: Sequence[Timeline]) -> list[Section]:
    """The earlier timeline first, if there are two."""
    steps, until = [], 0.0
    for step in (step for timeline in timelines for step in timeline.steps):
        if step.window.seconds > 0 and step.window.since >= until:  # windows may overlap
            steps.append(step)
            until = step.window.until
    if not (steps and ranking.entries):
        return []
    said = []
    for index, entry in enumerate(timelines[0].entries):
        history = [(step.window, step.usages[index]) for step in steps]
        statements = ranking.query.of_statements
        whole = has_all_calls(entry.names, ranking.long_off, statements=statements)
        changes = _changes(history, ranking.query.sort, has_rates=whole)
        said += [Text(f"{label(entry)}: {change}") for change in changes]
    return [Section("began", "When it changed", said or [Text(NO_MOMENT)])]


def _changes(history: History, sort: str | None, *, has_rates: bool) -> Iterator[str]:
    def told(
        what: str, count: str, value: Callable[[Window, Usage], float | None]
    ) -> Iterator[str]:
        values = ((window, value(window, usage)) for window, usage in history)
        if onset := onset_of([Sample(window, each) for window, each in values if each is not None]):
            yield _sentence(what, count, onset)

    yield from told("the time of a call", "time_us", lambda _, usage: usage.mean_of("time_us"))
    rates = dict.fromkeys(["calls", *([] if sort in (None, "time", "slowest") else [str(sort)])])
    for name in rates if has_rates else ():

        def a_minute(window: Window, usage: Usage, count: str = SORTS[name]) -> float | None:
            total = estimate(usage, count)
            return None if total is None else total * 60 / window.seconds

        yield from told(f"{MEASURES[name][1]} a minute", SORTS[name], a_minute)


def _sentence(what: str, count: str, onset: Onset) -> str:
    moved = f"{what} {'rose' if onset.after > onset.before else 'fell'}"
    levels = f"from {amount(count, onset.before)} to {amount(count, onset.after)}"
    if onset.is_gradual:
        return f"{moved} gradually, {levels} on average, with no one moment at which it began."
    if not onset.between.seconds:
        return f"{moved} {levels} at about {_clock(onset.between.until)}."
    since, until = map(_clock, onset.between)
    return f"{moved} {levels}, at some time between {since} and {until}."


def _clock(moment: float) -> str:
    return datetime.fromtimestamp(moment).astimezone().strftime("%a %Y-%m-%d %H:%M:%S %Z")
