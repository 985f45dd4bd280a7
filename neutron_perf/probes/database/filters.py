"""Where a statement's filters were built. That is often far from the line that runs it."""

import functools
import sys
from collections.abc import Iterator
from operator import or_
from typing import Any

from neutron_perf.probes.base import Function, Probe
from neutron_perf.recording.callers import Stack, stack_tags
from neutron_perf.recording.ledger import Ledger, current
from neutron_perf.traces import tags as tag
from neutron_perf.traces.examined import Filter, format_filters
from neutron_perf.traces.frames import parse_stack

# Attributes of a condition: where it was given to a query or made as an OR, and where it was
# made as an AND. SQLAlchemy's copies of the condition keep them.
BUILT, COMBINED = "_neutron_perf_built", "_neutron_perf_combined"
MAX_FILTERS = 20
MAX_FRAMES = 8
MAX_COLUMNS = 20


def are_noted(ledger: Ledger) -> bool:
    """In a detailed ledger. Samples are too many to pay a walk of the stack for each filter."""
    return ledger.group.examines or not ledger.group.sampled


def describe(statement: Any) -> str:
    """The statement's conditions whose origin is known, as the value of the FILTERS tag."""
    found: dict[Filter, None] = {}
    for element, columns, stack in _marked(statement, BUILT):
        is_or = getattr(element, "operator", None) is or_
        if frames := parse_stack(str(stack_tags(stack).get(tag.STACK, "")))[:MAX_FRAMES]:
            found[Filter(is_or, columns[:MAX_COLUMNS], frames)] = None
    return format_filters(list(found)[:MAX_FILTERS])


def origins(statement: Any) -> list[tuple[tuple[str, ...], Stack]]:
    """The columns and stack of each such condition, and of each AND."""
    return [found[1:] for mark in (BUILT, COMBINED) for found in _marked(statement, mark)]


def columns_of(condition: Any) -> tuple[str, ...]:
    from sqlalchemy.sql import visitors

    return tuple(
        dict.fromkeys(
            f"{getattr(part.table, 'name', '')}.{part.name}"
            for part in visitors.iterate(condition)
            if part.__visit_name__ == "column" and getattr(part, "table", None) is not None
        )
    )


def _marked(statement: Any, mark: str) -> Iterator[tuple[Any, tuple[str, ...], Stack]]:
    from sqlalchemy.sql import visitors

    for element in visitors.iterate(statement):
        if (stack := vars(element).get(mark)) and (columns := columns_of(element)):
            yield element, columns, stack


def _mark(ledger: Ledger, conditions: tuple[Any, ...], mark: str = BUILT) -> None:
    stack = ledger.stack(sys._getframe(2))
    for condition in conditions:
        if getattr(condition, "is_clause_element", False):
            vars(condition).setdefault(mark, stack)


def install(probe: Probe) -> None:
    def filtering(original: Function) -> Function:
        @functools.wraps(original)
        def where(query: Any, /, *conditions: Any) -> Any:
            ledger = current()
            if ledger is not None and ledger.detailed and are_noted(ledger):
                probe.safely(_mark, ledger, conditions)
            return original(query, *conditions)

        return where

    # Neutron's hooks add to an OR, and other code hands it to the query.
    def joining(original: Any) -> Any:
        def construct(cls: type, operator: Any, /, *args: Any, **kwargs: Any) -> Any:
            joined = original.__func__(cls, operator, *args, **kwargs)
            if (ledger := current()) and ledger.detailed and are_noted(ledger):
                probe.safely(_mark, ledger, (joined,), BUILT if operator is or_ else COMBINED)
            return joined

        return classmethod(construct)

    probe.patch("sqlalchemy.orm:Query.filter", filtering)
    probe.patch("sqlalchemy.sql:Select.where", filtering)
    probe.patch("sqlalchemy.sql.elements:BooleanClauseList._construct", joining)
