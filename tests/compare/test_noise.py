import random

import pytest

from neutron_perf.compare.noise import time_change
from neutron_perf.results.fitting import critical_t
from neutron_perf.results.model import Sample


@pytest.mark.parametrize(
    ("freedom", "tail", "value"), [(2, 0.01, 6.965), (4, 0.001, 7.173), (30, 0.025, 2.042)]
)
def test_students_t_is_as_in_the_tables(freedom, tail, value):
    assert critical_t(freedom, tail) == pytest.approx(value, abs=0.002)


def test_noise_seldom_alarms_and_a_doubling_is_caught():
    dice = random.Random(1)

    def reruns(centre):
        times = (centre * dice.gauss(1, 0.05) for _ in range(3))
        return [Sample(operation="a", size=1, seconds=t, rerun=n) for n, t in enumerate(times)]

    def alarms(slower):
        return sum(time_change(reruns(1), reruns(slower), 20).direction > 0 for _ in range(20))

    assert sum(alarms(1) > 0 for _ in range(100)) <= 5
    assert alarms(2) == 20
