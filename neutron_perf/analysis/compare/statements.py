"""What `compare` and a baseline both say of changed statements: their lines, and their number."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from neutron_perf.analysis.blame import Helpers, stack_of
from neutron_perf.analysis.fingerprints import Change
from neutron_perf.model import tags as tag
from neutron_perf.model.declared import Declared, parse_declared
from neutron_perf.model.frames import Frame
from neutron_perf.model.statement_names import fingerprint
from neutron_perf.model.tags import Layer
from neutron_perf.model.trace import Span


def lines_of(change: Change, spans: Iterable[Span], helpers: Helpers) -> Counter[Frame]:
    """How often each line runs the statement."""
    lines: Counter[Frame] = Counter()
    for span in _runs(change, spans):
        if stack := stack_of(span):
            line = helpers.asker(stack) if _count_changed(change) else helpers.issuer(stack)
            lines[line] += span.calls + span.count(tag.FOLDED_CALLS)
    return lines


def located(change: Change, spans: Iterable[Span], helpers: Helpers) -> Change:
    """Its line is the one that builds the statement, if that runs as often as it did."""
    if _count_changed(change):
        return change
    stacks = ((span, stack_of(span)) for span in spans if span.layer == Layer.SQL)
    asked = (span for span, stack in stacks if helpers.asker(stack) == change.where)
    lines = lines_of(change, asked, helpers)
    return change._replace(where=max(lines, key=lambda at: (lines[at], at), default=change.where))


def relationships_of(change: Change, spans: Iterable[Span]) -> list[Declared]:
    """The relationships that the statement loads."""
    paths = (parse_declared(str(s.tags.get(tag.LOADED_BY, ""))) for s in _runs(change, spans))
    return list({path[-1].name: path[-1] for path in paths if path}.values())


def more_changes(rest: Sequence[Change]) -> str:
    """Such as "and 18 more: 3 grew, 15 vanished"."""
    kinds = Counter(change.kind for change in sorted(rest, key=lambda c: not c.is_worse))
    return f"and {len(rest):,} more: " + ", ".join(f"{n:,} {kind}" for kind, n in kinds.items())


def _count_changed(change: Change) -> bool:
    """A caller decides how often a statement runs. It has no say in what the statement fetches."""
    return change.before.statements != change.after.statements


def _runs(change: Change, spans: Iterable[Span]) -> Iterator[Span]:
    """A change that merges rewrites stands for its statement with any joins."""
    base = change.fingerprint.removesuffix(", other joins")
    for span in spans:
        if span.layer == Layer.SQL and not span.tags.get(tag.FOLDED):
            name = fingerprint(span.name, str(span.tags.get(tag.DB_STATEMENT, "")))
            if base == (name if base == change.fingerprint else name.partition(", ")[0]):
                yield span
