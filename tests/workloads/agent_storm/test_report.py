import json

from neutron_perf.results.model import Result, Sample
from neutron_perf.results.result_file import read_result, write_result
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


def test_a_stored_estimate_of_workers_opens_whole(tmp_path):
    estimate = {"workers": 2, "cores_each": 1.0, "seconds": 3.5, "worst_wait": 0.4}
    storm = {
        "agents": {"L3 agent": 1},
        "settled_after": [2.0],
        "seconds": 2.0,
        "worst_wait": 0.1,
        "workers_cpu_seconds": 1.0,
        "agents_cpu_seconds": 0.0,
        "errors": {},
        "costs": [],
        "replayed": estimate,
        "estimates": [estimate],
    }
    file = write_result(Result(workload="agent-storm", samples=[]), tmp_path)
    file.write_text(json.dumps(json.loads(file.read_text()) | {"storm": storm}))
    write_result(read_result(tmp_path), tmp_path)
    assert json.loads(file.read_text())["storm"] == storm
