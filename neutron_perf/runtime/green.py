"""Reaches the real threads beneath eventlet's."""

import _thread
import sys
from typing import Any


def under_eventlet() -> bool:
    patcher = sys.modules.get("eventlet.patcher")
    return patcher is not None and bool(patcher.is_monkey_patched("thread"))


def real_threads() -> Any:
    """The module _thread, as it was before eventlet changed it."""
    return sys.modules["eventlet.patcher"].original("_thread") if under_eventlet() else _thread


def current_greenlet() -> Any:
    return sys.modules["greenlet"].getcurrent() if under_eventlet() else None
