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


def existing_and_possible(database_url: str) -> tuple[set[Index], set[Index]]:
    """The first column of every index, and every column."""
    engine = sqlalchemy.create_engine(database_url, poolclass=sqlalchemy.NullPool)
    with engine.connect() as connection:
        schema = sqlalchemy.inspect(connection)
        existing, possible = set(), set()
        for table in schema.get_table_names():
            possible |= {Index(table, column["name"]) for column in schema.get_columns(table)}
            keys = [each["column_names"] for each in schema.get_indexes(table)]
            keys += [each["column_names"] for each in schema.get_unique_constraints(table)]
            keys.append(schema.get_pk_constraint(table)["constrained_columns"])
            existing |= {Index(table, str(columns[0])) for columns in keys if columns}
    return existing, possible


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
