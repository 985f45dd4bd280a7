"""The plain records that a running request appends to its buffer."""

from collections.abc import Callable, Hashable
from typing import Any

from neutron_perf.recording.callers import Stack
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Tags, TagValue

# Tags whose text is made at export: each key, the function that makes it, and its argument.
Deferred = tuple[tuple[str, Callable[[Any], str | None], Hashable], ...]


class SpanLabel:
    """What all spans of one function or statement share. Made once, compared by identity."""

    __slots__ = ("layer", "name", "summed", "tags")

    def __init__(
        self, name: str, layer: str, tags: Tags | None = None, *, summed: bool = False
    ) -> None:
        self.name = name
        self.layer = layer
        self.tags: Tags = {tag.LAYER: layer, **(tags or {})}
        self.summed = summed


class Work:
    """What statements cost. Rows and objects arrive after a statement has run."""

    __slots__ = (
        "duplicates",
        "entities",
        "examined",
        "items",
        "load_ns",
        "ns",
        "objects",
        "rows",
        "statements",
    )

    def __init__(self) -> None:
        self.statements = self.rows = self.objects = self.duplicates = 0
        self.ns = self.load_ns = self.items = self.examined = 0
        self.entities: dict[type, int] = {}


class Node:
    """One span. Times are perf_counter nanoseconds; counts are summed only at export.

    A node that is entered again lays its calls end to end. `shift` maps real time onto
    that line, so children stay inside their parent.
    """

    __slots__ = (
        "calls",
        "cpu",
        "cpu_entered",
        "deferred",
        "duration",
        "entered",
        "folded_work",
        "index",
        "label",
        "parent",
        "shift",
        "stack",
        "start",
        "statements_entered",
        "tags",
        "work",
    )

    def __init__(
        self, index: int, label: SpanLabel, parent: "Node | None", stack: Stack | None
    ) -> None:
        self.index = index
        self.label = label
        self.parent = parent
        self.stack = stack
        self.calls = self.start = self.duration = self.shift = self.cpu = 0
        self.entered = self.cpu_entered = self.statements_entered = 0
        self.tags: Tags | None = None
        self.deferred: Deferred = ()
        self.work: Work | None = None
        self.folded_work: Work | None = None

    def get(self, key: str, default: TagValue) -> TagValue:
        return self.tags.get(key, default) if self.tags else default

    def set(self, key: str, value: TagValue) -> None:
        if self.tags is None:
            self.tags = {key: value}
        else:
            self.tags[key] = value

    def add(self, key: str, amount: int) -> None:
        self.set(key, int(self.get(key, 0)) + amount)

    def defer(self, key: str, describe: Callable[[Any], str | None], subject: Hashable) -> None:
        """The first one given for a key stays."""
        if not (self.deferred and self.subject_of(key) is not None):
            self.deferred += ((key, describe, subject),)

    def subject_of(self, key: str) -> Any:
        return next((subject for name, _, subject in self.deferred if name == key), None)

    def fail(self, error_type: str) -> None:
        self.set(tag.ERROR, True)
        self.set(tag.ERROR_TYPE, error_type)
