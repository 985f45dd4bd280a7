"""The names for scripts, and the page that lists every public name."""

import configparser
import importlib
import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import neutron_perf
from neutron_perf.cli.main import main
from neutron_perf.results.model import Result, Sample, Settings
from neutron_perf.results.result_file import write_result
from neutron_perf.testing import pytest_plugin
from neutron_perf.traces.formats import jaeger_writer
from tests.explaining.synthetic import request, sql

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/reference/api.md").read_text()


def rows(heading):
    """The first and second cells of the table under a heading."""
    section = PAGE.partition(f"# {heading}\n")[2].partition("\n#")[0]
    return dict(re.findall(r"^\| `([^`]+)` \| (.*) \|$", section, re.MULTILINE))


def test_importing_the_package_loads_nothing_else():
    code = (
        "import sys, typing, importlib; before = set(sys.modules); import neutron_perf; "
        "dir(neutron_perf); print(*set(sys.modules) - before)"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).split() == [b"neutron_perf"]


def test_the_example_prints_what_the_page_shows(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    code, printed = re.findall(r"```\w+\n(.*?)```", PAGE, re.DOTALL)
    exec(code, {})
    assert capsys.readouterr().out == printed


def test_a_run_gives_a_script_the_findings_of_the_command(tmp_path, capsys):
    (tmp_path / "traces").mkdir()
    samples = []
    for n in (1, 2, 4):
        trace = request(sql("SELECT things", ["app.py:5 in show"], rows=n, objects=8 * n))
        (tmp_path / "traces" / f"{n}.json").write_bytes(jaeger_writer.dumps(trace))
        samples.append(Sample(operation="show", size=n, seconds=1, trace_id=trace.trace_id))
    write_result(
        Result(workload="w", settings=Settings(), parameters={}, samples=samples), tmp_path
    )
    [found] = neutron_perf.explain(neutron_perf.read_traces(str(tmp_path)))
    assert (found.kind, found.step) == ("growth", "show")
    main(["explain", str(tmp_path), "--json"])
    assert json.loads(capsys.readouterr().out)["findings"] == [
        json.loads(json.dumps(found.to_json()))
    ]


def test_one_trace_a_generator_or_none_can_be_explained():
    traces = neutron_perf.read_traces(ROOT / "traces/stock/list-parent-16.json")
    [found] = neutron_perf.explain(traces[0])
    assert neutron_perf.explain(trace for trace in traces) == [found]
    assert neutron_perf.explain([]) == []


def test_a_bad_path_raises_or_is_told():
    with pytest.raises(neutron_perf.UserError, match="~nosuchuser/x: No such file"):
        neutron_perf.read_traces("~nosuchuser/x")
    problems = []
    assert len(neutron_perf.read_traces(["x", ROOT / "traces"], on_problem=problems.append)) == 12
    assert problems == ["x: No such file or directory"]


def test_the_page_lists_the_names_of_every_package_that_has_any():
    files = (ROOT / "neutron_perf").rglob("__init__.py")
    public = [
        file.parent for file in files if re.search("^__all__", file.read_text(), re.MULTILINE)
    ]
    assert len(public) >= 3
    for folder in public:
        package = importlib.import_module(".".join(folder.relative_to(ROOT).parts))
        listed = rows(f"`{package.__name__}`")
        assert {name.partition("(")[0] for name in listed} == set(package.__all__)
        assert all(getattr(package, name) for name in package.__all__)
    for call in filter(lambda name: "(" in name, rows("`neutron_perf`")):
        name, *parameters = re.findall(r"\w+", call)
        assert list(inspect.signature(getattr(neutron_perf, name)).parameters) == parameters


def test_the_page_lists_every_attribute():
    types = rows("What the types hold")
    assert types.keys() == {n for n in neutron_perf.__all__ if n[0].isupper()} - {"UserError"}
    for name, text in types.items():
        cls = getattr(neutron_perf, name)
        members = vars(cls([])) | vars(cls) if name == "Traces" else vars(cls)
        assert set(re.findall(r"`(\w+)", text)) == {each for each in members if each[0] != "_"}


def test_the_page_lists_the_entry_points_and_fixtures():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    assert rows("Entry points").keys() == set(setup["options.entry_points"])
    fixtures = re.findall(r"@pytest.fixture.*\ndef (\w+)", inspect.getsource(pytest_plugin))
    assert rows("pytest").keys() == {*fixtures, pytest_plugin.UPDATE_FLAG}
