"""The W3C traceparent header, which our RPC messages carry too."""

import re

_FORM = re.compile(
    r"(?!ff)(?P<version>[0-9a-f]{2})-(?!0{32})(?P<trace>[0-9a-f]{32})"
    r"-(?!0{16})(?P<parent>[0-9a-f]{16})-[0-9a-f]{2}(?P<rest>-.*)?"
)


def parse(text: object) -> tuple[str, str] | None:
    """The trace id and the parent's span id. The standard has a bad header ignored."""
    match = _FORM.fullmatch(text.strip()) if isinstance(text, str) else None
    if match is None or (match["version"] == "00" and match["rest"]):
        return None
    return match["trace"], match["parent"]


def build(trace_id: str, span_id: str) -> str:
    return f"00-{trace_id}-{span_id}-01"
