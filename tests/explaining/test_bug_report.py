import importlib.util
import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import neutron_perf
from neutron_perf.cli.main import main
from neutron_perf.traces.formats import jaeger_writer
from tests.explaining.synthetic import request, sql

RECORDED = Path(__file__).parents[2] / "traces"
LIST = RECORDED / "stock" / "list-parent-16.json"
INSTALLED = Path(importlib.util.find_spec("neutron").origin).parents[1]


@pytest.fixture
def report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NEUTRON_PERF_FAILURES", str(tmp_path))

    def write(*arguments):
        assert main(["explain", *map(str, arguments), "--markdown", "bug.md"]) == 0
        return Path("bug.md").read_text()

    return write


def blocks(text, language):
    fences = (token for token in MarkdownIt().parse(text) if token.type == "fence")
    return [token.content for token in fences if token.info == language]


def test_it_has_what_a_bug_report_needs(report):
    files = [LIST, LIST.with_name("list-parent-2.json")]
    text = report(*files)
    [finding] = neutron_perf.explain(traces := neutron_perf.read_traces(files))
    line = (INSTALLED / finding.where.file).read_text().splitlines()[finding.where.line - 1]
    assert f">{finding.where.line:5} {line}" in text
    assert all(str(frame) in text for frame in finding.stack)
    assert all(each in text for each in ("Neutron 29.0.0", "sqlite", str(finding.growth)))
    whole = {span.tags.get("db.query.text") for trace in traces for span in trace.spans}
    assert {code.strip() for code in blocks(text, "sql")} <= whole
    assert len(blocks(text, "sql")[0]) > 1000
    assert traces[0].spans[0].process.tags["host.name"] not in text.split()


def test_the_lines_of_another_neutron_are_not_shown(report):
    Path("old.json").write_text(LIST.read_text().replace('"29.0.0"', '"28.0.1"'))
    assert "not shown: the trace is of Neutron 28.0.1" in report("old.json")
    assert "not shown" not in report("old.json", "--source", INSTALLED)
    patched = report(RECORDED / "patched" / "bind-16-subports.json")
    assert "not shown: the source here is not the one that ran" in patched


def test_a_traces_text_stays_text_and_leads_to_no_other_file(report):
    Path("neutron").mkdir()
    Path("private.py").write_text("PASSWORD = 1\n")
    stack = ["neutron/../private.py:1 in <module>@1"]
    read = sql("SELECT things", stack, where="a\n```\n# Heading", db_plan="SCAN things")
    trace = request(*[read] * 9, name='GET /<b>[x](y)"""\nimport os')
    Path("t.json").write_bytes(jaeger_writer.dumps(trace))
    text = report("t.json", "--source", ".")
    page = MarkdownIt().render(text)
    assert not re.search("PASSWORD|<b>|<a |<h1>Heading", page)
    assert "SCAN things\n" in blocks(text, "")
    assert not blocks(text, "python")


def test_it_overwrites_no_input(report, capsys):
    Path("t.json").write_bytes(LIST.read_bytes())
    for flags in (["--markdown", "t.json"], ["--markdown", "x.html", "--html", "x.html"]):
        assert main(["explain", "t.json", *flags]) == 2
        assert "would overwrite" in capsys.readouterr().err
