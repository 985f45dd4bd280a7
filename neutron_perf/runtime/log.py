"""Logging that is safe from any thread. An exception's text is never logged: it may hold values."""

import contextlib
import logging
import os
import traceback
from collections import deque

from neutron_perf.runtime import green

LOG = logging.getLogger("neutron_perf")

# Process id, level and text. A forked worker leaves its parent's lines to the parent.
_pending: deque[tuple[int, int, str]] = deque(maxlen=100)


def write(level: int, message: str) -> None:
    """At once if this thread may log, or else with the next request. Hold no real lock."""
    _pending.append((os.getpid(), level, message))
    write_pending()


def warn(message: str) -> None:
    write(logging.WARNING, f"neutron-perf {message}")


def write_pending() -> None:
    if not (_pending and _may_log()):
        return
    # oslo.log appends the text of the exception being handled, unless that is a ValueError.
    try:
        raise ValueError
    except ValueError:
        with contextlib.suppress(IndexError):
            while True:
                pid, level, message = _pending.popleft()
                if pid == os.getpid():
                    LOG.log(level, "%s", message)


def describe(error: BaseException) -> str:
    """Its class, and the function and line that raised it."""
    places = [
        (frame.f_code.co_name, line) for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    return type(error).__name__ + (" in {}, line {}".format(*places[-1]) if places else "")


def _may_log() -> bool:
    """Under eventlet, logging's locks are green, and a real thread that waits for one hangs."""
    greenlet = green.current_greenlet()
    if greenlet is None or greenlet.parent is not None:
        return True
    return bool(green.real_threads().get_native_id() == os.getpid())  # the main thread
