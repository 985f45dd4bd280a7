"""Finds the columns on which an index might end a scan, and tries it in the lab's database."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import sqlalchemy
from sqlglot import exp

from neutron_perf.lab.data import tables

NAME = "neutron_perf_trial"


class Index(NamedTuple):
    table: str
    column: str

    def __str__(self) -> str:
        return f"{self.table}({self.column})"


def filtered_in(statement: exp.Expr) -> set[Index]:
    """The columns that it compares with a value."""
    compared = (
        comparison.this
        for comparison in statement.find_all(exp.EQ, exp.GTE, exp.In)
        if any(isinstance(side, exp.Placeholder) for side in comparison.iter_expressions())
    )
    return _indexes_on(statement, compared)


def sorted_in(statement: exp.Expr) -> set[Index]:
    """The columns that it sorts by first."""
    firsts = (order.expressions[0].this for order in statement.find_all(exp.Order))
    return _indexes_on(statement, firsts)


def _indexes_on(statement: exp.Expr, terms: Iterable[exp.Expr]) -> set[Index]:
    """Only a table's bare column can use one."""
    table_of = {table.alias_or_name: table.name for table in statement.find_all(exp.Table)}
    return {
        Index(table_of[term.table], term.name)
        for term in terms
        if isinstance(term, exp.Column) and term.table in table_of
    }


def missing(database_url: str) -> set[Index]:
    """Every column that is not the first of an index."""
    found = set()
    with tables.transaction(database_url) as connection:
        schema = sqlalchemy.inspect(connection)
        for table in schema.get_table_names():
            keys = [each["column_names"] for each in schema.get_indexes(table)]
            keys += [each["column_names"] for each in schema.get_unique_constraints(table)]
            keys.append(schema.get_pk_constraint(table)["constrained_columns"])
            columns = {column["name"] for column in schema.get_columns(table)}
            found |= {Index(table, name) for name in columns - {key[0] for key in keys if key}}
    return found


@contextlib.contextmanager
def trial(database_url: str, index: Index) -> Iterator[None]:
    with tables.opened(database_url) as database:
        database.create_index(NAME, *index)
        database.analyse([index.table])
    try:
        yield
    finally:
        with tables.opened(database_url) as database:
            database.drop_index(NAME, index.table)
