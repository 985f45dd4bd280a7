from neutron_perf.results.model import Result, Sample
from neutron_perf.results.storm import Storm
from neutron_perf.workloads.agent_storm import RPC
from neutron_perf.workloads.agent_storm.report import report


def test_failed_calls_are_named_with_their_errors():
    storm = Storm(
        agents={"L3 agent": 1},
        settled_after=[2],
        seconds=2,
        worst_wait=0.1,
        workers_cpu_seconds=1,
        agents_cpu_seconds=0,
        errors={"DBDeadlock": 1},
    )
    samples = [
        Sample(operation=f"{RPC}sync_routers", size=1, seconds=1, outcome=outcome)
        for outcome in ("error", "ok")
    ]
    screen = str(report(Result(workload="agent-storm", storm=storm, samples=samples)).screen)
    assert "1 of 2 calls failed: sync_routers 1." in screen and "DBDeadlock 1" in screen
