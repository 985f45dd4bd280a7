"""The relationships that lead to a statement, and the loader options that override them."""

import dis
import functools
import sys
from collections.abc import Sequence
from typing import Any

from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.database import source_lines, statements
from neutron_perf.recording.callers import Stack
from neutron_perf.recording.ledger import Ledger, current
from neutron_perf.recording.loops import line_at
from neutron_perf.recording.nodes import Statement
from neutron_perf.traces import declared
from neutron_perf.traces import tags as tag
from neutron_perf.traces.declared import Declared, format_declared
from neutron_perf.traces.frames import Frame

# An attribute of the query for a dynamic relationship. SQLAlchemy's copies of the query keep it.
DYNAMIC = "_neutron_perf_dynamic"
_SYNONYMS = {True: "select", False: "joined", None: "noload"}

# A relationship, and the strategy and stack of an option that was given for it.
Loader = tuple[Any, tuple[str, Stack] | None]


def loaders_of(ledger: Ledger, path: Sequence[Any]) -> tuple[Loader, ...]:
    """In SQLAlchemy's paths, entities and relationships alternate."""
    options = ledger.loader_options
    return tuple([(each, options.get(each) or options.get("*")) for each in path[1::2]])


def declaration_of(loader: Loader) -> Declared:
    relationship, option = loader
    entry = _declared(relationship)
    if option and option[0] != entry.setting and (place := _giver(option[1], relationship.key)):
        return entry._replace(what=declared.OPTION, setting=option[0], place=place)
    return entry


def _giver(stack: Stack, attribute: str) -> Frame | None:
    """The line that names the attribute. The functions beneath it only pass the option on."""
    links = [(link.frame, link.code) for link in stack.links() if link.frame and link.code]
    for frame, code in links:
        if attribute in code.co_names:
            uses = (each for each in dis.get_instructions(code) if each.argval == attribute)
            lines = [line_at(code, each.offset) for each in uses]
            return frame._replace(line=min(lines, key=lambda line: abs(line - frame.line)))
    return links[0][0] if links else None


@functools.lru_cache(maxsize=2048)
def _declared(relationship: Any) -> Declared:
    def attribute(of: Any) -> source_lines.Attribute:
        return source_lines.attribute_of(of.parent.class_, of.key, of.mapper.class_.__module__)

    origin = next((each for each in relationship._reverse_property if each.backref), None)
    return Declared(
        declared.RELATIONSHIP,
        str(relationship),
        _SYNONYMS.get(relationship.lazy, relationship.lazy),
        attribute(origin).backref if origin else attribute(relationship).place,
        str(getattr(relationship.target, "name", "")),
        bool(relationship.uselist),
    )


def _describe(loaders: tuple[Loader, ...]) -> str:
    return format_declared(declaration_of(each) for each in loaders if hasattr(each[0], "lazy"))


def _note_options(ledger: Ledger, options: tuple[Any, ...]) -> None:
    caller = sys._getframe(3)
    if str(caller.f_globals.get("__name__")).startswith("sqlalchemy."):  # It hands them on.
        return
    stack = ledger.stack(caller)
    for option in options:
        for load in getattr(option, "context", None) or (option,):
            if strategy := dict(getattr(load, "strategy", None) or ()).get("lazy"):
                last = load.path[-1]
                key = "*" if isinstance(last, str) else load.path[-2]
                ledger.loader_options[key] = strategy, stack


def install(probe: Probe) -> None:
    describe = functools.partial(probe.safely, _describe)

    def note_path(ledger: Ledger, statement: Statement, execution: Any, rows: Any) -> None:
        state: Any = getattr(execution.compiled, "compile_state", None)
        if not hasattr(state, "current_path") or state.compile_options._for_refresh_state:
            return
        path = state.current_path.path or vars(execution.invoked_statement).get(DYNAMIC, ())
        if len(path) > 1:
            loaders = loaders_of(ledger, path)
            relationship, option = loaders[-1]
            # An option that does not agree with this load was for another query.
            if option and (option[0] == "select") != statement.node.get(tag.LAZY_LOAD, False):
                loaders = (*loaders[:-1], (relationship, None))
            statement.named_node.defer(tag.LOADED_BY, describe, loaders)

    def giving_options(original: Function) -> Function:
        @functools.wraps(original)
        def options(query: Any, /, *given: Any) -> Any:
            if given and (ledger := current()) and ledger.detailed:
                probe.safely(_note_options, ledger, given)
            return original(query, *given)

        return options

    def mark_dynamic(collection: Any, query: Any) -> None:
        vars(query)[DYNAMIC] = (None, collection.attr.parent_token)

    def dynamic(original: Function) -> Function:
        @functools.wraps(original)
        def generate(collection: Any, /, *args: Any, **kwargs: Any) -> Any:
            query = original(collection, *args, **kwargs)
            if current() is not None:
                probe.safely(mark_dynamic, collection, query)
            return query

        return generate

    probe.patch("sqlalchemy.orm:Query.options", giving_options)
    probe.patch("sqlalchemy.sql:Select.options", giving_options)
    probe.patch("sqlalchemy.orm.dynamic:AppenderQuery._generate", dynamic)
    statements.watch_fetches(probe, note_path)
