import json

import pytest

from neutron_perf.cli.main import main
from neutron_perf.results.result_file import read_result
from neutron_perf.workloads.audit.operations import RESOURCES

LISTS = ["--only", "list", "--roles", "member", "--sizes", "1,4", "--json"]
LISTED = (*RESOURCES, "default-security-group-rules")


def statements_per_item(printed):
    return {
        finding["operation"].removeprefix("GET /v2.0/")
        for finding in json.loads(printed)["findings"]
        if finding["growth"] and finding["growth"]["measure"] == "statements"
    }


def loads_a_parent(folder, operation):
    """For each size, whether policy asked the plugin for a parent's owner."""
    samples = [sample for sample in read_result(folder).samples if sample.operation == operation]
    traces = [(folder / f"traces/{sample.trace_id}.json").read_text() for sample in samples]
    return [" in _extract" in trace for trace in traces]


@pytest.mark.slow
def test_no_patched_list_issues_statements_per_item(tmp_path, capsys, patch_program):
    assert main(["audit", *LISTS, "--patched", "--out", str(tmp_path)]) == 0
    assert statements_per_item(capsys.readouterr().out) == set()
    assert len(read_result(tmp_path).by_operation()) == 2 * len(LISTED)
    assert loads_a_parent(tmp_path, "list ports as member") == [False, False]


@pytest.mark.slow
def test_the_warm_up_leaves_no_owner_in_the_policy_cache(tmp_path):
    flags = ["--only", "show", "--resources", "ports", "--roles", "member", "--sizes", "1,2"]
    assert main(["audit", *flags, "--out", str(tmp_path)]) == 0
    assert loads_a_parent(tmp_path, "show port as member") == [True, True]


@pytest.mark.slow
def test_it_finds_the_lists_that_issue_statements_per_item(tmp_path, capsys):
    assert main(["audit", *LISTS, "--check", "--out", str(tmp_path)]) == 1
    assert statements_per_item(capsys.readouterr().out) == {
        "address-groups",
        "address-scopes",
        "ports",
        "qos/policies",
        "security-group-rules",
    }
    assert len(read_result(tmp_path).by_operation()) == 2 * len(LISTED)
    assert "from_db_object" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_every_operation_can_be_measured(tmp_path, capsys):
    assert main(["audit", "--sizes", "1,2", "--out", str(tmp_path)]) == 0
    result = read_result(tmp_path)
    assert all(sample.statements for sample in result.samples)
    assert {"rpc sync_routers", "delete router as member"} < set(result.by_operation())
    assert "create qos policy as member" in " ".join(capsys.readouterr().out.split())  # refused


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(["--sizes", "8"], "two sizes"), (["--only", "lsit"], "not one of list, show")],
)
def test_a_mistyped_flag_gets_one_line(capsys, flags, cause):
    assert main(["audit", *flags]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line


@pytest.mark.parametrize("part", ["result.json", "report.html", "traces/accepted.yaml"])
def test_accepting_findings_never_writes_into_the_run(tmp_path, capsys, part):
    out = tmp_path / "out"
    assert main(["audit", "--out", str(out), "--accept", "all", "--accepted", str(out / part)]) == 2
    assert "would overwrite part of the run" in capsys.readouterr().err
    assert not out.exists()
