"""Findings as plain data, and their JSON form."""

import re
import shlex
from dataclasses import dataclass, field
from typing import Any, Final, NamedTuple

from neutron_perf.basics.times import format_time
from neutron_perf.basics.words import counted, duration
from neutron_perf.results.model import noun_of
from neutron_perf.traces import declared as kinds
from neutron_perf.traces.frames import Frame

# The place of a finding whose spans carry no stack and no code location.
NOWHERE: Final = Frame("", 0, "")
# What `try --finding` takes: a model's relationship, or a table's column.
TRIABLE_NAME: Final = re.compile(r"[A-Za-z]\w{0,99}\.[A-Za-z]\w{0,99}", re.ASCII)


class Growth(NamedTuple):
    """How a count at the finding's line changes with size."""

    measure: str  # a count, such as statements or idl_rows
    span: str
    points: tuple[tuple[int, int], ...]  # (size, count), smallest size first
    size_of: str = ""  # the call whose results the sizes count, if they are not the request's own

    @property
    def per_item(self) -> float:
        """The slope between the two largest sizes."""
        (small, low), (large, high) = self.points[-2:]
        return (high - low) / (large - small)

    def __str__(self) -> str:
        (small, low), (large, high) = self.points[0], self.points[-1]
        exact, noun = abs(high - low) / (large - small), noun_of(self.measure)
        slope = f"{round(exact, 1) or round(exact, 4):,g} {'more' if high >= low else 'fewer'}"
        if self.size_of:
            return (
                f"{low:,} {noun} when {self.size_of} returns {small:,}, and {high:,} when "
                f"it returns {large:,} ({slope} per item), in {self.span}"
            )
        return (
            f"{low:,} {noun} at size {small:,} and {high:,} at size {large:,} "
            f"({slope} per item), in {self.span}"
        )


class Declaration(NamedTuple):
    """The line to change, when that is not the line that ran."""

    place: Frame
    what: str  # relationship, loader option, query hook, policy rule or column
    name: str  # such as "Port.fixed_ips"
    setting: str = ""  # as it is now, such as "lazy='joined'"
    suits: str = ""  # a first guess at a cure. Nobody has tried it, so no report shows it.

    def __str__(self) -> str:
        return f"{self.what} {self.name}" + (f", {self.setting}" if self.setting else "")

    @property
    def is_triable(self) -> bool:
        """Whether `try` can write cures for it."""
        is_mechanical = self.what in (kinds.RELATIONSHIP, kinds.OPTION, kinds.COLUMN)
        is_neutrons = self.place.file.startswith(("neutron/", "neutron_lib/"))
        return is_mechanical and is_neutrons and bool(TRIABLE_NAME.fullmatch(self.name))


class Inside(NamedTuple):
    """A line within a loop, and what it costs in all the loop's turns."""

    place: Frame
    statements: int

    def __str__(self) -> str:
        return f"{self.place}, {counted(self.statements, 'statement')}"


class Which(NamedTuple):
    """Tells a request from the others of its operation."""

    request_id: str = ""  # A task has none.
    started_us: int = 0  # Unix time
    usual_us: int = 0  # its operation's usual time, if the server gave that
    core_wait_us: int = 0  # for a free CPU core, if that was long. It stretches every part.

    def __str__(self) -> str:
        words = f"{self.request_id} began at {format_time(self.started_us / 1e6)}".lstrip()
        if self.usual_us:
            words += f"; such a request usually takes {duration(self.usual_us)}"
        if self.core_wait_us:
            words += f". It waited {duration(self.core_wait_us)} for a free CPU core, which "
            words += "stretches all its times"
        return words

    def to_json(self) -> dict[str, Any]:
        return {key: value or None for key, value in self._asdict().items()}


class Identity(NamedTuple):
    """What an accepted entry matches."""

    kind: str
    operation: str
    place: Frame


@dataclass(slots=True, kw_only=True)
class Finding:
    """One cause of cost in one operation. Its figures are those of the worst request."""

    kind: str
    title: str  # the kind, in words
    operation: str
    where: Frame
    stack: tuple[Frame, ...]  # innermost first
    subject: str  # the name of the statement or call that it is about
    summary: str
    suggestion: str
    time_us: int
    share: float  # of the request's time, 0 to 1
    evidence: dict[str, int | float | str] = field(default_factory=dict)
    statement: str | None = None
    plan: str | None = None
    loop: Frame | None = None
    inside: tuple[Inside, ...] = ()  # the loop's dearest lines, dearest first
    declaration: Declaration | None = None
    also: tuple[Frame, ...] = ()  # the declaration's line, then other lines with the same cause
    faults: frozenset[str] = frozenset()  # what tells it from others of its kind in its function
    counted_in: Identity | None = None  # the finding whose share has much or all of its time
    growth: Growth | None = None
    trace_id: str = ""
    span_id: str = ""
    slow_request: Which | None = None  # if the worst request was slow
    requests: int = 1  # how many requests show it
    total_us: int = 0  # over all of them
    step: str | None = None  # the workload's name for the request
    try_flags: tuple[str, ...] = ()  # name the Neutron that showed it, if that is known

    def __post_init__(self) -> None:
        if self.declaration:
            self.also = (self.declaration.place, *self.other_lines)

    @property
    def other_lines(self) -> tuple[Frame, ...]:
        """`also`, without the declaration."""
        declared = self.declaration and self.declaration.place
        return tuple(line for line in self.also if line != declared)

    @property
    def try_command(self) -> str | None:
        """Writes and tries its cures, if they are mechanical."""
        if not (self.declaration and self.declaration.is_triable):
            return None
        words = "--finding", self.declaration.name, "--seen-in", self.operation, *self.try_flags
        return f"neutron-perf try {shlex.join(words)}"

    @property
    def identities(self) -> frozenset[Identity]:
        lines = (self.where, self.loop, self.declaration and self.declaration.place)
        return frozenset(Identity(self.kind, self.operation, at) for at in lines if at)

    def to_json(self) -> dict[str, Any]:
        growth, declared, outer = self.growth, self.declaration, self.counted_in
        return {
            "kind": self.kind,
            "operation": self.operation,
            "where": self.where._asdict(),
            "subject": self.subject,
            "summary": self.summary,
            "suggestion": self.suggestion,
            "try_command": self.try_command,
            "time_us": self.time_us,
            "share": round(self.share, 3),
            "counted_in": outer and outer._asdict() | {"place": outer.place._asdict()},
            "evidence": self.evidence,
            "statement": self.statement,
            "plan": self.plan,
            "loop": self.loop._asdict() if self.loop else None,
            "inside": [each._asdict() | {"place": each.place._asdict()} for each in self.inside],
            "also": [frame._asdict() for frame in self.also],
            "declaration": declared and declared._asdict() | {"place": declared.place._asdict()},
            "growth": {**growth._asdict(), "per_item": growth.per_item} if growth else None,
            "trace_id": self.trace_id,
            "span_id": self.span_id,
            "slow_request": self.slow_request and self.slow_request.to_json(),
            "requests": self.requests,
            "total_us": self.total_us,
            "step": self.step,
            "stack": [frame._asdict() for frame in self.stack],
        }
