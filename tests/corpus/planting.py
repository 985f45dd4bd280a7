"""Puts a bug into a private copy of Neutron, and finds the lines that its fix changed."""

import ast
import contextlib
import importlib.util
import os
import shutil
import tempfile
from pathlib import Path

from neutron_perf.lab import Lab
from tests.corpus import swapper
from tests.lab.traces import eventually

STOCK = Path(importlib.util.find_spec("neutron").origin).parent


@contextlib.contextmanager
def private_copy():
    """Gives a folder that holds neutron/. A server that runs it can have its functions swapped."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder).resolve()
        shutil.copytree(STOCK, copy / "neutron", ignore=shutil.ignore_patterns("tests"))
        shutil.copy(swapper.__file__, copy)
        with open(copy / "neutron/__init__.py", "a") as file:
            file.write(f"import swapper\nswapper.listen({str(copy)!r})\n")
        yield copy


@contextlib.contextmanager
def server_with(bug, stock_lab):
    """Gives a lab that has the bug. `stock_lab` runs a private copy."""
    copy = stock_lab.neutron_folder
    file, stock, planted = copy / "neutron" / bug.file, stock_source(bug), planted_source(bug)
    file.write_text(planted)
    try:
        if _outline(planted) != _outline(stock):
            with Lab(stock_lab.settings) as lab:
                yield lab
        else:
            _swap(stock_lab, file, stock)
            yield stock_lab
    finally:
        shutil.copy2(STOCK / bug.file, file)
        if _outline(planted) == _outline(stock):
            _swap(stock_lab, file, planted)


def forget_slow_calls(lab):
    file = lab.neutron_folder / "neutron/__init__.py"
    _swap(lab, file, file.read_text())


def _swap(lab, file, earlier):
    order = lab.neutron_folder / swapper.ORDER
    order.write_text(f"{file}\n{earlier}")
    [server] = lab.pids["api"]
    os.kill(server, swapper.SIGNAL)
    eventually(lambda: not order.exists())


def _outline(source):
    """All but the bodies of its functions."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            node.body = []
    return ast.dump(tree)


def stock_source(bug):
    return (STOCK / bug.file).read_text()


def planted_source(bug):
    text = stock_source(bug)
    for old, new in bug.edits.items():
        assert text.count(old) == 1, f"{bug.name}: {old!r} stands {text.count(old)} times"
        text = text.replace(old, new)
    return text


def lines_of(places, source):
    """The lines of these functions, attributes and policy rules."""
    lines = set()

    def visit(node, prefix):
        for child in ast.iter_child_nodes(node):
            name = getattr(child, "name", None)
            if isinstance(child, ast.Assign):
                name = getattr(child.targets[0], "id", None)
            elif isinstance(child, ast.Call):
                name = next((ast.unparse(k.value) for k in child.keywords if k.arg == "name"), "")
            if f"{prefix}{name}".strip("'") in places.split():
                lines.update(range(child.lineno, child.end_lineno + 1))
            visit(child, f"{child.name}." if isinstance(child, ast.ClassDef) else prefix)

    visit(ast.parse(source), "")
    return lines
