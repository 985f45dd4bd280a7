"""Parses a span's statement with sqlglot. A server has no sqlglot, and never imports this."""

import logging
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlglot import exp


@lru_cache(maxsize=256)
def parse_statement(text: str, dialect: str) -> "exp.Expr | None":
    """None if it cannot be read, as when a long text was cut short. Copy it to change it."""
    import sqlglot  # slow to import, and most requests have no statement that needs it

    logging.getLogger("sqlglot").setLevel(logging.ERROR)  # It warns of syntax that it passes over.
    try:
        return sqlglot.parse_one(text.replace("IN (...)", "IN (?)"), dialect=dialect)
    except (sqlglot.errors.SqlglotError, RecursionError):
        return None


def sql_of(part: "exp.Expr", dialect: str) -> str:
    """A part of a parsed statement, with its lists of values written as in the span."""
    return part.sql(dialect).replace("IN (?)", "IN (...)")


def where_clause(text: str) -> str:
    """The outermost, or "" if none can be read."""
    from sqlglot import exp

    tree = parse_statement(text, "sqlite")  # which also takes MariaDB's quotes
    where = tree and tree.find(exp.Where)
    return sql_of(where, "sqlite") if where else ""
