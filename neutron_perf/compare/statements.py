"""The statements that explain why two requests' counts differ."""

import dataclasses
from collections.abc import Callable, Container, Mapping

from neutron_perf.compare.fingerprints import OVSDB_LAYERS, Change, changes, merge_rewrites, tally
from neutron_perf.compare.noise import CountChange
from neutron_perf.explaining.blame import Helpers
from neutron_perf.explaining.explanation import helpers_of
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame
from neutron_perf.traces.model import Span, Trace

_TAGS = {"rows": (tag.ROWS, tag.FOLDED_ROWS), "objects": (tag.OBJECTS, tag.FOLDED_OBJECTS)}


def statement_changes(
    counts: Mapping[str, CountChange], old: list[Span], new: list[Span]
) -> list[Change]:
    """Those that explain the change in the counts come first."""
    if "statements" not in counts:
        return []
    moved = [count for count, change in counts.items() if change.direction]
    helpers = helpers_of([Trace("", old), Trace("", new)])
    sides = _only(counts, old), _only(counts, new)

    def blamed_on(line_in: Callable[..., Frame]) -> list[Change]:
        costs = (tally(spans, helpers, line_in) for spans in sides)
        return merge_rewrites(changes(*costs, examined="examined" in moved))

    found = blamed_on(Helpers.asker)
    if any(change.is_builders_doing for change in found):
        both = zip(found, blamed_on(Helpers.issuer), strict=True)
        found = [issued if issued.is_builders_doing else asked for asked, issued in both]
    if raised := [count for count in moved if counts[count].direction > 0]:
        return sorted(found, key=lambda change: -change.increase(raised))
    if moved:
        return sorted(found, key=lambda change: change.increase(moved))
    return [change for change in found if change.kind in ("new", "vanished", "rewritten")]


def counting_note(old: list[Span], new: list[Span]) -> str:
    """If only one side counts each statement of an executemany, and that matters here."""
    for side, older, newer in (("before", old, new), ("after", new, old)):
        extra = sum(span.count(tag.EXTRA_STATEMENTS) for span in newer)
        if extra and not any(span.process.tags.get(tag.COUNTS_EXECUTEMANY) for span in older):
            return (
                f"The recording from {side} counts an executemany as one statement. "
                f"That alone makes {extra:,} fewer."
            )
    return ""


def _only(counts: Container[str], spans: list[Span]) -> list[Span]:
    """Without the figures that only one side has, which would look like a gain or a loss."""
    hidden = {key: 0 for count, keys in _TAGS.items() if count not in counts for key in keys}
    if "idl_rows" not in counts:
        spans = [span for span in spans if span.layer not in OVSDB_LAYERS]
    return [dataclasses.replace(span, tags=span.tags | hidden) for span in spans]
