"""Marks the code that runs, in chosen files. Unlike a tracer, it costs other files nothing.

Each statement, and each part of an expression that may be skipped, sets one byte of a file.
"""

import ast
import json
import mmap
import os
from collections import defaultdict
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any, NamedTuple

from neutron_perf.trial.inside import WATCHED_VARIABLE

BYTES = "__reached__"
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.GeneratorExp)


class Mark(NamedTuple):
    lines: range  # A later mark takes its lines from an earlier one.
    owner: str  # the outermost class round it, if there is one
    declares: bool  # It runs as the module is imported, which does not show that it is used.


class Marker:
    """Changes the tree. Both the server and its owner run it, and so agree on the numbers."""

    def __init__(self, source: bytes) -> None:
        self.tree = ast.parse(source)
        self.marks: list[Mark] = []
        self.docstrings: set[int] = set()
        self.constants: list[tuple[str, Mark]] = []  # by name, of the module and its classes
        self.readers: dict[str, set[int]] = defaultdict(set)  # the lines that read each name
        self._text = source.splitlines()
        self._visit(self.tree, "", True)
        ast.fix_missing_locations(self.tree)

    def _visit(self, node: Any, owner: str, on_import: bool) -> None:
        if isinstance(node, ast.ClassDef):
            owner = owner or node.name
        match node:
            case ast.Name(name, ast.Load()) | ast.Attribute(_, name, ast.Load()):
                self.readers[name].add(node.lineno)
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)) if on_import:
                self.constants.append((name, Mark(_lines(node), owner, True)))
        inside = on_import and not isinstance(node, (*_FUNCTIONS, ast.Lambda))
        for field, value in ast.iter_fields(node):
            children = value if isinstance(value, list) else [value]
            if children and isinstance(children[0], ast.stmt):
                setattr(node, field, self._block(node, children, owner, inside))
                continue
            for position, child in enumerate(children):
                if isinstance(child, ast.expr) and _may_be_skipped(node, field, position):
                    children[position] = self._expression(child, owner, inside)
                if isinstance(child, ast.AST):
                    self._visit(child, owner, inside)
            setattr(node, field, children if isinstance(value, list) else children[0])

    def _block(self, parent: Any, block: list[Any], owner: str, on_import: bool) -> list[ast.stmt]:
        marked: list[ast.stmt] = []
        if _is_docstring(block[0]):
            self.docstrings.update(_lines(block[0]))
            marked.append(block.pop(0))
        if isinstance(parent, (*_FUNCTIONS, ast.ExceptHandler)):
            # A signature or an `except` counts only once its body has been entered.
            marked.append(self._statement(parent, owner, False))
        for statement in block:
            if getattr(statement, "module", "") != "__future__":
                is_import = isinstance(statement, ast.Import | ast.ImportFrom)
                its = owner or (statement.name if isinstance(statement, ast.ClassDef) else "")
                marked.append(self._statement(statement, its, on_import and not is_import))
            self._visit(statement, owner, on_import)
            marked.append(statement)
        return marked

    def _statement(self, node: Any, owner: str, declares: bool) -> ast.stmt:
        return ast.Expr(self._setter(node, Mark(_lines(node), owner, declares)))

    def _expression(self, node: ast.expr, owner: str, declares: bool) -> ast.expr:
        lines = _lines(node)
        before = self._text[node.lineno - 1][: node.col_offset].strip(b" \t(")
        if before not in (b"", b"and", b"or", b"else", b"if"):  # The line starts with other code.
            lines = lines[1:]
        setter = self._setter(node, Mark(lines, owner, declares))
        return ast.copy_location(ast.BoolOp(ast.Or(), [setter, node]), node)

    def _setter(self, node: ast.AST, mark: Mark) -> ast.expr:
        self.marks.append(mark)
        method = ast.Attribute(ast.Name(BYTES, ast.Load()), "__setitem__", ast.Load())
        arguments: list[ast.expr] = [ast.Constant(len(self.marks) - 1), ast.Constant(1)]
        return ast.copy_location(ast.Call(method, arguments, []), node)


def _may_be_skipped(node: ast.AST, field: str, position: int) -> bool:
    if isinstance(node, ast.BoolOp):
        return position > 0
    if isinstance(node, ast.IfExp | ast.Lambda):
        return field in ("body", "orelse")
    if isinstance(node, (*_COMPREHENSIONS, ast.DictComp, ast.comprehension)):
        return field in ("elt", "key", "value", "ifs")
    return False


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _lines(node: Any) -> range:
    first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    return range(first, node.end_lineno + 1)


def install() -> None:
    with open(os.environ[WATCHED_VARIABLE], encoding="utf-8") as listing:
        watched: dict[str, str] = json.load(listing)
    names = {os.path.basename(path) for path in watched}
    execute = SourceFileLoader.exec_module

    def execute_marked(loader: SourceFileLoader, module: ModuleType) -> None:
        path = loader.path
        if os.path.basename(path) not in names or os.path.realpath(path) not in watched:
            return execute(loader, module)
        with open(watched[os.path.realpath(path)], "r+b") as file:
            vars(module)[BYTES] = mmap.mmap(file.fileno(), 0)
        tree = Marker(loader.get_data(path)).tree
        return exec(compile(tree, path, "exec", dont_inherit=True), vars(module))

    SourceFileLoader.exec_module = execute_marked  # type: ignore[assignment,method-assign]
