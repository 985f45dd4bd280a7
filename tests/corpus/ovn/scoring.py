"""Grades a bug as the first corpus does, with the costs that OVN adds."""

from typing import NamedTuple

from neutron_perf import explain, read_traces
from neutron_perf.traces import tags as tag
from neutron_perf.traces.tags import Layer
from tests.corpus.ovn.bugs import QUEUE, SMALL_HELPER, START_UP
from tests.corpus.ovn.recording import PLANTED, READS_FILE, STOCK, folder_of
from tests.corpus.planting import stock_source
from tests.corpus.scoring import costs_of, findings_by_counts, grade, kinds_at_place, line_to_change

# OVN's events also read columns, whenever they come.
LEAST_RATIOS = {"statements": 1, "transactions": 1, "commands": 1, "messages": 1}
LEAST_RATIOS["column reads"] = 1.5
CPU_ALONE = {"ms of CPU": 1.2}  # A bulk INSERT counts as one statement for each of its rows.


class Score(NamedTuple):
    dearer: dict[str, tuple[int, int]]  # without the bug and with it, for each that rose
    grade: str
    findings: list[str]
    in_control: set[str]  # the kinds of finding that stock Neutron has at the place


def _read(folder):
    traces = read_traces(folder.glob("*.json"))
    spans = [span for trace in traces for span in trace.spans]
    transactions = [span for span in spans if tag.OVSDB_COMMANDS in span.tags]
    reads = folder / READS_FILE
    return traces, costs_of(traces) | {
        "transactions": sum(span.calls for span in transactions),
        "commands": sum(span.calls * _commands(span) for span in transactions),
        "messages": sum(span.calls for span in spans if span.layer == Layer.RPC_CLIENT),
        "column reads": int(reads.read_text()) if reads.exists() else 0,
        "ms of CPU": sum(_cpu_us(trace.roots[0]) for trace in traces) // 1000,
    }


def _cpu_us(root):
    """A full garbage collection may fall into either call."""
    return root.costs.cpu_us - root.count(tag.GC_CPU_US)


def _commands(span):
    kinds = filter(None, span.tags[tag.OVSDB_COMMANDS].split(","))
    return sum(int(kind.rpartition("=")[2]) for kind in kinds)


def score(bug, parent):
    planted, with_bug = _read(folder_of(bug, parent, PLANTED))
    stock, without = _read(folder_of(bug, parent, STOCK))
    find = explain if bug is QUEUE else findings_by_counts  # That bug is a wait, and no more.
    findings, stock_findings = find(planted), find(stock)
    return Score(
        {
            name: (without[name], with_bug[name])
            for name, ratio in (
                CPU_ALONE if bug in (SMALL_HELPER, START_UP) else LEAST_RATIOS
            ).items()
            if with_bug[name] > ratio * without[name]
        },
        grade(bug, findings, stock_findings),
        [f"{each.kind} at {line_to_change(each)}" for each in findings],
        kinds_at_place(bug, stock_findings, stock_source(bug)),
    )
