"""The shipped suite, on real releases and on faults planted in a copy of Neutron."""

import importlib.util
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from neutron_perf.cli.main import main
from neutron_perf.results.result_file import read_result

QOS_LIST = "list ports whose networks share a QoS policy"
FAULTS = {
    "lazy load per item": (
        "db/models_v2.py",
        r"(fixed_ips = orm.relationship\(.*?lazy=)'selectin'",
        r"\1'select'",
        "qos",
        r"Statements grow by 1 per item.*SELECT ipallocations by port_id\s+grew: statements 2 -> 4",
    ),
    "joined load that multiplies rows": (
        "db/models_v2.py",
        r"(    subnets = orm.relationship\()",
        r"    all_ports = orm.relationship(Port, lazy='joined', viewonly=True)\n\1",
        "filter",
        r"Rows grow by 1 per item.*SELECT networks by id.*\s+grew: rows 3 -> 5",
    ),
    "query for each fixed IP": (
        "db/db_base_plugin_common.py",
        r"(    def _make_port_dict\(.*?\):\n)",
        r"\1        import sqlalchemy as sa\n"
        r"        session = isinstance(port, models_v2.Port) and sa.inspect(port).session\n"
        r"        [session.execute(sa.text('SELECT 1')) for _ in port['fixed_ips'] if session]\n",
        "fixed_ips",
        r"show a port with fixed IPs: Statements grow by",
    ),
    "filter that no index serves": (
        "db/db_base_plugin_v2.py",
        r"(        vif_type = filters.pop.*?)(        if mac_address:)",
        r"        ids = filters.pop('device_id', None)\n\1"
        r"        query = query.filter(func.lower(Port.device_id).in_(ids)) if ids else query\n\2",
        "examine_no",
        r"find a port by device_id: SQLite steps grow by",
    ),
    "dropped filter": (
        "db/segments_db.py",
        r"objs = (network_obj.NetworkSegment.get_objects\(context), \*\*filters\)(\s+result =)",
        r"objs = [s for s in \1) if s.network_id in network_ids]\2",
        "life_cycles",
        r"exceeds its baseline.*SELECT networksegments, 1 join\s+new: .*neutron/\S+\.py:\d+ in",
    ),
}


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.setenv("NEUTRON_PERF_FAILURES", str(tmp_path))

    def run(*arguments):
        command = [sys.executable, "-m", "neutron_perf", "check", *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    return run


def test_stock_neutron_passes(check, tmp_path):
    status, output = check("--exact", "--junit", "junit.xml")
    assert status == 0, output
    assert len(ElementTree.parse(tmp_path / "junit.xml").findall(".//testcase")) == 8


def test_the_patched_series_passes_its_tighter_limits(check, patch_program):
    status, output = check("--patched", "--exact")
    assert status == 0, output


def checkout(tmp_path, file, pattern, replacement):
    installed = Path(importlib.util.find_spec("neutron").origin).parent
    copy = tmp_path / "checkout" / "neutron"
    shutil.copytree(installed, copy, ignore=shutil.ignore_patterns("tests", "locale"))
    source, planted = re.subn(pattern, replacement, (copy / file).read_text(), count=1, flags=re.S)
    assert planted
    (copy / file).write_text(source)
    return copy.parent


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_fails(check, tmp_path, fault):
    *edit, words, expected = FAULTS[fault]
    status, output = check("--source", checkout(tmp_path, *edit), "-k", words)
    assert status == 1, output
    assert re.search(expected, output, re.S), output


@pytest.mark.slow
def test_a_saving_passes_and_a_relationships_new_statement_is_given_its_line(check, tmp_path):
    own = ("-k", "life_cycles", "--baselines", "own")
    assert check(*own, "--update")[0] == 0

    fixed_ips = r"(fixed_ips = orm.relationship.*?lazy=)'selectin'"
    source = checkout(tmp_path / "saving", "db/models_v2.py", fixed_ips, r"\1'joined'")
    status, output = check(*own, "--source", source)
    assert status == 0 and "show port costs less than its baseline" in output, output
    assert "exceeds" not in output and "pecan_wsgi/controllers" not in output, output

    bindings = r"(backref\(.port_bindings.,\s+lazy=)'joined'"
    source = checkout(tmp_path / "dearer", "plugins/ml2/models.py", bindings, r"\1'selectin'")
    status, output = check(*own, "--source", source)
    assert status == 1, output
    assert "Port.port_bindings (selectin), declared at neutron/plugins/ml2/models.py:" in output


@pytest.mark.slow
def test_the_qos_list_fails_on_26_passes_on_27_and_compare_names_the_line(check, tmp_path, capsys):
    status, output = check("--release", "26", "-k", "qos", "--out", "26")
    assert status == 1 and "Statements grow by 8 per item" in output, output
    status, output = check("--release", "27", "-k", "qos", "--out", "27")
    assert status == 0, output

    assert main(["compare", str(tmp_path / "27"), str(tmp_path / "26"), "--all"]) == 1
    printed = capsys.readouterr().out
    assert f"{QOS_LIST}  worse" in printed and "neutron (27.0.0 -> 26.0.0)" in printed
    assert "neutron/services/qos/qos_plugin.py:201 in _get_min_bw_request_group" in printed
    assert main(["compare", str(tmp_path / "26"), str(tmp_path / "27")]) == 0


def test_bad_input_is_refused_before_neutron_boots(tmp_path, capsys):
    damaged = tmp_path / "test_core.perf.yaml"
    damaged.write_text("format: 9\n")
    for arguments, cause in [
        (["--baselines", tmp_path, "--update"], "format 9 is newer"),
        (["--baselines", tmp_path / "none"], "not a folder"),
        (["--source", tmp_path, "--update"], "give yours --baselines"),
        (["--source", tmp_path], "not a Neutron checkout"),
    ]:
        assert main(["check", *map(str, arguments)]) == 2
        assert cause in capsys.readouterr().err
    assert damaged.read_text() == "format: 9\n"


@pytest.mark.slow
def test_a_network_delete_does_not_change_later_counts(check):
    status, output = check("-k", "life_cycles", "--exact", "--repeat", 2)
    assert status == 0 and output.count("1 passed") == 2, output


@pytest.mark.slow
@pytest.mark.parametrize("database", ["SQLite", "MariaDB"])
def test_twenty_repeats_give_identical_counts(check, tmp_path, request, database):
    where = ["--database", request.getfixturevalue("database_url")] if database == "MariaDB" else []
    counts = {}
    for boot, repeats in enumerate((19, 1)):
        status, output = check(*where, "--exact", "--repeat", repeats, "--out", boot)
        assert status == 0, output
        for s in read_result(tmp_path / str(boot)).samples:
            counts.setdefault((s.operation, s.size), []).append((s.statements, s.rows, s.objects))
    assert {len(each) for each in counts.values()} == {20}
    assert {case: set(each) for case, each in counts.items() if len(set(each)) > 1} == {}
