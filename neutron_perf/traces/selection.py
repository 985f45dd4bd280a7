"""Which traces a user asks about: by their own id or their request's, or by conditions."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

from neutron_perf.basics.times import format_time
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Span, Trace

_UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_TRACE_ID = re.compile(rf"[0-9a-f]{{16,32}}|{_UUID}")  # OSProfiler prints it as a UUID
_REQUEST_ID = re.compile(rf"req-{_UUID}")
REQUEST_TAGS = (tag.REQUEST_ID, tag.GLOBAL_REQUEST_ID)


def is_id(text: str) -> bool:
    return bool(_TRACE_ID.fullmatch(text.lower()) or _REQUEST_ID.fullmatch(text.lower()))


def has_id(trace: Trace, wanted: str) -> bool:
    """Whether this is the trace with that trace id or request id."""
    wanted = wanted.lower()
    if wanted.startswith("req-"):
        return any(span.tags.get(key) == wanted for span in trace.spans for key in REQUEST_TAGS)
    return trace.trace_id == wanted.replace("-", "").zfill(32)


@dataclass(frozen=True)
class Selection:
    """A trace is kept whole if it meets every condition that is given."""

    since: float | None = None  # Unix seconds, like the next
    until: float | None = None
    project: str | None = None
    operation: str | None = None  # a shell pattern

    def keeps(self, trace: Trace) -> bool:
        spans = trace.spans
        return (
            (self.since is None or any(span.end_us >= self.since * 1e6 for span in spans))
            and (self.until is None or any(span.start_us < self.until * 1e6 for span in spans))
            and (
                self.project is None
                or any(s.tags.get(tag.PROJECT_ID) in self.projects for s in spans)
            )
            and (self.operation is None or any(map(self._is_named, spans)))
        )

    def _is_named(self, span: Span) -> bool:
        """A pattern is for requests. As one, `DELETE*` would also take their statements."""
        if span.tags.get(tag.ENTRY):
            return self.is_operation(span.name)
        return span.name == self.operation

    def is_operation(self, name: str) -> bool:
        return self.operation in (None, name) or fnmatchcase(name, self.operation or "")

    @cached_property
    def projects(self) -> list[str]:
        """As typed, and as Keystone writes a UUID."""
        typed = (self.project or "").strip()
        return list(dict.fromkeys([typed, typed.lower().replace("-", "")]))

    def __str__(self) -> str:
        """What follows "no trace" in a message."""
        words = [
            self.operation is not None and f" with an operation that matches {self.operation!r}",
            self.project is not None and f" of project {self.project!r}",
            self.since is not None and f" since {format_time(self.since)}",
            self.until is not None and f" until {format_time(self.until)}",
        ]
        return "".join(word for word in words if isinstance(word, str))
