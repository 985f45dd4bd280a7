"""Traces as plain data."""

from dataclasses import dataclass, field
from typing import NamedTuple

from neutron_perf.traces import probes_off
from neutron_perf.traces import tags as tag

TagValue = str | int | float | bool
Tags = dict[str, TagValue]


class Costs(NamedTuple):
    """What a span and its descendants used."""

    statements: int = 0
    rows: int = 0
    objects: int = 0
    cpu_us: int = 0


@dataclass(slots=True)
class Process:
    """The process that recorded a span. Its spans share one instance."""

    service: str
    tags: Tags = field(default_factory=dict)


@dataclass(slots=True)
class Span:
    """One timed piece of work. Ids are 16 hex digits; times are Unix microseconds."""

    span_id: str
    parent_id: str | None
    name: str
    start_us: int
    duration_us: int
    tags: Tags
    process: Process

    @property
    def end_us(self) -> int:
        return self.start_us + self.duration_us

    @property
    def layer(self) -> str:
        return str(self.tags.get(tag.LAYER, ""))

    @property
    def calls(self) -> int:
        return (tag.CALLS in self.tags and self.count(tag.CALLS)) or 1

    @property
    def failed(self) -> bool:
        """A server span has no error tag for a 4xx answer, though stored traces may have one."""
        return bool(self.tags.get(tag.ERROR)) or self.count(tag.HTTP_STATUS) >= 400

    @property
    def costs(self) -> Costs:
        """Totals in this span's own thread of control."""
        count = self.count
        return Costs(count(tag.STATEMENTS), count(tag.ROWS), count(tag.OBJECTS), count(tag.CPU_US))

    @property
    def examined(self) -> int | None:
        """The rows that the database examined, or SQLite's steps. None if it was not measured."""
        value = self.tags.get(tag.ROWS_EXAMINED, self.tags.get(tag.SQLITE_STEPS))
        return value if isinstance(value, int) else None

    @property
    def probes_off(self) -> frozenset[str]:
        """Ask the first span of a thread of control."""
        return probes_off.parse(self.tags.get(tag.PROBES_OFF))

    @property
    def unknown_counts(self) -> frozenset[str]:
        """Such as "statements". Ask the first span of a thread of control."""
        eventlet = self.process.tags.get(tag.CONCURRENCY) == "eventlet"
        return probes_off.unknown_counts(self.probes_off, eventlet=eventlet)

    def count(self, key: str) -> int:
        """An integer tag, or 0 without one."""
        value = self.tags.get(key)
        return value if isinstance(value, int) else 0

    def text(self, key: str) -> str:
        """A tag as text, or "" without one."""
        return str(self.tags.get(key, ""))


@dataclass(slots=True)
class Trace:
    """A trace, or the part of it that one process recorded. Its id is 32 hex digits.

    A span whose id comes again replaces the earlier one if that was marked partial.
    """

    trace_id: str
    spans: list[Span]

    @property
    def roots(self) -> list[Span]:
        """The spans whose parent is not here, earliest first."""
        known = {span.span_id for span in self.spans}
        orphans = (span for span in self.spans if span.parent_id not in known)
        return sorted(orphans, key=lambda span: span.start_us)

    @property
    def costs(self) -> Costs:
        """Totals over every thread and process."""
        entries = [span.costs for span in self.spans if span.tags.get(tag.ENTRY)]
        return Costs(*map(sum, zip(*entries, strict=True)))

    @property
    def examined(self) -> int | None:
        """The total over every thread and process that measured it, if any did."""
        entries = [span.examined for span in self.spans if span.tags.get(tag.ENTRY)]
        measured = [count for count in entries if count is not None]
        return sum(measured) if measured else None

    @property
    def ovsdb_counts(self) -> dict[str, int]:
        """The totals ovsdb_commands and idl_rows. Empty if no process counted them throughout."""
        entries = [s for s in self.spans if tag.ENTRY in s.tags and tag.IDL_ROWS in s.tags]
        if not entries or "ovsdb" in self.probes_off:
            return {}
        return {name: sum(s.count(key) for s in entries) for name, key in tag.OVSDB_COUNTS.items()}

    @property
    def probes_off(self) -> frozenset[str]:
        """The probes that were off in any thread or process."""
        return frozenset().union(*(s.probes_off for s in self.spans if tag.PROBES_OFF in s.tags))

    @property
    def unknown_counts(self) -> frozenset[str]:
        """The totals that are not known, because a probe was off."""
        marked = (span for span in self.spans if tag.PROBES_OFF in span.tags)
        return frozenset().union(*(span.unknown_counts for span in marked))
