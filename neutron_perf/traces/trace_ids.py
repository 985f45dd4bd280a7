"""The ids by which a user asks for a trace: its own, or its request's."""

import re

from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Trace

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
