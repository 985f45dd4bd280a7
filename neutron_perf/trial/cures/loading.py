"""Writes other ways to load a relationship: in its declaration, and for one query."""

import ast
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from neutron_perf.basics.errors import UserError
from neutron_perf.traces.frames import Frame
from neutron_perf.trial.cures.candidate import LOADS, ROWS, STATEMENTS, Candidate, Lead
from neutron_perf.trial.cures.source import File, calls, classes, keyword, last_name, member

# Neutron has given up `subquery`, which runs the whole query again.
OPTIONS = {"selectin": "selectinload", "joined": "joinedload", "select": "lazyload"}
MAX_QUERIES = 2
_SYNONYMS: dict[object, str] = {True: "select", False: "joined", None: "noload"}
_MAKE_A_QUERY = ("query", "query_with_hooks", "get_collection_query")
_RUN_A_QUERY = ("get_collection", "get_by_id")  # They take no option but `lazy_fields`.

Function = ast.FunctionDef


class Relationship(NamedTuple):
    file: File
    node: ast.expr  # the call of relationship() or backref(), or a backref's bare name

    @property
    def strategy(self) -> str:
        lazy = keyword(self.node, "lazy") if isinstance(self.node, ast.Call) else None
        value = getattr(lazy.value, "value", "") if lazy else "select"
        return _SYNONYMS.get(value, str(value))


def declaration(files: Sequence[File], lead: Lead) -> Relationship:
    """That of the model itself, or else of the nearest class that it inherits from."""
    declaring = [file for file in files if lead.key in file.text and "relationship(" in file.text]
    names = [lead.owner]
    for name in names:
        for file in declaring:
            if node := next(_declared_in(file, name, lead.key), None):
                return Relationship(file, node)
        holders = (file for file in files if f"class {name}(" in file.text)
        models = (each for file in holders for each in classes(file) if each.name == name)
        bases = [last_name(base) for model in models for base in model.bases]
        names += [base for base in dict.fromkeys(bases) if base not in names]
    raise UserError(
        f"this Neutron declares no relationship {lead.name}; "
        "--source or --base-release names the one that the finding is of"
    )


def _declared_in(file: File, model: str, key: str) -> Iterator[ast.expr]:
    for each in classes(file):
        if each.name == model and (own := member(each, key)):
            yield from calls(own, "relationship")
    for call in calls(file.tree, "relationship"):
        if (backref := keyword(call, "backref")) and model in map(last_name, call.args[:1]):
            node = backref.value
            if last_name(node.args[0] if isinstance(node, ast.Call) else node) == key:
                yield node


def candidates(files: Sequence[File], lead: Lead, ran: Collection[Frame]) -> Iterator[Candidate]:
    """`ran` are the lines at which the finding's operation runs statements."""
    declared = declaration(files, lead)
    file, node = declared
    for strategy in OPTIONS:
        if strategy == declared.strategy:
            continue
        if isinstance(node, ast.Call):
            diff = file.diff(file.with_keyword(node, "lazy", repr(strategy)))
        else:
            indent = " " * (node.col_offset + len("orm.backref("))
            backref = f"orm.backref({lead.key!r},\n{indent}lazy={strategy!r})"
            diff = file.diff(file.replacing(node, backref), *file.importing_orm())
        title = f"Declare {lead.name} with lazy={strategy!r}"
        yield Candidate(title, diff, _measure(declared.strategy))

    functions = _functions(files, ran)
    queries = (found for each in functions if (found := list(_for_query(*each, lead, declared))))
    for found in islice(queries, MAX_QUERIES):
        yield from found


def _measure(stock_strategy: str) -> str:
    return {"joined": ROWS, "dynamic": STATEMENTS}.get(stock_strategy, LOADS)


def _functions(files: Sequence[File], ran: Collection[Frame]) -> Iterator[tuple[File, Function]]:
    """Those that hold the lines, and what they call in their own file, which may make the query."""
    for file in files:
        if not (lines := [frame.line for frame in ran if frame.file == file.name]):
            continue
        every: list[Any] = [each for each in ast.walk(file.tree) if isinstance(each, Function)]
        own = [each for each in every if any(each.lineno <= n <= each.end_lineno for n in lines)]
        called = [each for each in every if any(any(calls(its, each.name)) for its in own)]
        yield from ((file, function) for function in dict.fromkeys([*own, *called]))


def _for_query(
    file: File, function: Function, lead: Lead, declared: Relationship
) -> Iterator[Candidate]:
    def candidate(strategy: str, diff: str, stock: str = declared.strategy) -> Candidate:
        title = f"Give {lead.name} {OPTIONS[strategy]}() in {function.name}"
        return Candidate(title, diff, _measure(stock))

    for old, name in (OPTIONS | {"subquery": "subqueryload"}).items():
        for call in calls(function, name):
            is_ours = call.args and f".{ast.unparse(call.args[0])}".endswith(f".{lead.name}")
            if is_ours and isinstance(call.func, ast.Attribute):
                for strategy in sorted(OPTIONS.keys() - {old}):
                    option = f"{ast.unparse(call.func.value)}.{OPTIONS[strategy]}"
                    yield candidate(strategy, file.diff(file.replacing(call.func, option)), old)
                return

    for call in calls(function, *_MAKE_A_QUERY, *_RUN_A_QUERY):
        model = next((each for each in call.args if last_name(each) == lead.owner), None)
        if model is None or declared.strategy == "dynamic":  # which takes no options
            continue
        attribute = f"{ast.unparse(model)}.{lead.key}"
        statements = (each for each in ast.walk(function) if isinstance(each, ast.stmt))
        holder = [each for each in statements if call in ast.walk(each)][-1]
        indent = " " * holder.col_offset
        if last_name(call.func) in _MAKE_A_QUERY:
            for strategy in sorted(OPTIONS.keys() - {declared.strategy}):
                options = f".options(\n{indent}    orm.{OPTIONS[strategy]}({attribute}))"
                splices = file.after(call, options), *file.importing_orm()
                yield candidate(strategy, file.diff(*splices))
        elif declared.strategy != "select" and not keyword(call, "lazy_fields"):
            naming = file.before(holder, f"lazy_fields = [{attribute}]\n{indent}")
            giving = file.with_keyword(call, "lazy_fields", "lazy_fields")
            yield candidate("select", file.diff(naming, giving))
        return
