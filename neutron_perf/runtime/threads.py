"""Real threads and locks, even under eventlet.

A green thread would stall requests while it writes, and never get a turn beside a busy loop.
"""

import contextlib
import ctypes
import gc
import math
import os
import sys
import time
from _queue import Empty, SimpleQueue  # eventlet leaves these alone
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType

from neutron_perf.runtime import green, log, process

POLL_SECONDS = 0.01
NAME = "neutron-perf"  # what Linux calls each of our threads
LONGEST_EXPORT_SECONDS = 120
_PR_SET_NAME = 15
_LIBC = ctypes.PyDLL(None)

_started: set["Thread"] = set()
_is_ending = False

_thresholds: list[tuple[int, ...]] = []  # the collector's, while it is held off
# A probe replaces this, to count a thread's CPU time under its name.
run_body: Callable[[str, Callable[[], None]], object] = lambda name, work: work()  # noqa: E731


class _Ended(BaseException):
    """Leaves a thread's loop, wherever it waits."""


class Thread:
    """Runs `work` from when it is first needed, and does not keep the process alive.

    No thread survives a fork, so its owner must be made by process.per_process.
    """

    def __init__(self, work: Callable[[], None], name: str = "thread") -> None:
        self.running = False
        self._work, self._name = work, f"neutron-perf {name}"
        self._lock = lock()
        self._alarm: SimpleQueue[None] = SimpleQueue()

    def start(self) -> bool:
        """Whether it runs now. If no thread is to be had, the next call tries again."""
        if self.running:
            return True
        if _must_end():
            return False
        with self._lock:
            if not self.running:
                self.running = True
                try:
                    green.real_threads().start_new_thread(self._run, ())
                except RuntimeError:
                    self.running = False
                    return False
                if process.is_uwsgi_master():
                    _started.add(self)
        return True

    def wake(self) -> None:
        """Makes it look again at what it waits for."""
        if self._alarm.empty():
            self._alarm.put(None)

    def wait(self, seconds: float = math.inf, until: Callable[[], object] = lambda: False) -> None:
        """For the thread itself. It does not poll: whoever makes `until` true must wake it."""
        deadline = time.monotonic() + seconds
        while not until() and (left := deadline - time.monotonic()) > 0:
            if _must_end():
                raise _Ended
            with contextlib.suppress(Empty):
                self._alarm.get(timeout=None if left == math.inf else left)

    def _run(self) -> None:
        try:
            _LIBC.prctl(_PR_SET_NAME, NAME.encode(), 0, 0, 0)
            run_body(self._name, self._work)
        except _Ended:
            pass
        except Exception as error:  # Python would print its text, which may hold values.
            log.warn(f"lost one of its threads: {log.describe(error)}")
        finally:
            self.running = False


def end_in_uwsgi_master() -> None:
    """It forks without Python's knowledge. If a thread then had the GIL, the worker would hang."""
    global _is_ending
    process.flush_sinks()
    _is_ending = True
    for thread in list(_started):
        thread.wake()
    poll(LONGEST_EXPORT_SECONDS, lambda: not (any(t.running for t in list(_started)) or run_in()))


def _must_end() -> bool:
    return _is_ending and process.is_uwsgi_master()


def run_in(pid: int | str = "self") -> bool:
    """Whether that process has a thread of ours. Any user may ask."""
    with contextlib.suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with contextlib.suppress(OSError):
                if (thread / "comm").read_bytes().strip() == NAME.encode():
                    return True
    return False


def lock() -> contextlib.AbstractContextManager[bool]:
    """Re-entrant, as a signal handler may ask for it. Never yield while holding it."""
    real: contextlib.AbstractContextManager[bool] = green.real_threads().RLock()
    return real


def poll(seconds: float, until: Callable[[], object]) -> bool:
    """How Neutron's threads wait for ours: unlike a real lock, this lets green threads run."""
    deadline = time.monotonic() + seconds
    while not (done := until()) and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    log.write_pending()
    return bool(done)


@contextlib.contextmanager
def frames_of_others() -> Iterator[dict[int, FrameType]]:
    """The other threads' frames, which are safe to walk only within the block.

    Before Python 3.12, making the object for another thread's frame can start a collection.
    If a finalizer then lets that thread run on, the object points at a frame that has ended, and
    the process crashes. This is not gc.disable(), whose state other threads save and restore.
    """
    if sys.version_info < (3, 12):
        _thresholds.append(gc.get_threshold())
        gc.set_threshold(0)
    threads: dict[int, FrameType] = {}
    try:
        threads = sys._current_frames()
        del threads[green.real_threads().get_ident()]
        yield threads
    finally:
        threads.clear()  # Requests go on, and a frame that is held keeps all its locals.
        _resume_collections()


def _resume_collections() -> None:
    if _thresholds:
        if not gc.get_threshold()[0]:
            gc.set_threshold(*_thresholds[0])
        _thresholds.clear()


os.register_at_fork(after_in_child=_resume_collections)
