"""Whether a query loads only objects that its request has loaded before, and not changed since."""

import functools
import weakref
from collections.abc import Collection
from typing import Any, NamedTuple

from neutron_perf.recording.ledger import Ledger
from neutron_perf.recording.nodes import Statement
from neutron_perf.traces import tags as tag

_EAGER = ("joined", "selectin", "subquery", "immediate", False)
_ANY_WRITE = ("INSERT", "UPDATE", "DELETE")


class _Held(NamedTuple):
    first_span_id: str
    span_id: str  # of the first load in the latest transaction
    writes: int
    transaction: "weakref.ref[Any]"


@functools.lru_cache(maxsize=512)
def _changing_writes(mapper: Any) -> frozenset[str]:
    """The statements, by name, that could change such an object or what is loaded with it."""
    names: set[str] = set()
    seen, pending = {mapper}, [mapper]
    while pending:
        owner = pending.pop()
        names.update(f"UPDATE {table.name}" for table in owner.tables)
        for each in (r for r in owner.relationships if r.lazy in _EAGER):
            if each.direction.name != "MANYTOONE":
                table = each.target if each.secondary is None else each.secondary
                names.update(f"{verb} {getattr(table, 'name', '')}" for verb in _ANY_WRITE)
            if each.mapper not in seen:
                seen.add(each.mapper)
                pending.append(each.mapper)
    return frozenset(names)


def note(ledger: Ledger, statement: Statement, context: Any, states: Collection[Any]) -> None:
    changing = frozenset[str]().union(*map(_changing_writes, {s.mapper for s in states}))
    writes = sum(runs for label, runs in ledger.runs.items() if label.name in changing)
    transaction = context.session.get_transaction()
    held: dict[object, _Held] = vars(ledger).setdefault("held", {})  # by each object's key
    earlier, *others = (held.get(state.key) for state in states)
    span_id = first_span_id = ledger.span_id(statement)
    if earlier and earlier.writes == writes and all(other is earlier for other in others):
        is_same, first_span_id = earlier.transaction() is transaction, earlier.first_span_id
        # A query that locks or refreshes says that it wants the database's latest.
        if not context.populate_existing and context.compile_state._for_update_arg is None:
            statement.set(tag.LOADED_BEFORE, earlier.span_id if is_same else first_span_id)
            statement.set(tag.SAME_TRANSACTION, is_same)
        if is_same:
            return
    if transaction is not None:
        latest = _Held(first_span_id, span_id, writes, weakref.ref(transaction))
        held.update(dict.fromkeys((state.key for state in states), latest))
