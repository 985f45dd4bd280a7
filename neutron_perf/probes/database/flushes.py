"""Credits a write that the ORM flushes to the code that made the change.

A flush happens at the next query or at the commit, which may be far from that code.
"""

import functools
import sys
from typing import Any

from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.database import statements
from neutron_perf.recording.callers import Stack
from neutron_perf.recording.ledger import Ledger, current

# An attribute of an object's state: the stack of its first change since the last flush.
CHANGED_AT = "_neutron_perf_changed_at"
# An attribute of an execution context: the changes that its statement has yet to insert.
WAITING = "_neutron_perf_waiting"
MAX_COMPARED = 50


def _changed(session: Any, state: Any) -> None:
    if (ledger := current()) and ledger.detailed:
        vars(state)[CHANGED_AT] = ledger.stack(sys._getframe(2))


def _about_to_write(operation: str, mapper: Any, connection: Any, state: Any) -> None:
    if (ledger := current()) and ledger.detailed:
        change = state.key and state.key[1], vars(state).pop(CHANGED_AT, None)
        for table in mapper.tables:
            ledger.flushing.setdefault((operation, table.name), []).append(change)


def _ended(*args: Any) -> None:
    if ledger := current():
        ledger.flushing.clear()


def _origin(ledger: Ledger, operation: str, execution: Any) -> Stack | None:
    table = getattr(getattr(execution.compiled, "statement", None), "table", None)
    changes = ledger.flushing.get((operation, getattr(table, "name", "")), [])
    if operation == "INSERT":
        # They go in order. A batch may run as one statement, or as one for each row.
        if not hasattr(execution, WAITING):
            size = len(execution.compiled_parameters or ())
            setattr(execution, WAITING, changes[:size])
            del changes[:size]
        waiting = getattr(execution, WAITING)
        return waiting.pop(0)[1] if waiting else None
    # An object whose columns are as they were gets no UPDATE, so these are found by key.
    values = list(execution.compiled_parameters[0].values()) if changes else []
    for position, (key, stack) in enumerate(changes[:MAX_COMPARED]):
        if key and all(part in values for part in key):
            del changes[: position + len(execution.compiled_parameters)]
            return stack
    return None


def install(probe: Probe) -> None:
    from sqlalchemy import event
    from sqlalchemy.orm import Mapper, Session

    def safe(function: Function, *args: Any) -> Function:
        return functools.partial(probe.safely, function, *args)

    def modifying(original: Function) -> Function:
        @functools.wraps(original)
        def modified(state: Any, /, *args: Any, **kwargs: Any) -> Any:
            if not state.modified and state.key:
                probe.safely(_changed, None, state)
            return original(state, *args, **kwargs)

        return modified

    def deleting(original: Function) -> Function:
        @functools.wraps(original)
        def delete(session: Any, state: Any, /, *args: Any, **kwargs: Any) -> Any:
            probe.safely(_changed, session, state)
            return original(session, state, *args, **kwargs)

        return delete

    def listen() -> None:
        event.listen(Session, "transient_to_pending", safe(_changed), raw=True)
        for operation in ("INSERT", "UPDATE", "DELETE"):
            before = safe(_about_to_write, operation)
            event.listen(Mapper, f"before_{operation.lower()}", before, raw=True)
        event.listen(Session, "after_flush", safe(_ended))
        event.listen(Session, "after_soft_rollback", safe(_ended))
        statements.ON_FLUSHED_WRITE.append(safe(_origin))

    probe.patch("sqlalchemy.orm.state:InstanceState._modified_event", modifying)
    probe.patch("sqlalchemy.orm:Session._delete_impl", deleting)
    probe.plan(listen)
