"""The joins and query hooks of a statement, and how far each join multiplies its rows."""

import functools
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.database import examined, filters, source_lines, statements
from neutron_perf.probes.database.relationships import Loader, declaration_of, loaders_of
from neutron_perf.probes.naming import code_tags
from neutron_perf.recording.callers import Stack
from neutron_perf.recording.ledger import Ledger, current
from neutron_perf.recording.nodes import Statement
from neutron_perf.traces import declared
from neutron_perf.traces import tags as tag
from neutron_perf.traces.declared import Declared, format_declared
from neutron_perf.traces.frames import Frame

# An attribute of a query: its joins with their stacks. SQLAlchemy's copies of the query keep it.
JOINED = "_neutron_perf_joined"
GETTERS = "_neutron_perf_getters"  # an attribute of a statement's cached compilation
LEAST_ROWS = 20
MAX_PARTS = 60
HOOK_ROLES = {"query": "query_hook", "filter": "filter_hook", "result_filters": "result_filters"}


class Filtered(NamedTuple):
    registry: Any  # SQLAlchemy's, of the models
    column: str  # as "ports.device_id"


class Part(NamedTuple):
    """What becomes a Declared at export."""

    source: Loader | Stack | Filtered  # A stack is where a join or filter was built.
    counts: tuple[int, ...]  # its last fields, or nothing if they were not measured
    table: str = ""
    many: bool = False
    is_filter: bool = False
    depth: int = 0


def _key_getters(execution: Any) -> dict[Any, Function]:
    """By path: SQLAlchemy's getter of the primary key of each entity in a row. Roots come first."""
    state = getattr(execution.compiled, "compile_state", None)
    if not hasattr(state, "current_path"):
        return {}
    if not (getters := vars(state).get(GETTERS)):
        getters = vars(state)[GETTERS] = {
            key[1]: value["primary_key_getter"]
            for key, value in list(getattr(state, "attributes", {}).items())
            if isinstance(key[0], tuple) and key[0][0] == "getters" and value["primary_key_getter"]
        }
    return getters


def _repeat_an_object(execution: Any, rows: Sequence[Any]) -> bool:
    root = next(iter(_key_getters(execution).values()), None)
    return root is not None and len(set(map(root, rows))) < len(rows)


def _parts(ledger: Ledger, execution: Any, rows: Sequence[Any]) -> Iterator[Part]:
    """Given rows, it measures them."""
    keys = _key_getters(execution)
    telling = [key for path, key in keys.items() if len(path) == 1]
    for path, key in keys.items():
        if len(path) > 1 and (parent := keys.get(path[:-2])):
            counts = _fan_out(parent, key, rows) if rows else ()
            if counts and counts[1] > counts[0]:
                telling.append(key)
            yield Part(loaders_of(ledger, path)[-1], counts, depth=len(path) // 2)

    # Rows that are equal in all that is loaded come from what the query joined by itself.
    distinct = len(set(zip(*(map(key, rows) for key in telling), strict=True)))
    query, repeats = execution.invoked_statement, (distinct, len(rows), 0)
    tables = {table.name for path in keys if len(path) == 1 for table in path[0].mapper.tables}
    for (target, onclause, *_), stack in vars(query).get(JOINED, ()):
        table, many = _joined_table(target, onclause, tables)
        tables.add(table)
        yield Part(stack, repeats if many else (), table, many)
    origins = dict.fromkeys(filters.origins(query) if filters.are_noted(ledger) else ())
    for columns, stack in origins:
        named = [column.partition(".")[0] for column in columns]
        stray = next((table for table in named if table not in tables), None)
        table = stray or named[-1]
        yield Part(stack, repeats if stray else (), table, bool(stray), is_filter=True)
    filtered = dict.fromkeys(column for columns, _ in origins for column in columns)
    if not rows and (entity := next(iter(keys), None)):
        yield from (Part(Filtered(entity[0].mapper.registry, column), ()) for column in filtered)


def _fan_out(parent: Function, child: Function, rows: Sequence[Any]) -> tuple[int, int, int]:
    pairs = set(zip(map(parent, rows), map(child, rows), strict=True))
    pairs = {pair for pair in pairs if pair[0][0] is not None}
    children = {key for _, key in pairs if key[0] is not None}
    return len({key for key, _ in pairs}), len(pairs), len(children)


def _joined_table(target: Any, onclause: Any, others: set[str]) -> tuple[str, bool]:
    """Its name, and whether it can have several rows for one of the other tables'."""
    for each in (target, onclause):
        relationship: Any = getattr(each, "property", None)
        if hasattr(relationship, "uselist"):
            return str(getattr(relationship.target, "name", "")), bool(relationship.uselist)
    table = getattr(target, "original", target)
    name, key = str(getattr(table, "description", "")), getattr(table, "primary_key", ())
    if onclause is None:
        referred = {each.column.table.name for each in getattr(table, "foreign_keys", ())}
        return name, bool(referred & others)
    compared = filters.columns_of(onclause)
    alias = getattr(target, "name", name)
    return name, not key or any(f"{alias}.{column.name}" not in compared for column in key)


def _hooks() -> dict[tuple[object, object], str]:
    """The role of each registered hook, by its file and function."""
    from neutron_lib.db.model_query import _model_query_hooks
    from neutron_lib.utils.helpers import resolve_ref

    roles: dict[tuple[object, object], str] = {}
    for hooks in list(_model_query_hooks.values()):
        for hook in list(hooks.values()):
            for key, role in HOOK_ROLES.items():
                if code := callable(function := resolve_ref(hook.get(key))) and code_tags(function):
                    roles[code[tag.CODE_FILE], code[tag.CODE_FUNCTION]] = role
    return roles


def _place_of(filtered: Filtered) -> Frame | None:
    table, _, column = filtered.column.partition(".")
    for mapper in filtered.registry.mappers:
        if getattr(mapper.local_table, "name", None) == table and not mapper.single:
            return source_lines.column_of(mapper.class_, column)
    return None


def _describe(parts: tuple[Part, ...]) -> str:
    roles = _hooks() if any(isinstance(part.source, Stack) for part in parts) else {}
    entries = []
    for source, counts, table, many, is_filter, depth in parts:
        if isinstance(source, Filtered):
            if not (place := _place_of(source)):
                continue
            entry = Declared(declared.COLUMN, source.column, "", place)
        elif not isinstance(source, Stack):
            entry = declaration_of(source)
            if entry.what == declared.OPTION and entry.setting != "joined":
                entry = declaration_of((source[0], None))  # That option was for another query.
        else:
            frames = [link.frame for link in source.links() if link.frame]
            if hook := next((at for at in frames if at[::2] in roles), None):
                entry = Declared(declared.HOOK, hook.function, roles[hook[::2]], hook, table, many)
            elif frames and not is_filter:
                entry = Declared(declared.JOIN, table, "", frames[0], table, many)
            else:
                continue
        entries.append(Declared._make((*entry[:-4], depth, *(counts or (0, 0, 0)))))
    return format_declared(entries[:MAX_PARTS])


def _mark(ledger: Ledger, query: Any) -> None:
    caller = sys._getframe(3)
    if caller.f_globals.get("__name__") != "sqlalchemy.orm.strategies":  # a loader's own join
        join = query._setup_joins[-1], ledger.stack(caller)
        vars(query)[JOINED] = (*vars(query).get(JOINED, ()), join)


def install(probe: Probe) -> None:
    describe = functools.partial(probe.safely, _describe)

    def note(ledger: Ledger, statement: Statement, execution: Any, rows: Any = ()) -> None:
        node = statement.named_node
        if execution.invoked_statement is None or node.subject_of(tag.PARTS):
            return
        if parts := tuple(_parts(ledger, execution, rows)):
            node.defer(tag.PARTS, describe, parts)

    def note_large(ledger: Ledger, statement: Statement, execution: Any, rows: Any) -> None:
        # Most statements have one narrow row for each object, and need only this one pass.
        if len(rows) >= LEAST_ROWS and _repeat_an_object(execution, rows):
            note(ledger, statement, execution, rows)
        elif statement.named_node.get(tag.WIDEST_COLUMNS, ""):
            note(ledger, statement, execution)

    def joining(original: Function) -> Function:
        @functools.wraps(original)
        def join(query: Any, /, *args: Any, **kwargs: Any) -> Any:
            joined = original(query, *args, **kwargs)
            if (ledger := current()) and ledger.detailed:
                probe.safely(_mark, ledger, joined)
            return joined

        return join

    probe.patch("sqlalchemy.orm:Query.join", joining)
    probe.patch("sqlalchemy.sql:Select.join", joining)
    statements.watch_fetches(probe, note_large)
    probe.plan(lambda: examined.ON_PLAN.append(functools.partial(probe.safely, note)))
