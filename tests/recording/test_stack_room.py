import resource
import sys

from neutron_perf.probes.base import Probe
from neutron_perf.recording.stack_room import run_named

CALLS = 500


def page_faults_of_calls_at(depth):
    if depth:
        return page_faults_of_calls_at(depth - 1)
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    for _ in range(CALLS):
        (lambda: None)()
    return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before


def test_no_depth_makes_a_requests_loop_fault_on_each_call():
    faults = Probe("example").run(None, lambda: max(map(page_faults_of_calls_at, range(400))))
    assert faults < CALLS / 10


def test_named_work_has_the_same_room_below_a_frame_of_its_name():
    def work():
        return sys._getframe(1).f_code.co_name, max(map(page_faults_of_calls_at, range(400)))

    name, faults = run_named("GET /v2.0/ports/{id}", work)
    assert name == "GET /v2.0/ports/{id}"
    assert faults < CALLS / 10
