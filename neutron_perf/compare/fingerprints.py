"""Counts statements by fingerprint, and says which of them changed between two runs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from operator import itemgetter, lt
from typing import Any, NamedTuple

from neutron_perf.explaining.blame import Function, Helpers, frames_of, function_of
from neutron_perf.explaining.facts.ovsdb import maker
from neutron_perf.explaining.tables import work_of
from neutron_perf.results.model import COUNTS, noun_of
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame
from neutron_perf.traces.model import Span
from neutron_perf.traces.statement_names import fingerprint
from neutron_perf.traces.tags import Layer

OTHER_JOINS = ", other joins"
# Commands and scans have fingerprints too, which start with this.
OVSDB = "OVSDB "
OVSDB_LAYERS = (Layer.OVSDB_COMMAND, Layer.OVSDB_SCAN)


class Counts(NamedTuple):
    statements: int = 0
    rows: int = 0
    objects: int = 0
    ovsdb_commands: int = 0
    idl_rows: int = 0

    @property
    def named(self) -> dict[str, Any]:
        """Without the counts of OVSDB, if both are 0."""
        names = self._fields if self.ovsdb_commands or self.idl_rows else COUNTS
        return {name: getattr(self, name) for name in names}

    def plus(self, other: "Counts") -> "Counts":
        return Counts(*(mine + its for mine, its in zip(self, other, strict=True)))


@dataclass(slots=True)
class StatementCost:
    """All runs of the statements that share a fingerprint."""

    counts: Counts = field(default_factory=Counts)
    table: str = ""
    text: str = ""
    lines: dict[Frame, Counts] = field(default_factory=dict)
    examined: int = 0
    examined_by_line: Counter[Frame] = field(default_factory=Counter)

    def plus(self, other: "StatementCost") -> "StatementCost":
        """It keeps the text of the costlier."""
        main = max(self, other, key=lambda use: use.counts)
        lines = {
            line: self.lines.get(line, Counts()).plus(other.lines.get(line, Counts()))
            for line in self.lines | other.lines
        }
        counts, examined = self.counts.plus(other.counts), self.examined + other.examined
        by_line = self.examined_by_line + other.examined_by_line
        return StatementCost(counts, main.table, main.text, lines, examined, by_line)


class Change(NamedTuple):
    fingerprint: str
    before: Counts
    after: Counts
    text: str
    where: Frame | None  # the line with most of the difference
    examined: tuple[int, int] = (0, 0)  # before and after, if it was asked for
    uses: tuple[StatementCost, StatementCost] = (StatementCost(), StatementCost())

    @property
    def kind(self) -> str:
        if not any(self.before):
            return "new"
        if not any(self.after):
            return "vanished"
        if all(old == new for old, new in self._pairs.values()):
            return "rewritten"
        if self.is_worse and any(map(lt, self.after, self.before)):
            return "mixed"
        return "grew" if self.is_worse else "shrank"

    @property
    def is_worse(self) -> bool:
        return any(new > old for old, new in self._pairs.values())

    @property
    def only_joins_differ(self) -> bool:
        """A caller chooses how often a statement runs and for what, but not what it joins."""
        as_often = self.before.statements == self.after.statements
        return as_often and self.fingerprint.endswith(OTHER_JOINS)

    @property
    def is_builders_doing(self) -> bool:
        """A caller does choose between a query for columns and one for objects."""
        return self.only_joins_differ and bool(self.before.objects) == bool(self.after.objects)

    @property
    def _pairs(self) -> dict[str, tuple[int, int]]:
        pairs = zip(self.before, self.after, strict=True)
        return dict(zip(Counts._fields, pairs, strict=True), examined=self.examined)

    def increase(self, counts: Iterable[str] = Counts._fields) -> int:
        return sum(new - old for old, new in map(self._pairs.__getitem__, counts))

    def figures(self) -> str:
        """Such as "statements 2 -> 22, rows 2 -> 40"."""
        pairs = self._pairs.items()
        moved = [f"{noun_of(name)} {old:,} -> {new:,}" for name, (old, new) in pairs if old != new]
        return ", ".join(moved) or "equal counts"


def total(counts: Iterable[Counts]) -> Counts:
    return reduce(Counts.plus, counts, Counts())


def fingerprinted(spans: Iterable[Span]) -> Iterator[tuple[str, Span]]:
    """The statements, commands and scans. A stand-in for folded ones would count those twice."""
    for span in spans:
        if span.layer == Layer.SQL and not span.tags.get(tag.FOLDED):
            yield fingerprint(span.name, str(span.tags.get(tag.DB_STATEMENT, ""))), span
        elif span.layer in OVSDB_LAYERS:
            yield OVSDB + span.name.removeprefix("ovsdb command ").removeprefix("idl "), span


def ovsdb_line(key: str) -> Callable[[Sequence[Frame]], Frame] | None:
    """How to find the line of a command or scan in its stack. None for a statement."""
    if key.startswith(f"{OVSDB}scan "):
        return itemgetter(0)
    return maker if key.startswith(OVSDB) else None


def _counts_of(span: Span) -> Iterator[Counts]:
    if span.layer == Layer.OVSDB_COMMAND:
        yield Counts(ovsdb_commands=span.calls)
    elif span.layer == Layer.OVSDB_SCAN:
        yield Counts(idl_rows=span.count(tag.IDL_ROWS))
    else:
        yield from (Counts(calls, rows, objects) for calls, _, rows, objects in work_of(span))


def tally(
    spans: Iterable[Span],
    helpers: Helpers | None = None,
    line_in: Callable[[Helpers, Sequence[Frame]], Frame] = Helpers.asker,
) -> dict[str, StatementCost]:
    """By fingerprint. Two sides that share their `helpers` blame one stack on one line."""
    uses: dict[str, StatementCost] = {}
    by_stack: dict[tuple[str, str], Counts] = defaultdict(Counts)
    examined: Counter[tuple[str, str]] = Counter()
    for key, span in fingerprinted(spans):
        tags = span.tags
        text = str(tags.get(tag.DB_STATEMENT, ""))
        uses.setdefault(key, StatementCost(table=str(tags.get(tag.DB_TABLE, "")), text=text))
        place = key, str(tags.get(tag.STACK, ""))
        by_stack[place] = total([by_stack[place], *_counts_of(span)])
        if span.layer == Layer.SQL:
            examined[place] += (span.examined or 0) + span.count(tag.FOLDED_EXAMINED)

    helpers = helpers or Helpers(frames_of(stack) for _, stack in by_stack)
    for (key, stack), counts in by_stack.items():
        use = uses[key]
        use.counts = use.counts.plus(counts)
        use.examined += examined[key, stack]
        if frames := frames_of(stack):
            line = (ovsdb_line(key) or partial(line_in, helpers))(frames)
            use.lines[line] = use.lines.get(line, Counts()).plus(counts)
            use.examined_by_line[line] += examined[key, stack]
    return uses


def changes(
    before: Mapping[str, StatementCost],
    after: Mapping[str, StatementCost],
    *,
    examined: bool = False,
) -> list[Change]:
    """The largest increase first. Rows examined count only if `examined` asks for them."""
    found = []
    for key in sorted({*before, *after}):
        old, new = before.get(key, StatementCost()), after.get(key, StatementCost())
        read = (old.examined, new.examined) if examined else (0, 0)
        if old.counts != new.counts or read[0] != read[1]:
            found.append(_change(key, old, new, read))
    return sorted(found, key=lambda change: -change.increase())


def merge_rewrites(found: Iterable[Change]) -> list[Change]:
    """Statements that vanished and came back with other joins become one change."""
    groups: dict[tuple[str, bool], list[Change]] = defaultdict(list)
    for change in found:
        one_sided = change.kind in ("new", "vanished")
        name = change.fingerprint.partition(", ")[0] if one_sided else change.fingerprint
        groups[name, one_sided].append(change)
    merged = []
    for (base, _), group in groups.items():
        if len({change.kind for change in group}) == 1:
            merged += group
            continue
        old, new = (
            reduce(StatementCost.plus, (change.uses[side] for change in group)) for side in (0, 1)
        )
        read = sum(c.examined[0] for c in group), sum(c.examined[1] for c in group)
        merged.append(_change(base + OTHER_JOINS, old, new, read))
    return merged


def more_changes(rest: Sequence[Change]) -> str:
    """Such as "and 18 more: 3 grew, 15 vanished"."""
    kinds = Counter(change.kind for change in sorted(rest, key=lambda change: not change.is_worse))
    return f"and {len(rest):,} more: " + ", ".join(f"{n:,} {kind}" for kind, n in kinds.items())


def _change(name: str, old: StatementCost, new: StatementCost, read: tuple[int, int]) -> Change:
    change = Change(name, old.counts, new.counts, new.text or old.text, None, read, (old, new))
    if not (old.lines or change.is_worse or change.kind == "rewritten"):
        return change  # A baseline keeps no lines, so the one that shrank is not known.
    if old.counts == new.counts and read[0] != read[1]:
        return change._replace(where=_responsible(old.examined_by_line, new.examined_by_line))
    costs = ({line: sum(counts) for line, counts in use.lines.items()} for use in (old, new))
    return change._replace(where=_responsible(*costs))


def _responsible(old: Mapping[Frame, int], new: Mapping[Frame, int]) -> Frame | None:
    """The line that differs most the way that the total does, whichever side comes first.

    An edit moves line numbers, so the two sides meet by function.
    """
    surplus: dict[Function, int] = defaultdict(int)
    for sign, costs in ((1, new), (-1, old)):
        for line, cost in costs.items():
            surplus[function_of(line)] += sign * cost
    net = sum(surplus.values())

    def weight(line: Frame) -> tuple[object, ...]:
        its, own = surplus[function_of(line)], new.get(line, 0) - old.get(line, 0)
        cost = max(old.get(line, 0), new.get(line, 0))
        return its * net > 0, abs(its), own * its, abs(own), cost, line

    return max({*old, *new}, key=weight, default=None)
