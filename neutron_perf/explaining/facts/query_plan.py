"""Reads the plan that a statement's span carries, in MariaDB's form or in SQLite's."""

import re
from typing import NamedTuple

_MYSQL_FIELD = re.compile(r"(?:^| )(table|type|possible_keys|key|rows)=(\S+)")
_SQLITE_STEP = re.compile(r"(SCAN|SEARCH) (?:TABLE )?(\w+)(?: AS (\w+))?")
_SORTS = re.compile(r"Using (?:filesort|temporary)|USE TEMP B-TREE")
# The result of a subquery, which other steps have read: MariaDB's names, and SQLAlchemy's.
_DERIVED = re.compile(r"<.*|anon_\d+|CONSTANT")


class Step(NamedTuple):
    text: str
    alias: str  # of the table that it reads; empty if it reads none
    is_scan: bool  # of the whole table, or of a whole index
    uses_index: bool
    keys: str  # the indexes that MariaDB could have used
    rows: int  # the database's estimate, each time that the step runs; 0 without one


class Reason(NamedTuple):
    """Why a step reads so much."""

    name: str
    words: str
    cure: str
    columns: tuple[str, ...]  # as "ports.mac_address"
    condition: str  # the SQL that it is about


def steps_of(plan: str) -> list[Step]:
    return [_step(line) for line in plan.splitlines()]


def guiltiest(steps: list[Step]) -> Step | None:
    """The step that reads most. SQLite gives no estimates, so there it is the first scan."""
    reading = [step for step in steps if step.alias]
    return max(reading, key=lambda step: (step.rows, step.is_scan), default=None)


def sorts(plan: str) -> bool:
    return bool(_SORTS.search(plan))


def _step(line: str) -> Step:
    if match := _SQLITE_STEP.match(line):
        # An automatic index is built for each run, from the whole table.
        alias, is_scan, rows = match[3] or match[2], match[1] == "SCAN" or "AUTOMATIC" in line, ""
        index, keys = " INDEX " in line, ""
    else:
        fields = dict(_MYSQL_FIELD.findall(line))
        alias, rows = fields.get("table", ""), fields.get("rows", "")[:15]
        is_scan = fields.get("type") in ("ALL", "index")
        index, keys = "key" in fields, fields.get("possible_keys", "")
    alias = "" if _DERIVED.fullmatch(alias) else alias
    return Step(line, alias, is_scan, index, keys, int(rows) if rows.isdecimal() else 0)
