"""The database examines far more than a statement returns."""

from collections.abc import Iterator

from neutron_perf.basics.words import counted
from neutron_perf.explaining.claims import Claim, Kind, Level
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.scans import Scan, scans_of
from neutron_perf.traces import tags as tag
from neutron_perf.traces.examined import UNITS

KIND = Kind("scan", "Examines more than it returns", Level.VOLUME)


def find(facts: Facts) -> Iterator[Claim]:
    return (_claim(facts, node, scan) for node, scan in scans_of(facts).items())


def _claim(facts: Facts, node: Node, scan: Scan) -> Claim:
    reasons, runs_at = scan.reasons, facts.place(node)
    evidence = {
        "table": scan.table,
        "examined": scan.examined,
        "unit": UNITS[scan.unit].noun,
        "rows": scan.rows,
        "calls": node.runs,
        "reason": reasons[0].name if reasons else "",
    }
    if scan.condition:
        evidence["condition"] = scan.condition
    if scan.unindexed:
        evidence["index_table"] = scan.unindexed[0].partition(".")[0]
        evidence["index_columns"] = ",".join(name.partition(".")[2] for name in scan.unindexed)
    work = f"examines {counted(scan.examined, 'row')}"
    if scan.unit == tag.SQLITE_STEPS:
        work = f"takes {scan.examined:,} steps of SQLite's virtual machine"
    return KIND.claim(
        facts,
        node,
        time_us=node.time_us,
        where=scan.where,
        verdict=scan.verdict,
        also=() if scan.where == runs_at else (runs_at,),
        stack=scan.built_at,
        summary=f"{node.name} {work} to {'return' if node.is_read else 'change'} "
        + counted(scan.rows, "row")
        + _of_which_runs(scan.runs, node.runs)
        + f". The plan {'scans' if scan.is_whole else 'reads'} {scan.table}"
        + (f": {'; '.join(reason.words for reason in reasons)}" if reasons else ""),
        suggestion=scan.cure,
        plan="\n".join(step.text for step in scan.steps),
        evidence=evidence,
    )


def _of_which_runs(measured: int, runs: int) -> str:
    if measured == runs:
        return f", on average over {runs:,} runs" if runs > 1 else ""
    some = f"on average over {measured:,}" if measured > 1 else "in the worst"
    return f", {some} of {runs:,} runs"
