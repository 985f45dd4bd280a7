"""A request's OVSDB commands, its scans of the IDL, and the lines behind them."""

import re
from collections.abc import Sequence

from neutron_perf.traces.frames import Frame

# The files that only wrap commands in methods, and that define commands.
_BACKEND = re.compile(r"(^|/)(impl_idl\w*|commands)\.py$")


def maker(stack: Sequence[Frame]) -> Frame:
    """The line that asked for a command, or for the scan of one. `stack` is not empty."""
    return next((frame for frame in stack if not _BACKEND.search(frame.file)), stack[0])
