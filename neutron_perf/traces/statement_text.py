"""A SQL statement without its values, and the table that it is about.

Patterns read it, because this runs in the server, which has no sqlglot.
"""

import re
from typing import NamedTuple

MAX_LENGTH = 8000
SHOWN_COLUMNS = 3
WRITES = ("INSERT", "UPDATE", "DELETE", "REPLACE")

_SINGLE_QUOTED = {
    False: r"'[^']*(?:''[^']*)*'?",
    True: r"'[^'\\]*(?:(?:\\.|'')[^'\\]*)*'?",
}
_MYSQL_DOUBLE_QUOTED = r'"[^"\\]*(?:(?:\\.|"")[^"\\]*)*"?'
_COMMENT = r"(?P<comment>--[^\n]*|/\*.*?(?:\*/|\Z))"
_PARAMETER_OR_NUMBER = r"%\(\w+\)s|%s|(?<![\w:]):\w+|\$\d+|(?<![\w$])\d[\w.]*"
_VALUE = {
    mysql: re.compile(
        "|".join(
            [_SINGLE_QUOTED[mysql], *[_MYSQL_DOUBLE_QUOTED] * mysql, _COMMENT, _PARAMETER_OR_NUMBER]
        ),
        re.DOTALL,
    )
    for mysql in (False, True)
}
_TUPLE = r"\(\?(?:, ?\?)*\)"
_IN_LIST = re.compile(rf"\bIN \((?:VALUES )?(?:\?(?:, ?\?)*|{_TUPLE}(?:, ?{_TUPLE})*)\)", re.I)
_MORE_ROWS = re.compile(rf"({_TUPLE})(?:, ?{_TUPLE})+")
_COLUMN = r'[\w`".]+ AS [\w`"]+'
_COLUMN_RUN = re.compile(rf"(?<= ){_COLUMN}(?:, {_COLUMN}){{{SHOWN_COLUMNS},}}")
_SAVEPOINT_NUMBER = re.compile(r"(?<=sa_savepoint)_\d+")
_WRITTEN_TABLE = re.compile(r'(?:UPDATE|\w+(?: \w+)* (?:INTO|FROM)) [`"]?(\w+)', re.I)
_FIRST_COLUMN = re.compile(r'SELECT (?:DISTINCT )?[`"]?(\w+)[`"]?\.', re.I)
_FROM_OR_BRACKET = re.compile(r'[()]|\bFROM [`"]?(\w*)', re.I)


class Shape(NamedTuple):
    text: str
    operation: str
    table: str


def shape_of(statement: str, dialect: str) -> Shape:
    values = _VALUE[dialect in ("mysql", "mariadb")]
    text = " ".join(values.sub(lambda m: " " if m["comment"] else "?", statement).split())
    text = _IN_LIST.sub("IN (...)", text)
    text = _MORE_ROWS.sub(r"\1", text)
    text = _SAVEPOINT_NUMBER.sub("", text)
    text = _COLUMN_RUN.sub(_shorten_columns, text)
    operation = text.lstrip("( ").partition(" ")[0].upper()
    if not operation.isalpha():
        operation = "SQL"
    if operation in WRITES:
        written = _WRITTEN_TABLE.match(text)
        table = written[1] if written else ""
    else:
        table = _selected_table(text) or _read_table(text)
    if len(text) > MAX_LENGTH:
        text = text[:MAX_LENGTH] + " ..."
    return Shape(text, operation, table)


def _shorten_columns(match: re.Match[str]) -> str:
    """The ORM names every column twice, which would be most of each trace's bytes."""
    columns = [column.partition(" AS ")[0] for column in match[0].split(", ")]
    return f"{', '.join(columns[:SHOWN_COLUMNS])} /* and {len(columns) - SHOWN_COLUMNS} more */"


def _selected_table(text: str) -> str:
    """The table of the first column. An eager load selects FROM its parent's query."""
    column = _FIRST_COLUMN.match(text)
    source = column and re.search(rf'(?:FROM|JOIN) [`"]?({column[1]})\b', text)
    return source[1] if source else ""


def _read_table(text: str) -> str:
    """The first table after the outermost FROM, looking through derived tables."""
    depth = wanted = 0
    first = ""
    for match in _FROM_OR_BRACKET.finditer(text):
        if match[1] is None:
            depth += 1 if match[0] == "(" else -1
        elif depth == wanted and match[1]:
            return match[1]
        elif depth == wanted:
            wanted += 1
        else:
            first = first or match[1]
    return first
