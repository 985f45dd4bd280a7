"""Spans on their way out of a server, where each must cost as little as possible."""

from dataclasses import dataclass

from neutron_perf.traces.model import Span, Tags


@dataclass(slots=True, eq=False)
class Common:
    """The tags that all spans of one place in the code have. An exporter encodes them once."""

    tags: Tags


NOTHING = Common({})


@dataclass(slots=True)
class CompactSpan(Span):
    """Its `tags` are only those that `common` does not have, and are never empty."""

    common: Common


def common_of(span: Span) -> Common:
    return getattr(span, "common", NOTHING)


def expanded(span: Span) -> Span:
    """An ordinary span, with all its tags."""
    tags = common_of(span).tags | span.tags
    times = (span.start_us, span.duration_us)
    return Span(span.span_id, span.parent_id, span.name, *times, tags, span.process)
