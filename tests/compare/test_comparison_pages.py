"""The pages of compare and trend in a real Chromium."""

import shutil
from pathlib import Path

from playwright.sync_api import expect

from neutron_perf.cli.main import main
from neutron_perf.results.model import Result, Sample
from neutron_perf.results.result_file import write_result

RECORDINGS = Path(__file__).parents[2] / "traces"
LOOKS = """node => [node.querySelector('.line'), node.querySelector('.dot')].map(each => each && [
    getComputedStyle(each).stroke,
    each.matches('.dot') ? each.getAttribute('d') : getComputedStyle(each).strokeDasharray,
])"""


def test_a_comparison_leads_from_its_verdict_to_the_line_and_its_sql(visit, tmp_path, capsys):
    after = shutil.copytree(RECORDINGS / "stock", tmp_path / "after")
    (after / "cut.json").write_text('{"data": [')
    file = tmp_path / "compare.html"
    assert main(["compare", str(RECORDINGS / "patched"), str(after), "--html", str(file)]) == 1
    assert "cut.json" in capsys.readouterr().out.replace("\n", "")  # a long path is folded

    page = visit(file)
    page.set_viewport_size({"width": 400, "height": 800})
    expect(page.locator("h1")).to_contain_text("Regression: 3 worse")
    expect(page.locator("header .warn", has_text="cut.json")).to_be_visible()
    card = page.locator(".card", has_text="GET /v2.0/ports?device_id")
    expect(card.locator(".place").first).to_contain_text("in _extend_port_trunk_details_bulk")
    card.get_by_text("SQL", exact=True).first.click()
    expect(card.locator("pre").first).to_contain_text("FROM ports")
    assert page.evaluate("document.documentElement.scrollWidth") == 400


def test_every_changed_statement_can_be_opened(visit, tmp_path):
    file = tmp_path / "compare.html"
    main(["compare", str(RECORDINGS / "stock"), str(RECORDINGS / "patched"), "--html", str(file)])
    page = visit(file)
    card = page.locator("section > .card", has_text="rpc update_subport_bindings")
    card.evaluate("node => { node.open = true; }")
    more = card.locator(".card")
    number = int(more.locator("b").inner_text().split()[1])
    more.locator("summary").first.press("Enter")
    expect(more.get_by_text("SQL", exact=True).locator("visible=true")).to_have_count(number)


def test_a_trend_leads_to_the_build_and_its_legend_to_the_lines(visit, tmp_path):
    for build, statements in enumerate((10, 10, 30)):
        counts = {"statements": statements, "rows": 50, "objects": 50}
        samples = [
            Sample(operation="list", size=n, seconds=n / 100, status=200, **counts)
            for n in (1, 2, 4)
        ]
        (folder := tmp_path / f"build-{build + 1}").mkdir()
        write_result(Result(workload="w", started=f"2026-01-0{build + 1}", samples=samples), folder)
    main(["trend", str(tmp_path), "--html", str(tmp_path / "trend.html")])

    page = visit(tmp_path / "trend.html")
    expect(page.locator("#builds tr", has_text="build-3")).to_contain_text("Regression")
    expect(page.locator(".card")).to_contain_text("build-3: Statements went from 10 to 30")
    for title, first in (("Median", "N = 1: 10 ms"), ("Counts at N = 4", "statements: 10")):
        chart = page.locator("figure", has_text=title)
        assert chart.locator(".series title").first.text_content() == f"{first} (build: 1)"
        looks = []
        for entry in chart.locator(".legend span").all():
            line, dot = entry.evaluate(LOOKS)
            series = f".series.{entry.get_attribute('class')}"
            lines, dots = (chart.locator(f"{series}:has({part})") for part in (".line", ".dot"))
            expect(dots).to_contain_text(f"{entry.inner_text()}:")
            assert (lines.evaluate(LOOKS)[0], dots.evaluate(LOOKS)[1]) == (line, dot)
            looks.append((*line, dot[1]))
        # Colour, dashes and marker each tell the three apart.
        assert [len(set(aspect)) for aspect in zip(*looks, strict=True)] == [3, 3, 3]
    top = chart.locator(".series.c2 title").first
    assert top.text_content() == "rows: 50 (build: 1)\nobjects: 50 (build: 1)"
