"""Stop signals that arrive at awkward moments."""

import signal
import time

import pytest

from neutron_perf.basics.errors import UserError
from neutron_perf.results.model import Result
from neutron_perf.results.stopping import measure_then_publish
from neutron_perf.workloads.runner.settings import machine_settings


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_that_lands_in_a_finalizer_still_stops_the_run(tmp_path, number):
    class Garbage:
        def __del__(self):
            signal.raise_signal(number)

    def measure():
        Garbage()
        for _ in range(200):
            time.sleep(0.1)
        steps.append("measured to the end")

    steps = []
    result = Result(
        workload="trunk", started="", settings=machine_settings(), parameters={}, samples=[]
    )
    with pytest.raises(UserError, match=f"interrupted by {number.name}") as stopped:
        measure_then_publish(result, tmp_path, measure, lambda: steps.append("published"))
    assert stopped.value.exit_status == 128 + number
    assert steps == ["published"]
