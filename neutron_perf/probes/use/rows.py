"""Which attributes are read of the objects that a query loads, also through versioned objects.

A query marks its results, and a mark passes on to the objects that are reached from those. The
marks are on SQLAlchemy's state, so no object lives longer for being followed.
"""

import functools
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from itertools import chain
from typing import Any

from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.database.statements import LINK
from neutron_perf.probes.use import answers, reloads
from neutron_perf.probes.use.record import MAX_RESULTS, Use, following
from neutron_perf.recording.ledger import Ledger
from neutron_perf.recording.nodes import Statement
from neutron_perf.traces import tags as tag

STATE = "_sa_instance_state"
# Attributes of a state: for each load, the path to the object, such as "fixed_ips."...
MARKS = "_neutron_perf_marks"
# ...what was read of it to make a versioned object...
COPIED = "_neutron_perf_copied"
# ...and the latest load that found it in the session, where other code holds it too.
FOUND_BY = "_neutron_perf_found_by"

_copying: ContextVar[bool] = ContextVar("neutron_perf.copying", default=False)


def _mark(state: Any, marks: dict[Use, str]) -> None:
    """A new dict each time, since another thread may be reading the old one."""
    setattr(state, MARKS, marks | getattr(state, MARKS, {}))


def _loaded(ledger: Ledger, statement: Statement, context: Any, rows: Sequence[Any]) -> None:
    if not rows or statement.shares or context.yield_per:
        return
    results = chain.from_iterable(rows) if type(rows[0]) is tuple else rows
    states = {vars(each)[STATE] for each in results if hasattr(type(each), "_sa_class_manager")}
    if 0 < len(states) <= MAX_RESULTS:
        reloads.note(ledger, statement, context, states)
        use = Use(statement)
        for state in states:
            _mark(state, {use: ""})
            setattr(state, FOUND_BY, use if state.runid != context.runid else None)


def _read(state: Any, attribute: Any, value: Any) -> None:
    marks, name = getattr(state, MARKS), attribute.key
    if _copying.get():
        vars(state).setdefault(COPIED, set()).add(name)
    else:
        for use, path in marks.items():
            if not use.has_only_a_copy:
                use.note(path + name)
    if attribute.impl.collection and isinstance(value, list | set | dict):
        related = list(value.values() if isinstance(value, dict) else value)
    else:
        related = [value] if hasattr(type(value), "_sa_class_manager") else []
    if related:
        further = {use: f"{path}{name}." for use, path in marks.items()}
        for each in related:
            _mark(getattr(each, STATE), further)


def _read_whole(state: Any) -> None:
    for use in getattr(state, MARKS, ()):
        if not use.has_only_a_copy:
            use.note(tag.ALL_USED)


def _copy(probe: Probe, cls: type, state: Any) -> None:
    _watch_fields(probe, cls)
    if use := vars(state).pop(FOUND_BY, None):
        use.has_only_a_copy = True


def _hand_out(state: Any) -> None:
    for use in getattr(state, MARKS):
        use.has_only_a_copy = False


def _read_field(versioned: Any, field: str) -> None:
    row, renamed = versioned._captured_db_model, versioned.fields_need_translation
    state, name = getattr(row, STATE), renamed.get(field, field)
    # A field that is worked out may come from anything that was read for no field of its own.
    sources: set[str] = set()
    if name not in state.manager:
        sources = getattr(state, COPIED, set()) - {renamed.get(f, f) for f in versioned.fields}
    for use, path in getattr(state, MARKS).items():
        use.note(path + name)
        for source in sources:
            use.note(path + source, tag.MAYBE_USED)


@functools.cache
def _watch_fields(probe: Probe, cls: Any) -> None:
    def watched(field: str, original: Any) -> property:
        def get(versioned: Any) -> Any:
            row = vars(versioned).get("_captured_db_model")
            if getattr(getattr(row, STATE, None), MARKS, None) and not _copying.get():
                probe.safely(_read_field, versioned, field)
            return original.fget(versioned)

        return property(get, original.fset, original.fdel)

    for field in cls.fields:
        if isinstance(original := getattr(cls, field, None), property):
            setattr(cls, field, watched(field, original))


def _is_a_query_of_its_own(ledger: Ledger, context: Any) -> bool:
    """Not one that completes what another has loaded."""
    is_for_an_object = context.refresh_state or context.load_options._lazy_loaded_from
    return not (ledger.loading or is_for_an_object or _copying.get())


def install(probe: Probe) -> None:
    from sqlalchemy import event
    from sqlalchemy.orm import Mapper

    def marking(original: Function) -> Function:
        @functools.wraps(original)
        def instances(cursor: Any, context: Any) -> Any:
            result = original(cursor, context)
            if ledger := following():
                probe.safely(watch, ledger, cursor, context, result)
            return result

        return instances

    def watch(ledger: Ledger, cursor: Any, context: Any, result: Any) -> None:
        statement = getattr(getattr(cursor, "context", None), LINK, None)
        if statement is not None and _is_a_query_of_its_own(ledger, context):
            result.chunks = functools.partial(chunks, ledger, statement, context, result.chunks)
            result.iterator = chain.from_iterable(result.chunks(context.yield_per or None))

    def chunks(
        ledger: Ledger, statement: Statement, context: Any, original: Function, size: int | None
    ) -> Iterator[Any]:
        for rows in original(size):
            probe.safely(_loaded, ledger, statement, context, rows)
            yield rows

    def reading(original: Function) -> Function:
        def get(attribute: Any, instance: Any, owner: Any = None) -> Any:
            value = original(attribute, instance, owner)
            if instance is not None and hasattr(state := getattr(instance, STATE, None), MARKS):
                probe.safely(_read, state, attribute, value)
            return value

        return get

    def copying(original: Any) -> Any:
        @functools.wraps(original.__func__)
        def load_object(cls: type, context: Any, db_obj: Any, *args: Any, **kwargs: Any) -> Any:
            if not hasattr(state := getattr(db_obj, STATE, None), MARKS):
                return original.__func__(cls, context, db_obj, *args, **kwargs)
            probe.safely(_copy, probe, cls, state)
            outer = _copying.set(True)
            try:
                return original.__func__(cls, context, db_obj, *args, **kwargs)
            finally:
                _copying.reset(outer)

        return classmethod(load_object)

    def handing_out(original: Any) -> property:
        def db_obj(versioned: Any) -> Any:
            row = original.fget(versioned)
            if hasattr(state := getattr(row, STATE, None), MARKS) and not _copying.get():
                probe.safely(_hand_out, state)
            return row

        return property(db_obj)

    def listing(original: Function) -> Function:
        @functools.wraps(original)
        def as_dict(row: Any) -> Any:
            probe.safely(_read_whole, getattr(row, STATE, None))
            return original(row)

        return as_dict

    def written(mapper: Any, connection: Any, state: Any) -> None:
        if hasattr(state, MARKS):
            probe.safely(_read_whole, state)

    probe.patch("sqlalchemy.orm.loading:instances", marking)
    probe.patch("sqlalchemy.orm.attributes:InstrumentedAttribute.__get__", reading)
    probe.patch("neutron.objects.base:NeutronDbObject._load_object", copying)
    probe.patch("neutron.objects.base:NeutronDbObject.db_obj", handing_out)
    probe.patch("oslo_db.sqlalchemy.models:ModelBase._as_dict", listing)
    probe.plan(lambda: event.listen(Mapper, "before_update", written, raw=True))
    probe.plan(lambda: event.listen(Mapper, "before_delete", written, raw=True))
    answers.install(probe)
