import random

import pytest

from neutron_perf.counters import tally
from neutron_perf.counters.model import OTHER, TABLES, Counted, Usage
from neutron_perf.counters.tally import Tally

LIMITS = dict.fromkeys(TABLES, 40)


def whole(table):
    return Usage.from_row(tally.total(list(table.values())))


def test_a_request_adds_to_every_table():
    sql = [("SELECT ports", 2, 30, 4, 5), ("SELECT ports", 1, 10, 1, 1)]
    slow = Counted("GET /p", "id", "p", "curl", 1, 0, 10_001, 7, 40, 3, 5, 6, 2, 99, "t", sql)
    counts = Tally.of([slow, Counted("GET /p", "id", "q", "curl", time_us=5000)], at=5)
    usage = Usage.from_row(counts.tables["operations"]["GET /p", "id"])
    assert usage[:16] == (10_001, 99, 2, 15_001, 40, 3, 5, 6, 7, 2, 1, 0, 99, 0, 0, 0)
    assert usage.histogram == (1, 0, 1, *[0] * 12)
    assert whole(counts.tables["clients"]) == whole(counts.tables["requests"]) == usage
    assert set(counts.tables["projects"]) == {("p",), ("q",)}
    statement = Usage.from_row(counts.tables["statements"]["SELECT ports", "GET /p", "id"])
    assert statement == Usage(calls=3, time_us=40, db_us=40, statements=3, rows=5, objects=6)
    assert counts.examples == {("GET /p", "id", "p", "curl"): ("t", 10_001, 99, 5)}


@pytest.mark.parametrize("seed", range(5))
def test_tables_stay_bounded_and_totals_exact_whatever_callers_send(seed):
    dice = random.Random(seed)

    def request():
        names = (str(dice.randrange(10 ** dice.randrange(4))) for _ in range(5))
        sql = [(next(names), 1, dice.randrange(99), 2, 3)]
        time_us = dice.randrange(10 ** dice.randrange(1, 10))
        return Counted(*names, time_us=time_us, trace_id="t", sql=sql)

    batches = [[request() for _ in range(dice.randrange(1, 200))] for _ in range(20)]
    bounded = Tally()
    for batch in batches:
        bounded.add([Tally.of(batch, 0)], LIMITS)
        assert max(map(len, bounded.tables.values())) <= 40
    assert len(bounded.examples) == tally.MAX_EXAMPLES
    exact = Tally.of([request for batch in batches for request in batch], 0)
    for name, table in bounded.tables.items():
        assert whole(table) == whole(exact.tables[name])
    assert tally.heaviest(exact.tables["requests"], 1)[0] in bounded.tables["requests"]


def test_a_newcomer_is_counted_from_its_first_call_beside_old_and_far_heavier_series():
    counts = Tally()
    old = [Counted("GET /p", project=f"old{n}", time_us=10**9) for n in range(100)]
    counts.add([Tally.of(old, 0)], LIMITS)
    for minute in range(10):
        noise = [Counted("GET /p", project=f"{minute}.{n}", time_us=10) for n in range(50)]
        newcomer = Counted("GET /p", project="new", time_us=1000)
        counts.add([Tally.of([*noise, newcomer], 0)], LIMITS)
    assert Usage.from_row(counts.tables["projects"]["new",]).calls == 10


def test_invented_filter_names_do_not_blur_the_totals_by_operation():
    requests = [Counted(f"GET /{n % 2}", f"filter{n}", time_us=n) for n in range(1000)]
    counts = Tally()
    counts.add([Tally.of(requests, 0)], LIMITS)
    table = counts.tables["operations"]
    assert ("GET /0", OTHER) in table
    assert whole({key: row for key, row in table.items() if key[0] == "GET /0"}).calls == 500


def test_a_quick_request_that_made_memory_jump_is_kept():
    requests = [Counted(f"GET /{n}", time_us=10**6) for n in range(100)]
    counts = Tally()
    counts.add([Tally.of([*requests, Counted("GET /big", memory_bytes=10**8)], 0)], LIMITS)
    assert ("GET /big", "") in counts.tables["operations"]


@pytest.mark.parametrize(
    ("times_ms", "low", "high"),
    [([20] * 99 + [9000], 10, 25), ([20] * 90 + [9000] * 10, 5000, 9000), ([10**6], 3e5, 1e6)],
)
def test_the_95th_percentile_lies_in_its_bucket(times_ms, low, high):
    counts = Tally.of([Counted("x", time_us=ms * 1000) for ms in times_ms], 0)
    assert low <= whole(counts.tables["clients"]).percentile_us(0.95) / 1000 <= high
