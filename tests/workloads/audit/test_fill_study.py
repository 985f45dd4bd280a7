import importlib
import json
import pkgutil
import warnings
from types import SimpleNamespace

import pytest

from neutron_perf.cli.main import main
from neutron_perf.results.result_file import read_result
from neutron_perf.traces.statement_text import shape_of
from neutron_perf.traces.statement_tree import parse_statement
from neutron_perf.traces.trace_reader import read_traces
from neutron_perf.workloads.audit import fill_operations, indexes
from neutron_perf.workloads.audit.conclusions import GrowingOperation, growing_operations, trials
from neutron_perf.workloads.audit.fill_study import FillStudy


def audit(folder, *flags):
    status = main(["audit", *flags, "--json", "--check", "--out", str(folder)])
    result = read_result(folder)
    found = growing_operations(result, read_traces([folder / "traces"]))
    return status, result, {each.operation: each.findings[0] for each in found}


@pytest.mark.slow
def test_scans_follow_the_cloud_and_lookups_do_not(tmp_path, capsys, database_url):
    flags = ["--only", "list", "--resources", "ports", "--roles", "admin", "--fill", "300,1500"]
    status, result, found = audit(tmp_path, *flags, "--database", database_url)
    assert status == 1
    assert {each["kind"] for each in json.loads(capsys.readouterr().out)["findings"]} == {
        "cloud-growth"
    }

    by_mac = found["list ports by mac_address as admin"]
    (_, few), (_, many) = by_mac.growth.points
    assert by_mac.growth.measure == "examined" and few >= 300 and many >= 1500
    assert by_mac.where.function == "_get_ports_query"
    for name in ("id", "device_id", "network_id", "project_id"):
        assert f"list ports by {name} as admin" not in found
    for operation, by_size in result.by_operation().items():
        assert len({sample.items for [sample] in by_size.values()}) == 1, operation

    cures = {(trial.column, trial.operation) for trial in trials(result) if trial.cures}
    assert ("ports(name)", "list ports by name as admin") in cures
    assert "Where an index is the cure" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_a_boot_and_the_agents_calls_can_be_measured(tmp_path):
    _, result, found = audit(tmp_path, "--only", "boot,rpc", "--fill", "50,300")
    assert all(sample.statements for sample in result.samples)
    assert {"boot: bind port as admin", "rpc report_state of the L3 agent"} < set(
        result.by_operation()
    )
    assert found["rpc get_active_networks_info"].growth.measure == "statements"
    assert "rpc get_network_info" not in found


@pytest.mark.slow
def test_two_audits_of_pages_give_the_same_counts(tmp_path):
    flags = ["--only", "list", "--resources", "ports,networks,qos-policies", "--fill", "50,300"]

    def counts(folder):
        _, result, found = audit(folder, *flags)
        return set(found), [
            (each.operation, each.size, each.items, each.statements, each.rows, each.objects)
            for each in result.samples
        ]

    assert counts(tmp_path / "first") == counts(tmp_path / "second")


def test_every_port_filter_of_neutron_lib_is_tried():
    definitions = importlib.import_module("neutron_lib.api.definitions")
    documented = set()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for module in pkgutil.iter_modules(definitions.__path__):
            api = importlib.import_module(f"{definitions.__name__}.{module.name}")
            attributes = getattr(api, "RESOURCE_ATTRIBUTE_MAP", {}).get("ports", {})
            documented |= {name for name, rules in attributes.items() if rules.get("is_filter")}
    port = dict.fromkeys([*documented, "project_id"], "x")
    port["fixed_ips"] = [{"ip_address": "10.0.0.2", "subnet_id": "x"}]
    tried = {name for call in fill_operations.lists("ports", port, "admin") for name in call.query}
    assert "mac_address" in documented and documented <= tried


def test_candidates_for_an_index_are_filtered_or_sorted_columns():
    statement = parse_statement(
        "SELECT ports.id FROM ports LEFT JOIN tags AS tags_1 ON tags_1.owner = ports.owner "
        "WHERE tags_1.tag IN (...) AND ports.`name` = ? AND lower(ports.mac_address) IN (?) "
        "AND ports.id IN (SELECT 1) ORDER BY ports.status ASC, ports.id",
        "mysql",
    )
    assert set(map(str, indexes.filtered_in(statement))) == {"tags(tag)", "ports(name)"}
    assert set(map(str, indexes.sorted_in(statement))) == {"ports(status)"}


@pytest.mark.parametrize(("terms", "read"), [(10, 2), (1000, 1)])
def test_a_statement_that_was_cut_is_named(terms, read):
    def scan(statement):
        growth = SimpleNamespace(measure="examined")
        return SimpleNamespace(growth=growth, statement=shape_of(statement, "mysql").text)

    query = "SELECT ports.id FROM ports WHERE ports.name = 1"
    growing = GrowingOperation("list", [scan(query), scan(query + " OR ports.mtu = 2" * terms)])
    study = FillStudy(None, None, None, None)
    assert len(study._read_scans(growing, "mysql")) == read
    assert ["statement of list" in note for note in study.notes] == [True] * (2 - read)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--fill", "100,200", "--sizes", "1,2"], "not to both"),
        (["--only", "boot"], "two sizes of --fill"),
        (["--fill", "2,000"], "write"),
    ],
)
def test_flags_that_do_not_go_together_get_one_line(capsys, flags, cause):
    assert main(["audit", *flags]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line
