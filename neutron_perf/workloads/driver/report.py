"""A workload's own part of report.html and of the terminal's text."""

from collections.abc import Sequence
from dataclasses import dataclass

from neutron_perf.render.sections import Block, Section, Text
from neutron_perf.results.model import Result
from neutron_perf.results.report.growth import growth_section


@dataclass(frozen=True, kw_only=True)
class Report:
    title: str
    sections: Sequence[Section]
    screen: Sequence[Block] = ()  # if given, the terminal shows it in the sections' place
    findings: int = 0  # how many of them the terminal shows
    lists_traces: bool = False  # with --jaeger, the terminal has a link to each
    verdict: Sequence[Text] = ()  # the page's first words, and the terminal's last
    passed: bool = True


def growth_report(result: Result) -> Report:
    """For a workload that has no report.py."""
    return Report(title="How Neutron's costs grow", sections=[growth_section(result)], findings=5)
