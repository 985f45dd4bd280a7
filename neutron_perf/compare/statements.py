"""What `compare` and a baseline both say of changed statements: their lines, and their number."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from neutron_perf.compare.fingerprints import Change
from neutron_perf.explaining.blame import Helpers, stack_of
from neutron_perf.traces import tags as tag
from neutron_perf.traces.declared import Declared, parse_declared
from neutron_perf.traces.frames import Frame
from neutron_perf.traces.model import Span
from neutron_perf.traces.statement_names import fingerprint
from neutron_perf.traces.tags import Layer

_OTHER_JOINS = ", other joins"


def kind_of(change: Change) -> str:
    """It is "mixed" if one of its counts rose and another fell."""
    fell = any(new < old for old, new in zip(change.before, change.after, strict=True))
    return "mixed" if change.is_worse and fell else change.kind


def only_joins_differ(change: Change) -> bool:
    """A caller chooses how often a statement runs and for what, but not what it joins."""
    as_often = change.before.statements == change.after.statements
    return as_often and change.fingerprint.endswith(_OTHER_JOINS)


def is_builders_doing(change: Change) -> bool:
    """A caller does choose between a query for columns and one for objects."""
    return only_joins_differ(change) and bool(change.before.objects) == bool(change.after.objects)


def lines_of(change: Change, spans: Sequence[Span]) -> Counter[Frame]:
    """How often each line runs the statement."""
    helpers = Helpers(map(stack_of, spans))
    line_in = helpers.issuer if is_builders_doing(change) else helpers.asker
    lines: Counter[Frame] = Counter()
    for span in _runs(change, spans):
        if stack := stack_of(span):
            lines[line_in(stack)] += span.calls + span.count(tag.FOLDED_CALLS)
    return lines


def relationships_of(change: Change, spans: Iterable[Span]) -> list[Declared]:
    """The relationships that the statement loads."""
    paths = (parse_declared(str(s.tags.get(tag.LOADED_BY, ""))) for s in _runs(change, spans))
    return list({path[-1].name: path[-1] for path in paths if path}.values())


def more_changes(rest: Sequence[Change]) -> str:
    """Such as "and 18 more: 3 grew, 15 vanished"."""
    kinds = Counter(map(kind_of, sorted(rest, key=lambda change: not change.is_worse)))
    return f"and {len(rest):,} more: " + ", ".join(f"{n:,} {kind}" for kind, n in kinds.items())


def extra_statements(spans: Iterable[Span]) -> int:
    return sum(span.count(tag.EXTRA_STATEMENTS) for span in spans)


def executemany_note(extra: int, older: str) -> str:
    return f"{older} counts an executemany as one statement. That alone makes {extra:,} fewer."


def _runs(change: Change, spans: Iterable[Span]) -> Iterator[Span]:
    """A change that merges rewrites stands for its statement with any joins."""
    base = change.fingerprint.removesuffix(_OTHER_JOINS)
    for span in spans:
        if span.layer == Layer.SQL and not span.tags.get(tag.FOLDED):
            name = fingerprint(span.name, str(span.tags.get(tag.DB_STATEMENT, "")))
            if base == (name.partition(", ")[0] if base != change.fingerprint else name):
                yield span
