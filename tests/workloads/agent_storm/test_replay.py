"""The model of the RPC workers, on cases that can be worked out by hand."""

import pytest

from neutron_perf.results.storm import RpcCost
from neutron_perf.workloads.agent_storm.journal import HEARTBEAT, Call
from neutron_perf.workloads.agent_storm.replay import THREADS, Job, estimates, jobs_of, replay


def at_once(count, cpu=1.0, timeout=10):
    return [Job("plugin", cpu, timeout, at=0) for _ in range(count)]


def call(method, sent, seconds=1, outcome="ok", items=0, timeout=60):
    return Call(0, "plugin", method, "", sent, seconds, timeout, outcome, items)


def cost(method, calls, cpu):
    return RpcCost(method=method, calls=calls, cpu_seconds=cpu, statements=0)


@pytest.mark.parametrize(("workers", "cores", "seconds"), [(1, 1, 20), (4, 1, 5), (4, 0.5, 10)])
def test_calls_share_their_workers_cpu(workers, cores, seconds):
    replayed = replay(at_once(20), workers, cores)
    assert (replayed.seconds, replayed.worst_wait) == (seconds, seconds / 10)


def test_a_call_waits_for_a_thread_of_its_own_topic():
    for topic, waited in (("plugin", THREADS), ("reports", 0)):
        jobs = [*at_once(THREADS, timeout=1e9), Job(topic, 0, 1, at=0)]
        assert replay(jobs, 1).worst_wait == waited


def test_the_fewest_workers_that_are_enough_are_among_the_estimates():
    enough = [each.workers for each in estimates(at_once(110), 1) if each.worst_wait <= 1]
    assert enough == [11, 16]


def test_no_number_of_workers_helps_a_call_that_is_too_slow_alone():
    assert {each.worst_wait for each in estimates(at_once(1, cpu=20), 1)} == {2}


def test_a_methods_cpu_is_shared_by_size_and_includes_the_messaging():
    calls = [call("sync", 0, items=1), call("sync", 2, items=3)]
    jobs = jobs_of(calls, [cost("sync", 2, 4)], total_cpu=8)
    assert [job.cpu_seconds for job in jobs] == [2, 6]
    assert replay(jobs, 8).seconds == 8  # one follows the other


def test_a_retried_call_counts_once_with_its_first_timeout():
    calls = [call("sync", 0, 60, "timeout"), call("sync", 70, timeout=120)]
    assert jobs_of(calls, [cost("sync", 2, 4)], 4) == [Job("plugin", 2, 60, at=0)]


def test_later_heartbeats_keep_their_times_and_delay_no_settling():
    calls = [call("hello", 5), call(HEARTBEAT, 6), call(HEARTBEAT, 36)]
    jobs = jobs_of(calls, [cost("hello", 1, 1), cost(HEARTBEAT, 2, 2)], 3)
    assert [job.at for job in jobs] == [0, None, 31]
    assert replay(jobs, 1).seconds == 1
