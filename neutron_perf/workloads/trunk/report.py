"""The trunk study's effects: in full for the page, and as one screen for the terminal."""

from collections.abc import Sequence

from neutron_perf.explaining.finding import Finding
from neutron_perf.render.sections import Block, Card, Section, Text, TraceLink
from neutron_perf.results.model import Result
from neutron_perf.results.report.growth import growth_section
from neutron_perf.results.report.tables import failure_of
from neutron_perf.traces.model import Trace
from neutron_perf.workloads.driver.report import Report
from neutron_perf.workloads.trunk.effects import Effect, Effects

TITLE = "The cost of trunks in Neutron"
KEY = "N is the number of subports. Objects are ORM objects. -v prints the tables."


def report(
    result: Result, traces: Sequence[Trace] = (), findings: Sequence[Finding] = ()
) -> Report:
    study = Effects(result, traces, findings)
    # A cloud without the plugin gives times, but none of the counts that the effects rest on.
    counted = any(sample.objects is not None for sample in result.samples)
    effects = (
        [e for e in (study.adding(), study.cascade(), study.listing()) if e] if counted else []
    )
    if not effects:
        return Report(title=TITLE, sections=[growth_section(result)], lists_traces=True)

    screen: list[Block] = [
        Card(f"{number}. {effect.title}", [Text(effect.growth), *_line(effect)])
        for number, effect in enumerate(effects, 1)
    ]
    screen.append(Text(""))
    if sizing := study.sizing():
        effects.append(sizing)
        screen.append(Text(sizing.growth))
    screen += [
        Text(f"{sample.operation}: {failure_of(sample)}", "bad")
        for sample in result.samples
        if sample.outcome != "ok"
    ]
    section = Section("effects", "What the study shows", [_card(effect) for effect in effects])
    return Report(
        title=TITLE,
        sections=[section, growth_section(result)],
        screen=[*screen, Text(KEY, "muted")],
        lists_traces=True,
    )


def _card(effect: Effect) -> Card:
    blocks: list[Block] = [Text(" ".join(effect.sentences)), *effect.charts, *_line(effect)]
    if effect.trace_id:
        blocks.append(TraceLink(effect.trace_id, effect.span_id, effect.line))
    return Card(effect.title, blocks)


def _line(effect: Effect) -> list[Text]:
    return [Text(str(effect.line), "place")] if effect.line else []
