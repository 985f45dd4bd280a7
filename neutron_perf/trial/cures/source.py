"""Reads Neutron's source as syntax trees, and makes small edits that keep its layout."""

import ast
import difflib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from neutron_perf.trial import diffs
from neutron_perf.trial.change import Build

WIDTH = 79
ORM_IMPORT = "from sqlalchemy import orm"


class Splice(NamedTuple):
    start: int
    end: int
    text: str


@dataclass
class File:
    name: str  # such as neutron/db/l3_db.py
    text: str

    @cached_property
    def tree(self) -> ast.Module:
        return ast.parse(self.text)

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    def _offset(self, line: int, byte: int) -> int:
        column = len(self.lines[line - 1].encode()[:byte].decode())
        return sum(map(len, self.lines[: line - 1])) + line - 1 + column

    def start(self, node: Any) -> int:
        return self._offset(node.lineno, node.col_offset)

    def end(self, node: Any) -> int:
        return self._offset(node.end_lineno, node.end_col_offset)

    def replacing(self, node: ast.AST, text: str) -> Splice:
        return Splice(self.start(node), self.end(node), text)

    def before(self, node: ast.AST, text: str) -> Splice:
        return Splice(self.start(node), self.start(node), text)

    def after(self, node: ast.AST, text: str) -> Splice:
        return Splice(self.end(node), self.end(node), text)

    def with_keyword(self, call: ast.Call, name: str, value: str) -> Splice:
        """Sets one. It gets a line of its own if it would make another too long."""
        arguments: list[Any] = sorted([*call.args, *call.keywords], key=self.start)
        text, indent = f"{name}={value}", " " * arguments[0].col_offset
        old = keyword(call, name)
        before = arguments[arguments.index(old) - 1] if old else arguments[-1]
        if old:
            width = len(self.lines[old.lineno - 1]) + len(text) - self.end(old) + self.start(old)
            if width <= WIDTH or old is arguments[0] or before.end_lineno != old.lineno:
                return self.replacing(old, text)
            return Splice(self.end(before), self.end(old), f",\n{indent}{text}")
        fits = len(self.lines[before.end_lineno - 1]) + len(f", {text}") <= WIDTH
        return self.after(before, f", {text}" if fits else f",\n{indent}{text}")

    def importing_orm(self) -> list[Splice]:
        """Among the libraries, in the order that Neutron's style check wants."""
        if ORM_IMPORT in self.lines:
            return []
        imports = [each for each in self.tree.body if isinstance(each, ast.Import | ast.ImportFrom)]
        own = self.name.partition("/")[0] + "."
        earlier = [
            each
            for each in imports
            if _imported(each) < "sqlalchemy.orm" and not _imported(each).startswith(own)
        ]
        if earlier:
            return [self.after(earlier[-1], f"\n{ORM_IMPORT}")]
        return [self.before(imports[0], f"{ORM_IMPORT}\n\n")]

    def diff(self, *splices: Splice) -> str:
        text = self.text
        for start, end, new in sorted(splices, reverse=True):
            text = text[:start] + new + text[end:]
        return diff_of(self.name, self.text, text)


def _imported(node: ast.Import | ast.ImportFrom) -> str:
    return ".".join(filter(None, [getattr(node, "module", ""), node.names[0].name]))


def diff_of(name: str, old: str | None, new: str) -> str:
    """Without an old text, the file is new."""
    before, after = ((text or "").splitlines(keepends=True) for text in (old, new))
    origin = "/dev/null" if old is None else f"a/{name}"
    lines = difflib.unified_diff(before, after, origin, f"b/{name}")
    ending = "\n\\ No newline at end of file\n"
    return "".join(line if line.endswith("\n") else line + ending for line in lines)


def read(build: Build, name: str) -> File:
    return File(name, build.path_of(name).read_text(encoding="utf-8"))


def server_files(build: Build) -> list[File]:
    found = []
    for package in ("neutron", "neutron_lib"):
        root = build.path_of(package)
        names = sorted(str(path.relative_to(root.parent)) for path in root.rglob("*.py"))
        found += [read(build, name) for name in names if diffs.runs_in_server(name)]
    return [file for file in found if "/migration/" not in file.name]


def keyword(call: ast.Call, name: str) -> ast.keyword | None:
    return next((each for each in call.keywords if each.arg == name), None)


def last_name(node: ast.AST) -> str:
    """Port, for Port, models_v2.Port and 'Port'."""
    if isinstance(node, ast.Constant):
        return str(node.value).rpartition(".")[2]
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def calls(node: ast.AST, *names: str) -> Iterator[ast.Call]:
    for each in ast.walk(node):
        if isinstance(each, ast.Call) and last_name(each.func) in names:
            yield each


def classes(file: File) -> Iterator[ast.ClassDef]:
    return (node for node in ast.walk(file.tree) if isinstance(node, ast.ClassDef))


def member(model: ast.ClassDef, name: str) -> ast.stmt | None:
    """The assignment or method in its body."""
    for node in model.body:
        targets = node.targets if isinstance(node, ast.Assign) else [getattr(node, "target", node)]
        if name in (getattr(node, "name", ""), *map(last_name, targets)):
            return node
    return None
