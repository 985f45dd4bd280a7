"""The statements for which the database examines far more than they return."""

from typing import NamedTuple

from neutron_perf.explaining.facts import query_plan
from neutron_perf.explaining.facts.core import Facts, fact
from neutron_perf.explaining.facts.declarations import Verdict, of_table, of_unindexed
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.query_plan import Reason, Step
from neutron_perf.traces import tags as tag
from neutron_perf.traces.examined import Filter, is_wasteful, parse_filters, unit_of
from neutron_perf.traces.frames import Frame
from neutron_perf.traces.model import Span

_NO_REASON = "Give it a filter that an index serves, or narrow the one that it has."


class Scan(NamedTuple):
    runs: int  # that were measured; the counts are for one of them
    examined: int
    unit: str
    rows: int
    steps: list[Step]  # the one that reads most first
    table: str  # that it reads
    is_whole: bool
    condition: str  # the SQL that is at fault, if that is known
    reasons: tuple[Reason, ...]  # the surest first
    unindexed: tuple[str, ...]  # the columns that want an index
    built_at: tuple[Frame, ...]  # the stack of the guilty filter
    where: Frame
    verdict: Verdict | None

    @property
    def cure(self) -> str:
        return self.reasons[0].cure if self.reasons else _NO_REASON


@fact
def scans_of(facts: Facts) -> dict[Node, Scan]:
    # Only a wasteful or slow statement has a plan, and in a sampled request only those a count.
    planned = [node for node in facts.statements for span in node.spans if tag.DB_PLAN in span.tags]
    return {node: scan for node in dict.fromkeys(planned) if (scan := _scan(facts, node))}


def _scan(facts: Facts, node: Node) -> Scan | None:
    measured = [span for span in node.spans if span.examined and tag.DB_PLAN in span.tags]
    if not measured:
        return None
    span, unit = max(measured, key=lambda s: (s.examined or 0) / s.calls), unit_of(measured)
    runs = span.calls + span.count(tag.FOLDED_CALLS)
    examined = ((span.examined or 0) + span.count(tag.FOLDED_EXAMINED)) // runs
    rows = (span.count(tag.ROWS) + span.count(tag.FOLDED_ROWS) + span.count(tag.CHANGED)) // runs
    # The server asks for a plan by the same thresholds.
    if not is_wasteful(examined, rows, unit, span.count(tag.VALUES)):
        return None

    steps, table, is_whole, condition, reasons = read_plan(node, span)
    unindexed = next((each.columns for each in reasons if each.name == "no-index"), ())
    where = facts.place(node)
    if built := _builder(span.text(tag.FILTERS), table, next(iter(reasons), None)):
        # A library passes on its caller's filters, but an OR is the work of whoever wrote it.
        where = built.stack[0] if built.is_or else facts.helpers.issuer(built.stack)
    built_at = built.stack if built else ()
    verdict = of_unindexed(node, unindexed[0]) if unindexed else of_table(node, table, built_at)
    reading = steps, table, is_whole, condition, reasons, unindexed
    return Scan(runs, examined, unit, rows, *reading, built_at, where, verdict)


def read_plan(node: Node, span: Span) -> tuple[list[Step], str, bool, str, tuple[Reason, ...]]:
    """The fields of Scan from `steps` to `reasons`. They need no count."""
    plan = span.text(tag.DB_PLAN)
    steps = query_plan.steps_of(plan)
    if not (guilty := query_plan.guiltiest(steps)):
        return steps, span.text(tag.DB_TABLE), False, "", ()
    from neutron_perf.explaining.facts.scan_reasons import diagnose  # sqlglot is slow to import

    steps.sort(key=lambda step: step is not guilty)
    on_sqlite = tag.SQLITE_STEPS in span.tags or span.text(tag.DB_SYSTEM) == "sqlite"
    table, condition, reasons = diagnose(
        node.statement or "",
        "sqlite" if on_sqlite else "mysql",
        tuple(steps),
        query_plan.sorts(plan),
    )
    return steps, table, guilty.is_scan, condition, reasons


def _builder(filters: str, table: str, reason: Reason | None) -> Filter | None:
    """The filter that has most to do with the reason, or else with the table."""
    wanted = set(reason.columns if reason else ())
    is_or = reason is not None and reason.name == "or-across-tables"
    best, built = (0, False, False), None
    for each in parse_filters(filters):
        on_table = any(column.startswith(f"{table}.") for column in each.columns)
        fit = len(wanted & set(each.columns)), on_table, on_table and each.is_or == is_or
        if each.stack and fit > best:
            best, built = fit, each
    return built
