"""How wide a statement's rows are. Only lengths are kept, from a few rows of a large result."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any

from neutron_perf.probes.base import Probe
from neutron_perf.probes.database import statements
from neutron_perf.recording.ledger import Ledger
from neutron_perf.recording.nodes import Statement
from neutron_perf.traces import tags as tag

LEAST_ROWS, LEAST_NS = 20, 10_000_000  # Either is enough.
SAMPLED_ROWS = 5
LEAST_ROW_BYTES = 1000  # of text
NAMED_COLUMNS, LEAST_NAMED_BYTES = 3, 100
NUMBER_BYTES = 4


def _measure(ledger: Ledger, statement: Statement, execution: Any, rows: Sequence[Any]) -> None:
    if not rows or (len(rows) < LEAST_ROWS and statement.duration < LEAST_NS):
        return
    sample = rows[:: -(-len(rows) // SAMPLED_ROWS)]
    values = list(chain.from_iterable(sample))
    texts = chain(filter(str.__instancecheck__, values), filter(bytes.__instancecheck__, values))
    if sum(map(len, texts)) < LEAST_ROW_BYTES * len(sample):
        return
    widths = [sum(map(_size, column)) // len(sample) for column in zip(*sample, strict=True)]
    node = statement.named_node
    node.set(tag.ROW_BYTES, sum(widths))
    columns = getattr(execution.compiled, "_result_columns", ())
    if max(widths) >= LEAST_NAMED_BYTES and len(columns) == len(widths):
        named: Counter[str] = Counter()
        for column, width in zip(columns, widths, strict=True):
            if width >= LEAST_NAMED_BYTES:
                named[_name(column.objects)] += width
        widest = named.most_common(NAMED_COLUMNS)
        node.set(tag.WIDEST_COLUMNS, ",".join(f"{name}={width}" for name, width in widest))


def _size(value: object) -> int:
    return len(value) if isinstance(value, str | bytes) else NUMBER_BYTES if value else 1


def _name(spellings: Sequence[Any]) -> str:
    """Of the table's column behind any alias. An expression's text may hold values."""
    for spelling in spellings:
        for column in getattr(spelling, "base_columns", ()):
            if (table := getattr(column, "table", None)) is not None and hasattr(table, "fullname"):
                return f"{table.name}.{column.name}"
    return "expression"


def install(probe: Probe) -> None:
    statements.watch_fetches(probe, _measure)
