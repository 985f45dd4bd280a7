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

STOCK = {
    package: Path(importlib.util.find_spec(package).origin).parent
    for package in ("neutron", "ovsdbapp")
}


@contextlib.contextmanager
def private_copy():
    """Gives a folder that holds the packages. A server that runs it can have functions swapped."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder).resolve()
        for package, stock in STOCK.items():
            shutil.copytree(stock, copy / package, ignore=shutil.ignore_patterns("tests"))
        shutil.copy(swapper.__file__, copy)
        with open(copy / "neutron/__init__.py", "a") as file:
            file.write(f"import swapper\nswapper.listen({str(copy)!r})\n")
        yield copy


@contextlib.contextmanager
def server_with(bug, stock_lab, *, from_its_start=False):
    """Gives a lab that has the bug. `stock_lab` runs a private copy."""
    copy = stock_lab.neutron_folder
    file, stock, planted = copy / bug.package / bug.file, stock_source(bug), planted_source(bug)
    starts_anew = from_its_start or _outline(planted) != _outline(stock)
    file.write_text(planted)
    try:
        if starts_anew:
            with Lab(stock_lab.settings) as lab:
                yield lab
        else:
            _swap(stock_lab, file, stock)
            yield stock_lab
    finally:
        shutil.copy2(STOCK[bug.package] / bug.file, file)
        if not starts_anew:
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
    return (STOCK[bug.package] / bug.file).read_text()


def planted_source(bug):
    text = stock_source(bug)
    for old, new in bug.edits.items():
        assert text.count(old) == 1, f"{bug.name}: {old!r} stands {text.count(old)} times"
        text = text.replace(old, new)
    return text


def lines_of_fix(bug, source):
    """By file, as a finding names it. `source` is that of the bug's own file."""
    lines = {f"{bug.package}/{bug.file}": lines_of(bug.places, source)}
    if bug.elsewhere:
        file, places = bug.elsewhere
        lines[f"{bug.package}/{file}"] = lines_of(places, (STOCK[bug.package] / file).read_text())
    return lines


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
