"""Reads a series of patches, and chooses among them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from neutron_perf.basics.errors import UserError

NEUTRON = "neutron"
# The folder of each library's series, and the package that it changes.
LIBRARIES = {"neutron-lib": "neutron_lib", "oslo.policy": "oslo_policy"}
# A checkout has these beside its package. An installation does not.
DOCUMENTS = ("api-ref", "doc", "releasenotes")

_GIT_HEADER = r"^diff --git (\S+) (\S+)$"
_PLAIN_HEADER = r"^--- (\S+).*\n\+\+\+ (\S+).*\n@@ "
_NEEDS = re.compile(r"^Needs:(.*)", re.MULTILINE)
_NUMBERS = re.compile(r"(?:(.+)/)?(\d{1,9})(?:-(\d{1,9}))?", re.ASCII)


@dataclass(frozen=True, eq=False)
class Patch:
    path: Path
    package: str
    needs: frozenset[int]  # numbers in the same series
    diffs: tuple[tuple[Path, str], ...]  # each file, and its part of the text

    @property
    def library(self) -> str:
        """Empty for Neutron itself."""
        return next((name for name, its in LIBRARIES.items() if its == self.package), "")

    @property
    def name(self) -> str:
        return f"{self.library}/{self.path.name}".lstrip("/")

    @property
    def number(self) -> int:
        digits = re.match(r"[0-9]+", self.path.name)
        return int(digits[0]) if digits else -1

    @property
    def migrates(self) -> bool:
        return any("alembic_migrations" in file.parts for file, _ in self.diffs)

    def depends_on(self, other: "Patch") -> bool:
        return other.package == self.package and other.number in self.needs


def read_series(series: Path) -> list[Patch]:
    paths = sorted(series.absolute().glob("*.patch"))
    if not paths:
        raise UserError(f"{series} holds no *.patch files")
    patches = [_read(path) for path in paths]
    for patch in patches:
        if missing := patch.needs - {other.number for other in patches}:
            raise UserError(f"{patch.name} needs patch {min(missing)}, which is not in {series}")
    return patches


def _read(path: Path) -> Patch:
    try:
        text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    headers = list(re.finditer(_GIT_HEADER, text, re.MULTILINE))
    headers = headers or list(re.finditer(_PLAIN_HEADER, text, re.MULTILINE))
    if not headers:
        raise UserError(f"{path.name} is not a unified diff in ASCII or UTF-8")
    diffs = []
    for header, end in zip(headers, [*(each.start() for each in headers[1:]), None], strict=True):
        diff = text[header.start() : end]
        inner = re.findall(_PLAIN_HEADER, diff, re.MULTILINE)
        names = {*header.groups(), *(name for pair in inner for name in pair)} - {"/dev/null"}
        files = {Path(name.partition("/")[2]) for name in names}
        if len(files) != 1:
            raise UserError(f"{path.name} renames a file: make it with --no-renames")
        diffs.append((files.pop(), diff))

    tops = ["".join(file.parts[:1]) for file, _ in diffs]
    package = next((top for top in tops if top in (NEUTRON, *LIBRARIES.values())), NEUTRON)
    for (file, _), top in zip(diffs, tops, strict=True):
        if top not in (package, *DOCUMENTS) or ".." in file.parts:
            raise UserError(f"{path.name} changes {file}, which is outside {package}/")
    needs = re.findall(r"\b[0-9]{4}\b", " ".join(_NEEDS.findall(text[: headers[0].start()])))
    return Patch(path, package, frozenset(map(int, needs)), tuple(diffs))


def choose(
    patches: Sequence[Patch], only: str = "", skip: str = "", *, reverse: bool = False
) -> list[Patch]:
    """`only` and `skip` read like "1,10-14,oslo.policy,neutron-lib/2".

    No patch is left without one that it needs, whether the chosen ones go in or come out.
    """
    wanted = _named(patches, only) if only.strip() else set(patches)
    wanted = _closure(patches, wanted, dependents=reverse)
    unwanted = _named(patches, skip)
    skipped = _closure(patches, unwanted, dependents=not reverse)
    if only.strip() and (lost := (_named(patches, only) & skipped) - unwanted):
        name = min(patch.name for patch in lost)
        raise UserError(f"--only names {name}, which depends on what --skip names")
    if not wanted - skipped:
        raise UserError("--skip leaves no patch")
    return [patch for patch in patches if patch in wanted - skipped]


def _named(patches: Sequence[Patch], names: str) -> set[Patch]:
    found: set[Patch] = set()
    for name in names.replace(",", " ").split():
        if numbers := _NUMBERS.fullmatch(name):
            library, first, last = numbers.groups(default="")
            span = range(int(first), int(last or first) + 1)
            these = {each for each in patches if each.library == library and each.number in span}
        else:
            these = {each for each in patches if name == (each.library or NEUTRON)}
        if not these:
            raise UserError(f"{name} names no patch: write them like 1,10-14,oslo.policy/2")
        found |= these
    return found


def _closure(patches: Sequence[Patch], start: Iterable[Patch], *, dependents: bool) -> set[Patch]:
    """These patches with all that they need, or with all that need them."""
    found = set(start)
    while more := {
        other
        for other in set(patches) - found
        for patch in found
        if (other.depends_on(patch) if dependents else patch.depends_on(other))
    }:
        found |= more
    return found
