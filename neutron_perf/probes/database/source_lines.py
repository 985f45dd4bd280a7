"""Finds declarations in source files, since they ran before the plugin was loaded.

Each file is read once, at export.
"""

import ast
import sys
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from neutron_perf.recording.callers import relative_file
from neutron_perf.traces.frames import Frame


class Attribute(NamedTuple):
    place: Frame  # of its `lazy=`, if it has one
    backref: Frame  # likewise


class Index(NamedTuple):
    attributes: dict[tuple[str, str], Attribute]  # by class and name
    classes: dict[str, Frame]
    rules: dict[str, Frame]  # policy rules, by name


def attribute_of(owner: type, name: str, other_module: str) -> Attribute:
    """In the class or a mixin, or assigned to the class later. Failing that, the class's line."""
    for cls in owner.__mro__:
        for module in (cls.__module__, other_module):
            if found := index_of(module).attributes.get((cls.__name__, name)):
                return found
    return Attribute(_class_line(owner), _class_line(owner))


def column_of(owner: type, name: str) -> Frame:
    """A mixin's column serves many tables, so for that it is the class's line."""
    found = index_of(owner.__module__).attributes.get((owner.__name__, name))
    return found.place if found else _class_line(owner)


def _class_line(owner: type) -> Frame:
    unread = Frame(owner.__module__.replace(".", "/") + ".py", 0, owner.__name__)
    return index_of(owner.__module__).classes.get(owner.__name__, unread)


@lru_cache(maxsize=1024)
def index_of(module: str) -> Index:
    index = Index({}, {}, {})
    path = getattr(sys.modules.get(module), "__file__", None) or ""
    try:
        tree = ast.parse(Path(path).read_bytes())
    except (OSError, SyntaxError, ValueError):
        return index
    file = relative_file(path, module)
    for scope, statement in _statements(tree, "<module>"):
        if isinstance(statement, ast.ClassDef):
            index.classes[statement.name] = Frame(file, statement.lineno, statement.name)
            continue
        function = statement.name if isinstance(statement, ast.FunctionDef) else scope
        for call in ast.walk(statement):
            if not isinstance(call, ast.Call):
                continue
            if _last_name(call.func).endswith("RuleDefault"):
                name, check = _argument(call, "name", 0), _argument(call, "check_str", 1)
                if isinstance(name, ast.Constant):
                    rule = str(name.value)
                    index.rules[rule] = Frame(file, (check or call).lineno, rule)
            elif _last_name(call.func).endswith(("relationship", "Column")):
                lines = (_lazy_line(call), _lazy_line(_argument(call, "backref") or call))
                for key in _names(statement, scope):
                    index.attributes[key] = Attribute(*(Frame(file, n, function) for n in lines))
    return index


def _statements(parent: ast.AST, scope: str) -> Iterator[tuple[str, ast.stmt]]:
    """Those of the module and its classes, each with the name of what holds it."""
    for child in ast.iter_child_nodes(parent):
        if isinstance(child, ast.ClassDef | ast.FunctionDef | ast.Assign | ast.AnnAssign):
            yield scope, child
        if isinstance(child, ast.ClassDef):
            yield from _statements(child, child.name)
        elif isinstance(child, ast.If | ast.Try):
            yield from _statements(child, scope)


def _names(statement: ast.stmt, scope: str) -> Iterator[tuple[str, str]]:
    if isinstance(statement, ast.FunctionDef):
        yield scope, statement.name
    for target in getattr(statement, "targets", None) or [getattr(statement, "target", None)]:
        if isinstance(target, ast.Name):
            yield scope, target.id
        elif isinstance(target, ast.Attribute):
            yield _last_name(target.value), target.attr


def _last_name(node: ast.expr) -> str:
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def _argument(call: ast.Call, name: str, position: int | None = None) -> ast.expr | None:
    if position is not None and position < len(call.args):
        return call.args[position]
    return next((keyword.value for keyword in call.keywords if keyword.arg == name), None)


def _lazy_line(node: ast.expr) -> int:
    return ((isinstance(node, ast.Call) and _argument(node, "lazy")) or node).lineno
