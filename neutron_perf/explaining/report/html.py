"""report.html: one offline page for run, audit and explain."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from markupsafe import Markup

from neutron_perf.basics.errors import printable
from neutron_perf.basics.files import write_whole
from neutron_perf.basics.groups import group_by
from neutron_perf.basics.words import counted, duration
from neutron_perf.explaining.explanation import Explanation
from neutron_perf.explaining.finding import Finding
from neutron_perf.explaining.report.findings import by_cause, other_operations, share_of, symptoms
from neutron_perf.explaining.report.profile import (
    remote_work_blocks,
    sampling_note,
    slow_request_sections,
)
from neutron_perf.explaining.report.waterfall import count_note, fold_note, waterfall
from neutron_perf.render.page import framed_cards, page_of, render
from neutron_perf.render.sections import (
    Block,
    Card,
    Chart,
    Ready,
    Section,
    Series,
    Text,
    TraceLink,
)
from neutron_perf.render.ticks import time_ticks
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Trace

# These keep the page quick to open, however large the run. It says what it leaves out.
MAX_FINDINGS = 100
MAX_WATERFALLS = 100
MAX_STATEMENTS = 60
OPEN_WARNINGS = 5
FLAME_NOTE = "A box's width is its share of the time that Python code ran. Waits are not drawn."
COLOURS = 8  # in the style sheet, for the largest kinds of time


class Drawing(NamedTuple):
    """A trace's waterfall. It is drawn at once, so that the page holds no spans."""

    trace_id: str
    title: str
    load: str  # its size or its concurrency
    summary: str
    rows: Markup
    marked: set[str]  # the ids of the spans that a link can lead to


def write_report(
    path: Path,
    *,
    title: str,
    explanation: Explanation,
    traces: Sequence[Trace] = (),
    header: Sequence[Block] = (),
    warnings: Sequence[str] = (),
    sections: Sequence[Section] = (),
    labels: Mapping[str, tuple[str, str]] | None = None,
    flames: Mapping[str, str] | None = None,
    jaeger_url: str | None = None,
) -> None:
    """`header` and `sections` are the caller's own. `labels` gives traces a title and a size.

    `flames` holds SVG documents by title. `jaeger_url` is the address of Jaeger's UI.
    """
    causes = by_cause(explanation.findings)
    listed, rest = causes[:MAX_FINDINGS], len(causes[MAX_FINDINGS:])
    findings = [cause[0] for cause in listed]
    cited = [TraceLink(finding.trace_id, finding.span_id, finding.where) for finding in findings]
    held = (each.evidence for each in findings if "holder_trace_id" in each.evidence)
    cited += [TraceLink(str(e["holder_trace_id"]), str(e["holder_span_id"])) for e in held]
    slow_sections = slow_request_sections(explanation, MAX_FINDINGS)
    cited += [link for section in (*sections, *slow_sections) for link in section.cited_traces()]
    cited += [TraceLink(row.slowest_trace_id) for row in explanation.operations]
    waterfalls = _waterfalls(traces, cited, findings, labels or {})
    groups = group_by(waterfalls, lambda drawing: drawing.title)
    shown = {drawing.trace_id: drawing.marked for drawing in waterfalls}
    jaeger = _public(jaeger_url)

    def jaeger_link(trace_id: str) -> str | None:
        return jaeger and f"{jaeger}/trace/{quote(trace_id, safe='')}"

    def links(link: TraceLink) -> Markup:
        found = []
        if link.span_id in shown.get(link.trace_id or "", ()):
            anchor = f"call-{link.trace_id}-{link.span_id}"
            found.append(Markup('<a href="#{}">waterfall</a>').format(anchor))
        elif link.trace_id in shown:
            found.append(Markup('<a href="#trace-{}">waterfall</a>').format(link.trace_id))
        if link.trace_id and (url := jaeger_link(link.trace_id)):
            url += f"?uiFind={quote(link.span_id, safe='')}" if link.span_id else ""
            found.append(Markup('<a href="{}">Jaeger</a>').format(url))
        return Markup(" ").join(found)

    def drawn(anchor: str, heading: str, **values: object) -> Section:
        values |= {"explanation": explanation, "trace_count": len(traces)}
        html = render(
            __package__, f"{anchor}.html", trace_links=lambda *ids: links(TraceLink(*ids)), **values
        )
        return Section(anchor, heading, [Ready(Markup(html))])

    whole = [section for section in sections if not section.detail]
    words = {"share_of": share_of, "symptoms": symptoms, "other_operations": other_operations}
    whole.append(
        drawn("findings", "Findings", causes=listed, left_out=rest, chart=_finding_chart, **words)
    )
    whole += slow_sections
    whole += [section for section in sections if section.detail]
    if explanation.operations:
        colours = dict(zip(explanation.breakdown, range(COLOURS), strict=False))
        whole.append(drawn("operations", "Where the time went", colours=colours))
    if set_off := remote_work_blocks(explanation.operations, MAX_FINDINGS):
        whole.append(Section("set-off", "What requests set off", set_off[1:]))
    if waterfalls:
        whole.append(
            drawn("waterfalls", "Waterfalls", groups=groups, shown=shown, link=jaeger_link)
        )
    if statements := explanation.statements[:MAX_STATEMENTS]:
        whole.append(drawn("statements", "Statements", statements=statements))
    if flames:
        whole.append(
            Section(
                "flamegraphs", "Flamegraphs", [Text(FLAME_NOTE, "muted"), *framed_cards(flames)]
            )
        )
    note = sampling_note(explanation.sampling)
    header = [*header, *filter(None, [note]), *_warnings([*warnings, *explanation.warnings])]
    page = page_of(title, whole, header, links, style=render(__package__, "report.css"))
    write_whole(path, page.encode(errors="replace"))


def _warnings(warnings: Sequence[str]) -> Sequence[Block]:
    """A long list is folded, so that the findings stay in sight."""
    texts = [Text(f"Warning: {printable(each)}", "warn") for each in dict.fromkeys(warnings)]
    shown, rest = texts[:OPEN_WARNINGS], texts[OPEN_WARNINGS:]
    return [*shown, Card(counted(len(rest), "more warning"), rest, folded=True)] if rest else shown


def _waterfalls(
    traces: Sequence[Trace],
    cited: Sequence[TraceLink],
    findings: Sequence[Finding],
    labels: Mapping[str, tuple[str, str]],
) -> list[Drawing]:
    """The traces that the page cites, then the largest of the others, in the order recorded."""
    rank = {link.trace_id: -index for index, link in reversed(list(enumerate(cited)))}
    interest = [(rank.get(trace.trace_id, -len(cited)), len(trace.spans)) for trace in traces]
    links = group_by(cited, lambda link: link.trace_id)
    numbered = group_by(enumerate(findings, 1), lambda pair: pair[1].trace_id)
    drawings = []
    for index in sorted(sorted(range(len(traces)), key=interest.__getitem__)[-MAX_WATERFALLS:]):
        trace = traces[index]
        if not trace.roots:
            continue
        calls = (link for link in reversed(links.get(trace.trace_id, [])) if link.span_id)
        drawn = waterfall(trace, {link.span_id: link.line for link in calls})
        rows = render(
            __package__,
            "waterfall.html",
            drawn=drawn,
            trace_id=trace.trace_id,
            findings=group_by(numbered.get(trace.trace_id, ()), lambda pair: pair[1].span_id),
            ticks=time_ticks(drawn.whole.duration_us),
            fold_note=fold_note,
            count_note=count_note,
            has_objects=_has("objects", trace),
            has_statements=_has("statements", trace),
        )
        first = next(iter(drawn.whole.children.values()), trace.roots[0])
        name, load = labels.get(trace.trace_id, (first.name, ""))
        statements = counted(trace.costs.statements, "statement")
        statements = statements if _has("statements", trace) else "statements not counted"
        summary = f"{duration(drawn.whole.duration_us)}, {statements}"
        marked = {
            mark.span_id for marks in drawn.marks.values() for mark in marks if not mark.follows
        }
        drawings.append(Drawing(trace.trace_id, name, load, summary, Markup(rows), marked))
    return drawings


def _has(count: str, trace: Trace) -> bool:
    """Other tracers count no objects, and a probe that was off counts nothing."""
    is_foreign = count == "objects" and all(tag.SOURCE in s.process.tags for s in trace.spans)
    return not is_foreign and count not in trace.unknown_counts


def _finding_chart(finding: Finding) -> Chart | None:
    growth = finding.growth
    if growth is None:
        return None
    sizes = f"results of {growth.size_of}" if growth.size_of else "size"
    series = Series(growth.measure, growth.points)
    return Chart(f"{growth.measure.capitalize()} at this line", [series], x_title=sizes)


def _public(url: str | None) -> str | None:
    """Reports get passed around, so the address loses any password. Only HTTP is linked."""
    parts = urlsplit(url or "")
    if parts.scheme not in ("http", "https"):
        return None
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
