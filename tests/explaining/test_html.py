"""The report in a real Chromium, made from the recordings in traces/."""

import dataclasses
from pathlib import Path

import pytest
from playwright.sync_api import expect

from neutron_perf.cli.main import main
from neutron_perf.explaining.explanation import explain
from neutron_perf.explaining.finding import Declaration, Growth
from neutron_perf.explaining.report.findings import by_cause
from neutron_perf.explaining.report.html import write_report
from neutron_perf.render.sections import Section, TraceLink
from neutron_perf.results.model import Result, Sample, Settings
from neutron_perf.results.report.tables import header_of
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame
from neutron_perf.traces.model import Trace
from neutron_perf.traces.trace_reader import read_traces
from neutron_perf.workloads import trunk as op
from neutron_perf.workloads.trunk.conclusions import conclude
from neutron_perf.workloads.trunk.report import report

RECORDINGS = Path(__file__).parents[2] / "traces" / "stock"
TIMES = "\N{MULTIPLICATION SIGN}"
COLOUR = "node => getComputedStyle(node).getPropertyValue('--c')"
MARKUP = '</title></pre></svg>"><img id=planted src=x onerror=alert(1)>'


@pytest.fixture
def show(visit, tmp_path):
    def show(traces=(), title="A report", result=None, explanation=None, **more):
        if result:
            more |= {"header": header_of(result), "sections": report(result).sections}
        file = tmp_path / "report.html"
        explanation = explanation or explain(traces)
        write_report(file, title=title, explanation=explanation, traces=traces, **more)
        return visit(file)

    return show


@pytest.fixture
def traces():
    return read_traces([RECORDINGS])


def study(largest):
    """Made-up samples in the shape of a trunk run."""
    sizes = [2**power for power in range(largest.bit_length())]
    every = dict.fromkeys((op.ADD_ONE, op.ADD_ONE_SETTLED), range(1, largest + 1))
    every |= dict.fromkeys((op.BOOT_BIND, op.BOOT_SETTLED, op.CREATE, op.BOOT), sizes)
    every |= dict.fromkeys((op.LIST_PARENT, op.LIST_UNRELATED, op.LIST_UNKNOWN, op.LIST_ALL), sizes)
    samples = [
        Sample(operation=name, size=n, seconds=0.1 * n, statements=98, rows=n, objects=9 * n + 36)
        for name, measured in every.items()
        for n in measured
    ]
    settings = Settings(agent="simulated", rpc_timeout_s=60)
    return conclude(
        Result(workload="trunk", settings=settings, parameters={"sizes": sizes}, samples=samples)
    )


def test_sections_come_in_order_with_findings_first(show, traces):
    flames = {"add": '<svg xmlns="http://www.w3.org/2000/svg"><text y="20">frame</text></svg>'}
    page = show(traces, result=study(16), flames=flames)
    assert page.locator("h2").all_inner_texts() == [
        *("What the study shows", "Findings", "Slow requests", "Growth", "Where the time went"),
        *("Waterfalls", "Statements", "Flamegraphs"),
    ]
    expect(page.locator("header")).to_contain_text("simulated agent")
    expect(page.frame_locator("iframe").locator("text")).to_have_text("frame")


def test_each_finding_leads_to_its_marked_call_and_back(show, traces):
    explanation = explain(traces)
    findings = [cause[0] for cause in by_cause(explanation.findings)]
    assert any("repeats" in finding.evidence for finding in findings)
    page = show(traces, explanation=explanation)
    for number, finding in enumerate(findings, 1):
        card = page.locator(f"#finding-{number}")
        if card.get_attribute("open") is None:
            card.locator("summary").first.click()
        card.get_by_role("link", name="waterfall").click()

        row = page.locator(".marked:has(:target)")
        expect(row).to_be_in_viewport(ratio=0.99)
        repeats = finding.evidence.get("repeats")
        count = f"{repeats:,} {TIMES} " if repeats else ""
        expect(row.locator("> span").first).to_contain_text(count + finding.subject)
        expect(row).to_contain_text(card.locator(".place").first.inner_text())
        row.get_by_role("link", name=f"Back to finding {number}", exact=True).press("Enter")
        expect(card.get_by_text(finding.summary)).to_be_in_viewport()


def test_a_waterfall_has_an_axis_and_a_key_and_owns_up_to_folded_calls(show, traces):
    page = show(traces, jaeger_url="http://user:secret@127.0.0.1:16686/")
    link = page.locator("#operations tr", has_text=op.BIND_HANDLER).get_by_text("waterfall")
    link.click()
    waterfall = page.locator(":target")
    trace_id = waterfall.get_attribute("id").removeprefix("trace-")
    jaeger = waterfall.get_by_text("Open in Jaeger")
    expect(jaeger).to_have_attribute("href", f"http://127.0.0.1:16686/trace/{trace_id}")

    [trace] = (trace for trace in traces if trace.trace_id == trace_id)
    handler = waterfall.locator("summary", has_text=op.BIND_HANDLER).first
    bar = handler.locator("i").bounding_box()
    tick = waterfall.locator(".axis small").nth(1)
    box, (figure, unit) = tick.bounding_box(), tick.inner_text().split()
    share = (box["x"] + box["width"] / 2 - bar["x"]) / bar["width"]
    [length_us] = (span.duration_us for span in trace.spans if span.name == op.BIND_HANDLER)
    assert share * length_us == pytest.approx(int(figure) * {"s": 1e6, "ms": 1e3}[unit], rel=0.03)

    key = waterfall.locator(".legend span", has_text="plugin method")
    row = waterfall.locator("summary", has_text=f"16 {TIMES} Ml2Plugin.update_port").first
    assert key.evaluate(COLOUR) == row.locator("i").evaluate(COLOUR)
    inner = waterfall.get_by_text("in 1 of 16 calls").first
    expect(inner).to_be_visible()
    handler.locator("span").first.click()
    expect(inner).to_be_hidden()

    page.get_by_text("Back to Where the time went").click()
    expect(link).to_be_in_viewport()


def test_a_declaration_is_the_line_to_change_whatever_the_kind(show, traces):
    explanation = explain(traces)
    first = dataclasses.replace(explanation.findings[0], kind="new", title="A new kind")
    declared = Frame("neutron/db/models/tag.py", 30, "Tag")
    declaration = Declaration(declared, "relationship", "Port.tags", "lazy='joined'")
    explanation.findings = [dataclasses.replace(first, declaration=declaration)]
    card = show(traces, explanation=explanation).locator(".finding")
    expect(card.locator("summary").first).to_contain_text("neutron/db/models/tag.py:30")
    expect(card).to_contain_text("Line to change: neutron/db/models/tag.py:30")
    expect(card).to_contain_text("relationship Port.tags, lazy='joined'")
    expect(card).to_contain_text(f"Runs at: {first.where}")
    expect(card).not_to_contain_text("Also: neutron/db/models/tag.py")


def test_explains_warnings_are_on_its_page(visit, tmp_path, capsys):
    for number in range(7):
        (tmp_path / f"cut-{number}.json").write_text('{"data": [')
    file = tmp_path / "report.html"
    main(["explain", str(RECORDINGS / "list-parent-2.json"), str(tmp_path), "--html", str(file)])
    *warnings, _ = capsys.readouterr().err.replace("neutron-perf: ", "").splitlines()
    assert len(warnings) == 7
    page = visit(file)
    page.get_by_text("2 more warnings").click()
    for warning in warnings:
        expect(page.locator("header").get_by_text(warning)).to_be_visible()


def test_a_page_without_findings_says_that_they_were_accepted(visit, tmp_path):
    file, accepted = tmp_path / "report.html", tmp_path / "accepted.yaml"
    flags = ["--accept", "all", "--accepted", str(accepted), "--html", str(file)]
    main(["explain", str(RECORDINGS / "list-parent-16.json"), *flags])
    expect(visit(file).locator("header")).to_contain_text(f"left out as accepted in {accepted}")


def test_a_chart_has_a_dot_that_names_its_series_for_each_size(show):
    chart = show(result=study(16)).locator("figure", has_text="Work in one add")
    values = chart.locator(".series.c0 title").all_text_contents()
    assert values == [f"objects: {9 * n + 36} (subports: {n})" for n in range(1, 17)]
    heights = [dot.bounding_box()["y"] for dot in chart.locator(".series.c0 .dot").all()]
    assert heights == sorted(set(heights), reverse=True)


def test_a_charts_values_are_there_for_a_keyboard_and_on_paper(show):
    page = show(result=study(16))
    chart = page.locator("figure", has_text="Work in one add")
    last = chart.locator("tr").last
    expect(last).to_be_hidden()
    chart.get_by_text("Values").press("Enter")
    assert last.locator("td").all_inner_texts() == ["16", "180", "98"]

    folded = page.locator("#growth .values table").last
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(folded).to_be_visible()
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    expect(folded).to_be_hidden()
    expect(last).to_be_visible()


def test_only_the_call_that_a_link_led_to_says_so(show, traces):
    [trace] = (trace for trace in traces if any(s.name == op.BIND_HANDLER for s in trace.spans))
    calls = [s.span_id for s in trace.spans if s.layer == tag.Layer.CALLBACK]
    links = [TraceLink(trace.trace_id, span_id) for span_id in (calls[0], calls[-1])]
    page = show(traces, sections=[Section("own", "Own", links)])
    for link in page.locator("#own a").all():
        link.click()
        said = page.get_by_text("The link led to this call.").locator("visible=true")
        expect(said).to_have_count(1)
        expect(said).to_be_in_viewport()
        assert f"#{said.evaluate('node => node.parentNode.id')}" == link.get_attribute("href")


def test_a_count_that_a_probe_missed_is_not_drawn_as_0(show):
    [trace] = read_traces([RECORDINGS / "list-parent-2.json"])
    trace.roots[0].tags[tag.PROBES_OFF] = "sql,orm"
    page = show([trace])
    expect(page.locator(".trace > summary")).to_contain_text("statements not counted")
    expect(page.locator("#findings .warn")).to_contain_text("Not all was seen")
    assert page.locator("#operations td").all_text_contents()[6:8] == ["-", "-"]
    assert page.locator(".waterfall summary").first.locator("> span").all_text_contents()[2:4] == [
        "-",
        "-",
    ]


def test_a_growths_sentence_agrees_with_its_points(show, traces):
    explanation = explain(traces)
    explanation.findings[0].growth = Growth("rows", "SELECT ports", ((1, 10), (2, 20), (11, 410)))
    card = show(traces, explanation=explanation).locator("#finding-1")
    expect(card).to_contain_text("10 rows at size 1 and 410 at size 11 (40 more per item")


def test_markup_stays_text(show, traces):
    for trace in traces:
        for span in trace.spans:
            span.name += MARKUP
            for key in {tag.DB_STATEMENT, tag.STACK} & set(span.tags):
                span.tags[key] = span.tags[key].replace(" in ", f" in {MARKUP}") + MARKUP
    result = study(4)
    result.stopped = MARKUP
    result.samples += [dataclasses.replace(s, operation=MARKUP) for s in result.samples]
    page = show(traces, title=MARKUP, result=result, flames={MARKUP: "<svg/>"})
    assert page.locator("#planted").count() == 0
    assert page.title() == MARKUP
    for section in ("#findings", "#growth", "#operations", "#waterfalls", "#statements"):
        assert MARKUP in page.locator(section).text_content()


def test_only_http_addresses_become_links(show, traces):
    assert show(traces, jaeger_url="javascript:alert(1)").get_by_text("Jaeger").count() == 0


def test_no_traces_and_one_size(show):
    page = show(result=study(1))
    expect(page.locator("#findings")).to_contain_text("There are no traces to explain.")
    expect(page.locator("#effects")).not_to_contain_text("quadratic")
    expect(page.locator("#growth .pill").first).to_have_text("time: one size")


def test_a_full_study_stays_small_and_fits_a_phone(show, traces, tmp_path):
    many = [Trace(f"{n:032x}", traces[n % len(traces)].spans) for n in range(120)]
    page = show(many, result=study(1024))
    assert (tmp_path / "report.html").stat().st_size < 3_000_000
    expect(page.locator("#waterfalls")).to_contain_text("100 of 120 traces")
    page.set_viewport_size({"width": 400, "height": 800})
    page.locator(".finding").get_by_text("waterfall").first.click()
    expect(page.locator(".marked:has(:target)")).to_be_in_viewport(ratio=0.99)
    assert page.evaluate("document.documentElement.scrollWidth") == 400
