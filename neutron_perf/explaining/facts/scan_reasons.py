"""Reads from a statement's SQL why its plan examines so much."""

from collections.abc import Iterator
from functools import lru_cache

from sqlglot import exp

from neutron_perf.basics.groups import group_by
from neutron_perf.explaining.facts.query_plan import Reason, Step
from neutron_perf.traces.statement_tree import parse_statement, sql_of


@lru_cache(maxsize=256)
def diagnose(
    statement: str, dialect: str, steps: tuple[Step, ...], sorts: bool
) -> tuple[str, str, tuple[Reason, ...]]:
    """The table that the first step reads, the condition at fault, and the reasons."""
    alias = steps[0].alias
    if (tree := parse_statement(statement, dialect)) is None:
        return alias, "", ()
    tables = {table.alias_or_name: table.name for table in tree.find_all(exp.Table)}
    queries = tree.find_all(exp.Select, exp.Update, exp.Delete)
    scopes = [_Scope(query, tables, dialect) for query in queries]
    guilty = [scope for scope in scopes if alias in scope.sources]
    scanned = tuple(step for step in steps if step.is_scan)
    found = [reason for scope in guilty for reason in scope.reasons(scanned, sorts)]
    # With no index for a filter, MariaDB may as well scan the table at the other end of a join.
    for step in (step for step in steps if step.keys) if scanned and not found else ():
        for scope in (scope for scope in scopes if step.alias in scope.sources):
            found += scope.unindexed(step, sorts=False)
    reasons = tuple(same[0] for same in group_by(found, lambda each: each.name).values())
    conditions = (*(each.condition for each in reasons), *(s.filter_on(alias) for s in guilty))
    return tables.get(alias, alias), next(filter(None, conditions), ""), reasons


class _Scope:
    """One SELECT, UPDATE or DELETE, without the queries inside it."""

    def __init__(self, query: exp.Expr, tables: dict[str, str], dialect: str) -> None:
        self._query, self._tables, self._dialect = query, tables, dialect
        self._joins = query.args.get("joins") or []
        first = query.args.get("from_") if isinstance(query, exp.Select) else query
        parts = [first.this, *(join.this for join in self._joins)] if first else []
        self.sources = [part.alias_or_name for part in parts if part]
        where = query.args.get("where")
        self._conditions = list(_terms(where.this)) if where else []

    def filter_on(self, alias: str) -> str:
        return self._sql(*(each for each in self._conditions if self._columns(each, of=alias)))

    def reasons(self, scanned: tuple[Step, ...], sorts: bool) -> Iterator[Reason]:
        """The surest first."""
        yield from self._unjoined()
        for step in scanned:
            if step.alias in self.sources:
                yield from self.unindexed(step, sorts)
        yield from self._or_across_tables()
        if sorts and self._joins:
            yield from self._sort_over_join()

    def _unjoined(self) -> Iterator[Reason]:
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
                self.filter_on(apart[0]),
            )

    def unindexed(self, step: Step, sorts: bool) -> Iterator[Reason]:
        """Comparisons of a scanned table's column with a value."""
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
                    self._sql(condition),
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
                self._sql(*equal) if equal or not order else self._sql(order),
            )

    def _may_be_indexed(self, name: str, step: Step) -> bool:
        """MariaDB names the indexes that it passed over, but also those that a join offers."""
        links = [on for join in self._joins if (on := join.args.get("on"))]
        links += [each for each in self._conditions if len(self._columns(each)) > 1]
        is_key = not links or name in self._columns(*links) or name.partition(".")[2] in step.keys
        return bool(step.keys) and is_key

    def _or_across_tables(self) -> Iterator[Reason]:
        for condition in self._conditions:
            names = self._columns(condition) if isinstance(condition, exp.Or) else ()
            tables = list(dict.fromkeys(name.partition(".")[0] for name in names))
            if len(tables) > 1:
                yield Reason(
                    "or-across-tables",
                    f"an OR across {' and '.join(tables)} cannot use their indexes",
                    "Query each side of the OR by its own index, and take their UNION.",
                    names,
                    self._sql(condition),
                )

    def _sort_over_join(self) -> Iterator[Reason]:
        for key, words in (("distinct", "DISTINCT"), ("group", "GROUP BY"), ("order", "ORDER BY")):
            if clause := self._query.args.get(key):
                yield Reason(
                    "sort-over-join",
                    f"{words} over a join reads all of the join before it gives a row",
                    "Choose the rows from one table first, with EXISTS for its filters, then join.",
                    (),
                    self._sql(clause),
                )

    def _sql(self, *parts: exp.Expr) -> str:
        """Of conditions that all hold, or of one clause."""
        whole = [exp.and_(*parts)] if len(parts) > 1 else parts
        return "".join(sql_of(part, self._dialect) for part in whole).strip()

    def _source(self, column: exp.Column) -> str:
        return column.table or (self.sources[0] if len(self.sources) == 1 else "")

    def _columns(self, *conditions: exp.Expr, of: str | None = None) -> tuple[str, ...]:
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
    condition = condition.unnest()
    if isinstance(condition, exp.And):
        for part in condition.flatten():
            yield from _terms(part)
    else:
        yield condition


def _has_keys(join: exp.Join) -> bool:
    return bool(join.args.get("using") or join.method)
