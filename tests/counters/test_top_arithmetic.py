"""Properties of the sums behind `top`, for any requests."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neutron_perf.counters.model import (
    MAX_NAME_BYTES,
    UNKNOWN_IN,
    Counted,
    Reading,
    Usage,
    Window,
    bounded,
)
from neutron_perf.counters.tally import Tally, narrowed
from neutron_perf.counters.top.change import COUNTS, Change
from neutron_perf.counters.top.ranking import rank
from neutron_perf.counters.top.report.document import document_of
from neutron_perf.counters.top.report.figures import percent
from neutron_perf.counters.top.report.sections import header_of, sections_of
from neutron_perf.counters.top.selection import GROUPS, combined
from neutron_perf.counters.top.timeline import level_shift
from neutron_perf.counters.top.windows import SORTS, Query
from tests.counters.simulated_counters import blind

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)
BEFORE, NOW = Window(1000, 1100), Window(1100, 1200)


@st.composite
def requests(draw):
    names = (["GET /a", "GET /b", "rpc c"], ["", "id"], ["", "p", "q"], ["", "x", "y"])
    time_us = draw(st.integers(1, 10**8))
    cpu_us, db_us = (draw(st.integers(0, time_us)) for _ in range(2))
    counts = [draw(st.integers(0, 50)) for _ in range(5)]
    sql = [("SELECT ports", counts[0], db_us, *counts[1:3])] if counts[0] else []
    key, errors = [draw(st.sampled_from(each)) for each in names], draw(st.integers(0, 1))
    made = Counted(*key, errors, 0, time_us, cpu_us, db_us, *counts, sql=sql)
    off = draw(st.sampled_from([*[()] * 12, ("sql",), ("orm",), ("runtime",), ("http",)]))
    return blind(made, *off, eventlet=True)


windows = st.lists(requests(), min_size=1, max_size=6)


def usage_of(counted):
    return combined(map(Usage.from_row, Tally.of(counted, 0).tables["clients"].values()))


class TwoWindows:
    """A Source in memory."""

    warnings = ()

    def __init__(self, before, now):
        self._tallies = {BEFORE: Tally.of(before, 0), NOW: Tally.of(now, 0)}

    def read(self, table, window, where):
        return Reading(window, narrowed(table, self._tallies[window].tables[table], where))

    def examples(self, window):
        return {}

    def slow(self, window):
        return []

    def unfinished(self):
        return []

    def workers(self, window):
        return []

    def memory(self, window, most):
        return []

    def probes_off(self, window):
        return self._tallies[window].probes_off


@seeded
@given(windows, windows, st.floats(0.1, 10))
def test_the_parts_of_a_change_add_up_and_none_exceeds_what_was_measured(before, now, scale):
    change = Change(usage_of(now), usage_of(before), scale)
    old, new = change.per_call("time_us")
    assert change.from_cost_us == pytest.approx(
        (new - old) * (change.now.calls + change.calls_before) / 2, abs=0.01
    )
    split = change.split
    assert sum(split) == pytest.approx(new - old, abs=0.01)
    for part, count in ((split.cpu, "cpu_us"), (split.database, "db_us")):
        used_before, used_now = change.per_call(count) or (0, 0)
        assert min(used_now - used_before, 0) <= part <= max(used_now - used_before, 0)
    assert split.cpu <= new
    backwards = Change(change.before, change.now).split
    assert [-part for part in backwards] == pytest.approx(list(split), abs=0.01)


@seeded
@given(windows, windows, st.floats(0.1, 10))
def test_each_word_of_a_cause_is_true(before, now, scale):
    change = Change(usage_of(now), usage_of(before), scale)
    (old, new), calls = change.per_call("time_us"), change.now.calls - change.calls_before
    truths = {"more": calls > 0, "fewer": calls < 0, "dearer": new > old, "cheaper": new < old}
    truths["same"] = abs(change.time_us) <= 0.1 * change.time_before_us
    said = truths.keys() & change.cause.split()
    assert said and all(truths[word] for word in said)
    assert bool(change.dearer_in) == ("dearer" in said)
    assert all(getattr(change.split, part) >= 0.249 * (new - old) for part in change.dearer_in)
    if change.only_waits:
        assert change.split.cpu < 0.25 * (new - old)
        assert all(now <= 1.1 * before for before, now in map(change.per_call, COUNTS))


@seeded
@given(requests(), st.lists(st.sampled_from(["sql", "orm", "runtime"]), min_size=1, max_size=4))
def test_a_probe_that_is_off_lowers_no_mean_and_no_total(request, outages):
    request = blind(request)
    usage = usage_of([request, *(blind(request, probe, eventlet=True) for probe in outages)])
    for count in UNKNOWN_IN:
        assert usage.mean_of(count) == getattr(request, count)
        assert usage.estimate(count) == getattr(request, count) * usage.calls
        assert usage.total_of(count) in (None, usage.estimate(count))


@seeded
@given(windows)
def test_percentiles_rise_and_never_pass_the_slowest_call(counted):
    usage = usage_of(counted)
    percentiles = [usage.percentile_us(share) for share in (0.01, 0.5, 0.95, 1)]
    assert percentiles == sorted(percentiles)
    assert percentiles[-1] == max(request.time_us for request in counted)


@seeded
@given(windows, windows, st.sampled_from([*GROUPS]), st.sampled_from([None, *SORTS]), st.booleans())
def test_rows_add_up_and_the_story_follows_the_order(before, now, by, sort, against):
    ranking = rank(TwoWindows(before, now), Query(NOW, by, {}, 100 if against else None, sort))
    assert header_of(ranking) and sections_of(ranking)
    document = document_of(ranking)
    rows, total = document["rows"], document["total"]
    if by != "statement":
        assert sum(row["time_us"] for row in rows) == total["time_us"]
        assert total["time_us"] == sum(request.time_us for request in now)
        assert (total["statements"] is None) == any("sql" in each.probes_off for each in now)
    assert all((row["cpu_us"] or 0) <= row["time_us"] for row in rows)
    if culprit := ranking.culprit:
        for caller in filter(None, (culprit.project, culprit.client)):
            assert 0 < caller.share <= caller.share + caller.unnamed_share <= 1 + 1e-9
        if sort and by == "operation":
            values = [each.usage.estimate(SORTS[sort].usage_field) or 0 for each in ranking.entries]
            assert culprit.operation.usage.estimate(SORTS[sort].usage_field) == max(values) > 0


@seeded
@given(st.floats(0, 1))
def test_only_all_is_100_percent_and_only_nothing_0(share):
    assert (percent(share) == "100 %", percent(share) == "0 %") == (share == 1, share == 0)


@seeded
@given(st.sampled_from([*MAX_NAME_BYTES]), st.text("a,é語", max_size=9), st.integers(0, 300))
def test_a_name_is_cut_only_if_it_is_too_long(column, text, times):
    name, limit = text * times, MAX_NAME_BYTES[column]
    kept = bounded(column, name)
    assert len(kept.encode()) <= limit
    assert (kept == name) == (len(name.encode()) <= limit)


def samples(values):
    return [(Window(at, at + 1), value) for at, value in enumerate(values)]


@pytest.mark.parametrize("steps", [12, 30, 120])
def test_a_step_is_found_where_it_is_and_noise_is_no_step(steps):
    dice, false_alarms = random.Random(steps), 0
    for _ in range(200):
        at = dice.randrange(3, steps - 2)
        onset = level_shift(samples([dice.gauss(20 if n >= at else 10, 0.5) for n in range(steps)]))
        assert (onset.between, onset.is_gradual) == ((at, at), False)
        false_alarms += bool(level_shift(samples([dice.expovariate(1) for _ in range(steps)])))
    assert false_alarms <= 2


def test_a_slope_or_a_burst_has_no_beginning():
    assert level_shift(samples(range(1, 60))).is_gradual
    assert level_shift(samples([1] * 25 + [9] * 5 + [1] * 25)) is None
