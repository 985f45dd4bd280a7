import pytest

from neutron_perf.results.model import Result, Sample, Settings
from neutron_perf.workloads import trunk as op
from neutron_perf.workloads.trunk.conclusions import conclude


def concluded(samples, timeout=60, **parameters):
    settings = Settings(rpc_timeout_s=timeout)
    return conclude(
        Result(workload="trunk", settings=settings, parameters=parameters, samples=samples)
    )


def binds(seconds_by_size, operation=op.BOOT_BIND):
    return [Sample(operation=operation, size=n, seconds=s) for n, s in seconds_by_size.items()]


def test_the_total_counts_each_add_once_and_is_quadratic():
    sizes = [*range(1, 17), 16, 16]
    adds = [Sample(operation=op.ADD_ONE, size=n, seconds=0.1, objects=10 * n) for n in sizes]
    result = concluded(adds, sizes=[4, 16])
    totals = result.by_operation()[op.ADD_ALL]
    assert {n: total.objects for n, [total] in totals.items()} == {4: 100, 16: 1360}
    assert result.fit(op.ADD_ALL, "objects").formula() == "5 N + 5 N²"
    assert result.fit(op.ADD_ALL, "seconds").shape == "linear"


def test_the_total_of_batches_follows_its_fit():
    steps = [
        Sample(operation=op.BATCH_SETTLED, size=n, seconds=1, rows=100 + n) for n in (8, 16, 24)
    ]
    result = concluded(steps)
    [total] = result.by_operation()[op.BATCHES_SETTLED][24]
    assert total.rows == 348 == pytest.approx(result.fit(op.BATCHES_SETTLED, "rows").at(24))


@pytest.mark.parametrize(
    ("seconds_by_size", "largest", "batch"),
    [
        ({n: 0.9 + 0.2 * n for n in (1, 4, 16, 64)}, 295, 128),
        ({8: 2.0}, 240, 64),
        ({128: 20.0, 256: 40.0, 512: 120.0}, 320, 128),
        ({1: 90.0}, 0, 1),
    ],
    ids=["from the fit", "from one size", "between measured sizes", "nothing fits"],
)
def test_advice(seconds_by_size, largest, batch):
    advice = concluded(binds(seconds_by_size)).advice
    assert (advice.largest_trunk, advice.batch) == (largest, batch)


def test_advice_from_batches_alone():
    advice = concluded(binds({8: 2.0, 16: 2.0}, op.BATCH_BIND), batch=8).advice
    assert (advice.largest_trunk, advice.measured_up_to) == (240, 8)


def test_no_advice_without_a_binding():
    assert concluded(binds({8: 2.0}, op.CREATE)).advice is None
