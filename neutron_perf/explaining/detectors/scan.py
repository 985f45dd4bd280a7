"""The database examines far more than a statement returns."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from neutron_perf.basics.words import counted
from neutron_perf.explaining.declarations import declare, of_table, of_unindexed
from neutron_perf.explaining.facts import query_plan
from neutron_perf.explaining.facts.case import Case, Claim, Kind, Level
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.query_plan import Step
from neutron_perf.traces import tags as tag
from neutron_perf.traces.examined import UNITS, Filter, is_wasteful, parse_filters, unit_of

if TYPE_CHECKING:
    from sqlglot import exp

# The thresholds are in traces/examined.py, since the server asks for a plan by the same ones.
KIND = Kind("scan", "Examines more than it returns", Level.VOLUME)
NO_REASON = "Give it a filter that an index serves, or narrow the one that it has."


class Reason(NamedTuple):
    name: str
    words: str
    cure: str
    columns: tuple[str, ...]  # as "ports.mac_address"


def find(case: Case) -> Iterator[Claim]:
    # Only a wasteful or slow statement has a plan, and in a sampled request only those a count.
    planned = [node for node in case.statements for span in node.spans if tag.DB_PLAN in span.tags]
    for node in dict.fromkeys(planned):
        if claim := _claim(case, node):
            yield claim


def _claim(case: Case, node: Node) -> Claim | None:
    measured = [span for span in node.spans if span.examined and tag.DB_PLAN in span.tags]
    if not measured:
        return None
    span, unit = max(measured, key=lambda s: (s.examined or 0) / s.calls), unit_of(measured)
    runs = span.calls + span.count(tag.FOLDED_CALLS)
    examined = ((span.examined or 0) + span.count(tag.FOLDED_EXAMINED)) // runs
    rows = (span.count(tag.ROWS) + span.count(tag.FOLDED_ROWS) + span.count(tag.CHANGED)) // runs
    if not is_wasteful(examined, rows, unit, span.count(tag.VALUES)):
        return None

    plan = str(span.tags[tag.DB_PLAN])
    steps = query_plan.steps_of(plan)
    guilty = query_plan.guiltiest(steps)
    table = str(span.tags.get(tag.DB_TABLE, ""))
    reasons: tuple[Reason, ...] = ()
    if guilty:
        steps.remove(guilty)
        steps.insert(0, guilty)
        dialect = "sqlite" if unit == tag.SQLITE_STEPS else "mysql"
        table, reasons = _read(
            node.statement or "", dialect, guilty.alias, tuple(steps), query_plan.sorts(plan)
        )
    evidence: dict[str, int | float | str] = {
        "table": table,
        "examined": examined,
        "unit": UNITS[unit].noun,
        "rows": rows,
        "calls": node.runs,
        "reason": reasons[0].name if reasons else "",
    }
    if cure := next((reason for reason in reasons if reason.name == "no-index"), None):
        evidence["index_table"] = cure.columns[0].partition(".")[0]
        evidence["index_columns"] = ",".join(name.partition(".")[2] for name in cure.columns)

    runs_at = case.place(node)
    built = _builder(str(span.tags.get(tag.FILTERS, "")), table, reasons[0] if reasons else None)
    where = runs_at
    if built:
        # A library passes on its caller's filters, but an OR is the work of whoever wrote it.
        where = built.stack[0] if built.is_or else case.helpers.issuer(built.stack)
    work = f"examines {counted(examined, 'row')}"
    if unit == tag.SQLITE_STEPS:
        work = f"takes {examined:,} steps of SQLite's virtual machine"
    claim = case.claim(
        KIND,
        node,
        time_us=node.time_us,
        where=where,
        also=() if where == runs_at else (runs_at,),
        stack=built.stack if built else node.stack,
        summary=f"{node.name} {work} to {'return' if node.is_read else 'change'} "
        + counted(rows, "row")
        + _of_which_runs(runs, node.runs)
        + f". The plan {'scans' if guilty and guilty.is_scan else 'reads'} {table}"
        + (f": {'; '.join(reason.words for reason in reasons)}" if reasons else ""),
        suggestion=reasons[0].cure if reasons else NO_REASON,
        plan="\n".join(step.text for step in steps),
        evidence=evidence,
    )
    if cure:
        return declare(claim, of_unindexed(node, cure.columns[0]))
    return declare(claim, of_table(node, table, built.stack if built else ()))


def _of_which_runs(measured: int, runs: int) -> str:
    if measured == runs:
        return f", on average over {runs:,} runs" if runs > 1 else ""
    some = f"on average over {measured:,}" if measured > 1 else "in the worst"
    return f", {some} of {runs:,} runs"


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


@lru_cache(maxsize=256)
def _read(
    statement: str, dialect: str, alias: str, steps: tuple[Step, ...], sorts: bool
) -> tuple[str, tuple[Reason, ...]]:
    """The table behind the guilty step's alias, and what the SQL says of why it is read."""
    import sqlglot
    from sqlglot import exp

    logging.getLogger("sqlglot").setLevel(logging.ERROR)  # It warns of syntax that it passes over.
    try:
        tree = sqlglot.parse_one(statement.replace("IN (...)", "IN (?)"), dialect=dialect)
    except (sqlglot.errors.SqlglotError, RecursionError):  # A long text was cut short.
        return alias, ()
    tables = {table.alias_or_name: table.name for table in tree.find_all(exp.Table)}
    reasons: dict[str, Reason] = {}
    scanned = tuple(step for step in steps if step.is_scan)
    scopes = [_Scope(query, tables) for query in tree.find_all(exp.Select, exp.Update, exp.Delete)]
    for scope in scopes:
        if alias in scope.sources:
            for reason in scope.reasons(alias, scanned, sorts):
                reasons.setdefault(reason.name, reason)
    # With no index for a filter, MariaDB may as well scan the table at the other end of a join.
    for step in (step for step in steps if step.keys) if scanned and not reasons else ():
        for scope in (scope for scope in scopes if step.alias in scope.sources):
            for reason in scope.unindexed(step, sorts=False):
                reasons.setdefault(reason.name, reason)
    return tables.get(alias, alias), tuple(reasons.values())


class _Scope:
    """One SELECT, UPDATE or DELETE, without the queries inside it."""

    def __init__(self, query: exp.Expr, tables: dict[str, str]) -> None:
        from sqlglot import exp

        self._query, self._tables = query, tables
        self._joins = query.args.get("joins") or []
        first = query.args.get("from_") if isinstance(query, exp.Select) else query
        parts = [first.this, *(join.this for join in self._joins)] if first else []
        self.sources = [part.alias_or_name for part in parts if part]
        where = query.args.get("where")
        self._conditions = list(_terms(where.this)) if where else []

    def reasons(self, alias: str, scanned: tuple[Step, ...], sorts: bool) -> Iterator[Reason]:
        """The surest first."""
        yield from self._unjoined()
        for step in scanned:
            if step.alias in self.sources:
                yield from self.unindexed(step, sorts)
        yield from self._or_across_tables()
        if sorts and self._joins:
            yield from self._sort_over_join()

    def _unjoined(self) -> Iterator[Reason]:
        from sqlglot import exp

        links = [set(self.sources[: n + 2]) for n, j in enumerate(self._joins) if _has_keys(j)]
        for condition in (*self._conditions, *(join.args.get("on") for join in self._joins)):
            comparisons = condition.find_all(exp.Predicate) if condition else ()
            links += [set(map(self._source, each.find_all(exp.Column))) for each in comparisons]
        joined = set(self.sources[:1])
        for _ in self.sources:
            joined = joined.union(*(link for link in links if link & joined))
        # A table that is only named in brackets, or a column without a table, may hide the link.
        apart = [source for source in self.sources if source and source not in joined]
        if apart and all(self.sources) and not any("" in link for link in links):
            one, other = (self._tables.get(name, name) for name in (self.sources[0], apart[0]))
            yield Reason(
                "cross-join",
                f"{other} is joined to {one} without a condition",
                f"Join {other} on its key, so that each row meets only its own.",
                self._columns(*self._conditions, of=apart[0]),
            )

    def unindexed(self, step: Step, sorts: bool) -> Iterator[Reason]:
        """Comparisons of a scanned table's column with a value."""
        from sqlglot import exp

        equal: list[exp.Expr] = []
        for condition in self._conditions:
            columns = list(condition.find_all(exp.Column))
            names = self._columns(condition, of=step.alias)
            if len(columns) != 1 or not names:
                continue
            call = columns[0].parent
            if isinstance(call, exp.Func) and not isinstance(call, exp.Connector):
                yield Reason(
                    "function",
                    f"{call.sql_name()}() round {names[0]} keeps any index on it from being used",
                    "Compare the bare column, and apply the function to the value instead.",
                    names,
                )
            elif isinstance(condition, exp.EQ | exp.In) and call is condition:
                equal.append(condition)
        use, names = "the filter on", self._columns(*equal)
        order = self._query.args.get("order")
        if (
            sorts
            and order
            and self._query.args.get("limit")
            and not (self._conditions or self._joins)
        ):
            bare = all(isinstance(key.this, exp.Column) for key in order.expressions)
            use, names = "the sort by", self._columns(order) if bare and not step.uses_index else ()
        if names and not any(self._may_be_indexed(name, step) for name in names):
            table, bare_names = self._tables[step.alias], (n.partition(".")[2] for n in names)
            yield Reason(
                "no-index",
                f"no index serves {use} {', '.join(names)}",
                f"Add an index on {table} ({', '.join(bare_names)}).",
                names,
            )

    def _may_be_indexed(self, name: str, step: Step) -> bool:
        """MariaDB names the indexes that it passed over, but also those that a join offers."""
        links = [on for join in self._joins if (on := join.args.get("on"))]
        links += [each for each in self._conditions if len(self._columns(each)) > 1]
        is_key = not links or name in self._columns(*links) or name.partition(".")[2] in step.keys
        return bool(step.keys) and is_key

    def _or_across_tables(self) -> Iterator[Reason]:
        from sqlglot import exp

        for condition in self._conditions:
            names = self._columns(condition) if isinstance(condition, exp.Or) else ()
            tables = list(dict.fromkeys(name.partition(".")[0] for name in names))
            if len(tables) > 1:
                yield Reason(
                    "or-across-tables",
                    f"an OR across {' and '.join(tables)} cannot use their indexes",
                    "Query each side of the OR by its own index, and take their UNION.",
                    names,
                )

    def _sort_over_join(self) -> Iterator[Reason]:
        for key, words in (("distinct", "DISTINCT"), ("group", "GROUP BY"), ("order", "ORDER BY")):
            if self._query.args.get(key):
                yield Reason(
                    "sort-over-join",
                    f"{words} over a join reads all of the join before it gives a row",
                    "Choose the rows from one table first, with EXISTS for its filters, then join.",
                    (),
                )

    def _source(self, column: exp.Column) -> str:
        return column.table or (self.sources[0] if len(self.sources) == 1 else "")

    def _columns(self, *conditions: exp.Expr, of: str | None = None) -> tuple[str, ...]:
        from sqlglot import exp

        columns = (each for part in conditions for each in part.find_all(exp.Column, bfs=False))
        return tuple(
            dict.fromkeys(
                f"{self._tables[source]}.{column.name}"
                for column in columns
                if (source := self._source(column)) in self._tables and of in (None, source)
            )
        )


def _terms(condition: exp.Expr) -> Iterator[exp.Expr]:
    """The parts of an AND."""
    from sqlglot import exp

    condition = condition.unnest()
    if isinstance(condition, exp.And):
        for part in condition.flatten():
            yield from _terms(part)
    else:
        yield condition


def _has_keys(join: exp.Join) -> bool:
    return bool(join.args.get("using") or join.method)
