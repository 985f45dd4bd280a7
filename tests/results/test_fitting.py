import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neutron_perf.results.fitting import fit_curves, fit_growth, summed
from neutron_perf.results.model import Sample

SIZES = (1, 4, 16, 64)


def counted(cost, sizes=SIZES):
    return fit_growth([(n, cost(n)) for n in sizes], exact=True)


def timed(cost, seed, sizes=SIZES, repeats=3, noise=0.05):
    jitter = random.Random(seed)
    return fit_growth(
        (n, cost(n) * jitter.lognormvariate(0, noise)) for n in sizes for _ in range(repeats)
    )


@pytest.mark.parametrize(
    ("cost", "shape", "formula"),
    [
        (lambda n: 98, "constant", "98"),
        (lambda n: 0, "constant", "0"),
        (lambda n: 9 * n + 36, "linear", "36 + 9 N"),
        (lambda n: 157 * n, "linear", "157 N"),
        (lambda n: 1000 + n, "linear", "1,000 + 1 N"),
        (lambda n: 5 + n * n / 2, "quadratic", "5 + 0.5 N²"),
        (lambda n: 500 - 2 * n, "falling", "500 - 2 N"),
    ],
)
def test_counts_give_their_formula(cost, shape, formula):
    fit = counted(cost)
    assert (fit.shape, fit.formula()) == (shape, formula)


def test_one_size_says_nothing():
    assert counted(lambda n: n, [8, 8, 8]).shape == "unknown"
    assert fit_growth([]).shape == "unknown"


@pytest.mark.parametrize("sizes", [(1, 64), (1, 32, 64)])
def test_too_few_sizes_show_growth_but_not_its_shape(sizes):
    assert counted(lambda n: n * n, sizes).shape == "growing"


def test_two_single_timings_say_nothing():
    assert fit_growth([(1, 0.1), (8, 0.2)]).shape == "unknown"
    assert fit_growth([(1, 0.1), (8, 0.1)]).shape == "unknown"


def test_a_statement_per_500_rows_is_constant():
    assert counted(lambda n: 22 + n // 500, (1, 64, 512, 1024)).shape == "constant"


@pytest.mark.parametrize("sizes", [range(1, 5), range(1, 33), SIZES])
def test_a_cheaper_first_item_is_not_growth(sizes):
    fit = counted(lambda n: 91 if n == 1 else 99, [1, 1, *sizes])
    assert (fit.shape, fit.formula()) == ("constant", "99")


def test_objects_that_shift_with_garbage_collection_are_constant():
    assert fit_growth([(1, 50), (2, 46), (4, 50), (8, 47)], exact=True).shape == "constant"


def test_a_pause_does_not_bend_the_line():
    points = [(n, 0.1 + 0.002 * n) for n in range(1, 65)] + [(64, 0.228), (64, 0.9)]
    points[40] = (41, 1.5)
    assert fit_growth(points).formula(1000) == "100 + 2 N"


@pytest.mark.parametrize(
    ("cost", "shape"),
    [
        (lambda n: 0.1, "constant"),
        (lambda n: 0.02 + 0.001 * n, "linear"),
        (lambda n: 0.02 + 0.0001 * n * n, "quadratic"),
    ],
)
def test_times_find_their_shape(cost, shape):
    assert sum(timed(cost, seed).shape == shape for seed in range(100)) >= 95


@pytest.mark.parametrize("repeats", [1, 3])
def test_noise_is_seldom_called_growth(repeats):
    fits = [timed(lambda n: 0.1, seed, repeats=repeats, noise=0.4) for seed in range(1000)]
    assert sum(fit.grows for fit in fits) <= 50
    assert sum(fit.shape == "unknown" for fit in fits) >= 800


def drifting(cost, seed, sizes, repeats):
    """The repeats of a size share the machine's speed, which changes by up to a half."""
    draw = random.Random(seed)
    speeds = {n: draw.uniform(1, 1.5) for n in sizes}
    return fit_growth(
        (n, cost(n) * speeds[n] * draw.lognormvariate(0, 0.03))
        for n in sizes
        for _ in range(repeats)
    )


@pytest.mark.parametrize("repeats", [1, 3])
@pytest.mark.parametrize("sizes", [(1, 4, 16), SIZES, (1, 2, 4, 8), (4, 8, 12, 16), range(1, 17)])
@pytest.mark.parametrize("slope", [0, 0.01, 1])
def test_a_level_or_linear_time_is_seldom_called_quadratic(slope, sizes, repeats):
    fits = [drifting(lambda n: 0.1 + slope * n, seed, sizes, repeats) for seed in range(200)]
    assert sum(fit.shape == "quadratic" for fit in fits) <= 4


@pytest.mark.parametrize("sizes", [(1, 4, 16), SIZES, range(1, 17)])
def test_drift_alone_is_seldom_called_growth(sizes):
    assert sum(drifting(lambda n: 0.1, seed, sizes, 3).grows for seed in range(200)) <= 4


@pytest.mark.parametrize("steps", [3, 16, 200])
def test_a_machine_that_slows_down_makes_no_total_quadratic(steps):
    for seed in range(50):
        step = timed(lambda n: 0.06 * (1 + n / steps / 2), seed, range(1, steps + 1), repeats=1)
        assert summed(step).shape != "quadratic"


def test_a_step_that_gets_many_times_slower_makes_its_total_quadratic():
    steps = (drifting(lambda n: 0.06 + 0.003 * n, seed, range(1, 129), 1) for seed in range(50))
    assert {summed(step).shape for step in steps} == {"quadratic"}


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 500), st.integers(1, 200), st.integers(1, 16), st.integers(3, 30))
def test_a_total_is_the_sum_of_its_steps(base, slope, every, steps):
    sizes = range(every, every * steps + 1, every)
    total = summed(counted(lambda n: base + slope * n, sizes), every, exact=True)
    assert math.isclose(total.at(sizes[-1]), sum(base + slope * n for n in sizes), rel_tol=1e-6)


def test_linear_steps_sum_to_a_quadratic_total():
    total = summed(counted(lambda n: 9 * n + 36), exact=True)
    assert total.shape == "quadratic"
    assert total.at(100) == pytest.approx(sum(9 * n + 36 for n in range(1, 101)))
    assert summed(counted(lambda n: 98)).formula() == "98 N"


@pytest.mark.parametrize("cost", [lambda n: 3 + 2 * n, lambda n: 3 + n + n * n])
def test_size_at_inverts_the_fit(cost):
    assert counted(cost).size_at(cost(300)) == pytest.approx(300)


def test_a_constant_reaches_no_limit():
    assert counted(lambda n: 5).size_at(60) is None


def test_curves_leave_out_failures_and_unmeasured_metrics():
    samples = [Sample(operation="boot", size=n, seconds=n, statements=2 * n) for n in SIZES]
    samples.append(Sample(operation="boot", size=512, seconds=60, outcome="timeout"))
    formulas = {curve.metric: curve.fit.formula() for curve in fit_curves(samples)}
    assert formulas == {"seconds": "1 N", "statements": "2 N"}


def test_a_leading_minus_stays_with_its_number():
    assert counted(lambda n: 9 * n - 8).formula() == "-8 + 9 N"
