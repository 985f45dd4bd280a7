"""What each worker process has for itself, and what happens to it when the worker stops."""

import atexit
import os
import sys
from collections.abc import Callable
from typing import Protocol, TypeVar

STOP_SECONDS, LAST_CALL_SECONDS = 5.0, 1.0


class Sink(Protocol):
    """Holds data that a thread writes out later. Both methods say whether it did so in time."""

    def flush(self, timeout: float) -> bool: ...

    def close(self, timeout: float) -> bool: ...


Made = TypeVar("Made")
SomeSink = TypeVar("SomeSink", bound=Sink)

_sinks: list[Callable[[], Sink]] = []


def own_id() -> int:
    """It is also the id of the main thread."""
    return os.getpid()


def per_process(make: Callable[[], Made]) -> Callable[[], Made]:
    """A function that gives this process's own object, made at its first call after any fork."""
    by_pid: dict[int, Made] = {}

    def own() -> Made:
        nonlocal by_pid
        # By process id, since uWSGI forks without running Python's fork hooks.
        pid = os.getpid()
        if pid not in by_pid:
            # If two threads get here at once, both take the first one's object.
            by_pid = {pid: by_pid.setdefault(pid, make())}
        return by_pid[pid]

    return own


def sink(make: Callable[[], SomeSink]) -> Callable[[], SomeSink]:
    """Like per_process. It is flushed when a worker stops, and closed when Python exits."""
    own = per_process(make)
    _sinks.append(own)
    atexit.register(lambda: own().close(STOP_SECONDS))
    return own


def flush_sinks(seconds: float = STOP_SECONDS) -> None:
    """For a forked worker, which leaves through os._exit and so skips atexit."""
    for own in reversed(_sinks):  # as atexit does
        own().flush(seconds)


def when_told_to_stop(act: Callable[[], None]) -> None:
    """For mod_wsgi, which keeps signals to itself, and ends a worker that is slow to exit.

    Then atexit does not run. Nor does it with `WSGIDestroyInterpreter Off`.
    """
    if subscribe := getattr(sys.modules.get("mod_wsgi"), "subscribe_shutdown", None):
        subscribe(lambda *event, **details: act())


def is_uwsgi_master() -> bool:
    """Python runs there if uWSGI lacks lazy-apps."""
    uwsgi = sys.modules.get("uwsgi")
    return uwsgi is not None and not uwsgi.worker_id()


def in_each_uwsgi_worker(act: Callable[[], None]) -> None:
    uwsgi = sys.modules["uwsgi"]
    earlier = getattr(uwsgi, "post_fork_hook", tuple)

    def after_fork() -> None:
        earlier()
        act()

    vars(uwsgi)["post_fork_hook"] = after_fork
