"""Reads the lines around a frame from a Neutron that is shown to be the one that ran."""

import ast
import importlib.metadata
import importlib.util
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from neutron_perf.traces.frames import Frame

LINES_BEFORE, LINES_AFTER = 8, 4
_PACKAGE = "neutron"


class NoSource(Exception):
    """Its text says why the lines cannot be shown."""


class Source:
    def __init__(self, checkout: Path | None, *, ran_a_release: bool) -> None:
        """Without a checkout, the installed Neutron serves for traces of its own version."""
        self._checkout = checkout
        self._ran_a_release = ran_a_release

    def excerpt(self, place: Frame, version: str, ran: Iterable[Frame]) -> str:
        """Numbered lines, with the place's marked. `ran` are frames that the source must have."""
        folder = self._checkout or self._installed(version)
        if not _is_neutrons(place):
            raise NoSource(f"{place.file} is not a part of Neutron")
        # A version number does not tell of patches. Frames that fit are better evidence.
        for frame in filter(_is_neutrons, ran):
            name = frame.function.rpartition(".")[2]
            ranges = _read(folder / frame.file)[1].get(name, ())
            if name.isidentifier() and not any(frame.line in lines for lines in ranges):
                raise NoSource(f"the source here is not the one that ran, for it lacks {frame}")
        lines = _read(folder / place.file)[0]
        if not 0 < place.line <= len(lines):
            raise NoSource(f"the source here is not the one that ran, for it lacks {place}")
        shown = range(
            max(place.line - LINES_BEFORE, 1), min(place.line + LINES_AFTER, len(lines)) + 1
        )
        return "\n".join(
            f"{'>' if n == place.line else ' '}{n:5} {lines[n - 1]}".rstrip() for n in shown
        )

    def _installed(self, version: str) -> Path:
        spec = importlib.util.find_spec(_PACKAGE)
        if not self._ran_a_release:
            raise NoSource("the run was of a checkout or of a patched Neutron")
        if not spec or not spec.origin:
            raise NoSource("Neutron is not installed here")
        try:
            installed = importlib.metadata.version(_PACKAGE)
        except importlib.metadata.PackageNotFoundError:
            installed = "of no known version"
        if installed != version:
            ran = f"Neutron {version}" if version else "an unknown version"
            raise NoSource(f"the trace is of {ran}, and the Neutron here is {installed}")
        return Path(spec.origin).parents[1]


def _is_neutrons(frame: Frame) -> bool:
    """A trace is input, so it must not lead to any other file."""
    *folders, name = frame.file.split("/")
    is_plain = all(part.replace("-", "_").isidentifier() for part in folders)
    return folders[:1] == [_PACKAGE] and is_plain and name.endswith(".py") and name.isprintable()


@lru_cache(maxsize=256)
def _read(file: Path) -> tuple[list[str], dict[str, list[range]]]:
    """Its lines, and those of each function and class. Nothing if it cannot be read."""
    try:
        text = file.read_text(encoding="utf-8")
        tree = ast.parse(text)
    except (OSError, ValueError, SyntaxError):
        return [], {}
    ranges: dict[str, list[range]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            first = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
            ranges.setdefault(node.name, []).append(range(first, (node.end_lineno or first) + 1))
    return text.split("\n"), ranges
