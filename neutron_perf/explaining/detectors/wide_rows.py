"""A statement's rows hold far more bytes than the answer does."""

import re
from collections.abc import Iterator

from neutron_perf.basics.words import counted
from neutron_perf.explaining.claims import Claim, Kind, Level
from neutron_perf.explaining.facts import declarations
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.single_work import single_statements
from neutron_perf.traces import tags as tag
from neutron_perf.traces.declared import OPTION, RELATIONSHIP

KIND = Kind("wide-rows", "Rows are too wide", Level.READ, measures=["rows"])

MIN_ROW_BYTES = 1500
MIN_BYTES, MIN_TIMES_THE_ANSWER = 50_000, 3
MIN_BYTES_WITHOUT_ANSWER = 1_000_000  # An RPC answer's size is not known.

_COLUMN = re.compile(r"([\w.]+)=(\d{1,12})")


def find(facts: Facts) -> Iterator[Claim]:
    answer = facts.request.answer_bytes
    enough = max(MIN_BYTES, MIN_TIMES_THE_ANSWER * answer) if answer else MIN_BYTES_WITHOUT_ANSWER
    for node in single_statements(facts):
        wide = [span for span in node.spans if span.count(tag.ROW_BYTES) >= MIN_ROW_BYTES]
        size = sum(span.count(tag.ROW_BYTES) * span.count(tag.ROWS) for span in wide)
        if size < enough:
            continue
        rows = sum(span.count(tag.ROWS) for span in wide)
        columns = _COLUMN.findall(wide[0].text(tag.WIDEST_COLUMNS))
        widest = ", ".join(f"{name} ({int(width):,})" for name, width in columns)
        yield KIND.claim(
            facts,
            node,
            time_us=node.time_us,
            covers=[node],
            verdict=_bringer(node, columns[0][0]) if columns else None,
            summary=f"{node.name} fetches {counted(rows, 'row')} of about {size // rows:,} bytes"
            + (f" for an answer of {answer:,} bytes" if answer else "")
            + (f". The widest columns, in bytes: {widest}" if widest else ""),
            suggestion="Select only the columns that are used (load_only), or defer the wide ones.",
            evidence={"bytes": size, "row_bytes": size // rows, "rows": rows, "columns": widest},
        )


def _bringer(node: Node, column: str) -> declarations.Verdict | None:
    """The relationship that brings in the widest column, if the query did not ask for its table."""
    for entry in (*declarations.parts_of(node), declarations.eager_loader(node)):
        if entry and entry.what in (RELATIONSHIP, OPTION) and column.startswith(f"{entry.table}."):
            advice = f"Load {entry.name} only where it is needed, or defer {column}."
            return declarations.Verdict(entry, "select", advice)
    return None
