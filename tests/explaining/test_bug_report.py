import importlib.util
import lzma
import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import neutron_perf
from neutron_perf.cli.main import main
from neutron_perf.explaining.report import starter_test
from neutron_perf.lab import LabSettings
from neutron_perf.testing.counted_lab import clean_lab
from neutron_perf.traces.formats import jaeger_writer
from tests.explaining.synthetic import request, sql
from tests.traces.others.record import FOLDER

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


def run_test(code, lab):
    exec(code, names := {"__name__": __name__})
    [test] = (value for name, value in names.items() if name.startswith("test_"))
    test(lab)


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
    [code] = blocks(text, "python")
    assert "os" not in compile(code, "test", "exec").co_names


def test_it_overwrites_no_input(report, capsys):
    Path("t.json").write_bytes(LIST.read_bytes())
    for flags in (["--markdown", "t.json"], ["--markdown", "x.html", "--html", "x.html"]):
        assert main(["explain", "t.json", *flags]) == 2
        assert "would overwrite" in capsys.readouterr().err


@pytest.mark.slow
def test_its_test_fails_on_the_fault(report, neutron_lab, monkeypatch):
    monkeypatch.setattr(starter_test, "SIZE", 16)
    [code] = blocks(report(LIST), "python")
    with pytest.raises(AssertionError, match=r"This line loads \d+ objects"):
        run_test(code, neutron_lab)


@pytest.mark.slow
def test_each_test_fails_on_stock_neutron_and_the_patches_mend_the_reads(report, patch_program):
    Path("otel.json").write_bytes(
        lzma.decompress((FOLDER / "otel-old-sqlite.jsonl.xz").read_bytes())
    )
    tests = blocks(report(RECORDED / "stock", "otel.json"), "python")
    assert len(tests) >= 4
    for code in tests:
        with pytest.raises(AssertionError, match=r"This line loads|update_port, 20 times|grow by"):
            run_test(code, clean_lab())
    for code in tests:
        if "agent.call" not in code:
            run_test(code, clean_lab(LabSettings(patched=True)))


@pytest.mark.slow
def test_every_request_that_it_knows_can_be_made(neutron_lab, monkeypatch):
    monkeypatch.setattr(starter_test, "SIZE", 2)
    collections = ["networks", "subnets", "ports", "routers", "trunks", "security-groups"]
    operations = [*starter_test._WRITES, *(f"rpc {name}" for name in starter_test._CALLS)]
    for name in collections:
        operations += [f"GET /v2.0/{name}", f"GET /v2.0/{name}/{{id}}", f"PUT /v2.0/{name}/{{id}}"]
    read = sql("SELECT tags", ["qos.py:3 in no_such_function@2"], where="project_id = ?")
    for operation in [*operations, "DELETE /v2.0/ports/{id}"]:
        trace = request(*[read] * 9, name=operation, query_keys="fields,id,name,project_id")
        [finding] = neutron_perf.explain(trace)
        finding.kind = "over-fetch"
        code = starter_test.starter_test(finding, trace.spans).code
        print(operation)
        run_test(code, neutron_lab)
