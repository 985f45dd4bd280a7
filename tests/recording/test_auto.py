from collections import Counter

import pytest

from neutron_perf.counters.model import Counted
from neutron_perf.recording import auto
from neutron_perf.recording.sampling import Rules


@pytest.fixture
def serve(monkeypatch):
    """Serve one request of a kind, `gap` seconds after the last. True if it was traced."""
    now, tracing = [1000.0], auto.AutoTracing()
    monkeypatch.setattr(auto.time, "monotonic", lambda: now[0])

    def serve(name, budget=10, gap=0.1, rules=None, **costs):
        now[0] += gap
        kind = (name, "", "")
        traced = tracing.takes(kind, budget)
        tracing.note(kind, Counted(name, **costs), rules or Rules(), traced=traced)
        return traced

    serve.tracing = tracing
    return serve


@pytest.mark.parametrize(
    "costs",
    [{"time_us": 500_000}, {"statements": 250}, {"rows": 2000}, {"objects": 500}],
)
def test_the_next_three_after_a_costly_one_are_traced_then_none_for_a_minute(serve, costs):
    assert not any(serve("cheaper", **{k: v - 1 for k, v in costs.items()}) for _ in range(3))
    assert [serve("a", **costs) for _ in range(6)] == [False, True, True, True, False, False]
    assert [serve("a", gap=60, **costs) for _ in range(2)] == [False, True]


def test_the_operators_thresholds_say_what_is_costly(serve):
    rules = Rules(min_duration_ms=20)
    assert [serve("a", rules=rules, time_us=20_000) for _ in range(2)] == [False, True]
    assert not any(serve("b", rules=rules, statements=999) for _ in range(2))


def test_cheap_requests_are_traced_once_they_add_up(serve):
    assert [serve("a", time_us=20_000) for _ in range(101)].index(True) == 100


@pytest.mark.parametrize(("budget", "most"), [(0.2, 2), (1, 10), (4, 40)])
def test_a_short_budget_is_kept_and_goes_to_the_costliest(serve, budget, most):
    traced = Counter()
    for _ in range(590):
        for name in range(20):
            traced["busy"] += serve(name, budget, gap=0.05, time_us=50_000)
        traced["costliest"] += serve("costliest", budget, gap=0, time_us=5_000_000)
    assert most * 0.8 <= traced.total() <= most
    assert traced["costliest"] >= min(most / 2, 10)  # at least once a minute


def test_any_number_of_kinds_takes_bounded_memory_and_spares_the_costly(serve):
    serve("costly", time_us=10**6)
    for number in range(3 * auto.MAX_KINDS):
        serve(number, gap=0, time_us=1)
    assert len(serve.tracing._histories) <= auto.MAX_KINDS
    assert serve("costly")
