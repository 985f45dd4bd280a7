"""Logs one destination's trouble at a limited rate."""

import logging
import time

from neutron_perf.runtime import log, threads

INTERVAL_SECONDS = 60.0


class DropLog:
    """At most one warning a minute, and one line when the trouble it named is over."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._lock = threads.lock()
        self._reason = ""
        self._failing = False
        self._warned = False
        self._next_warning = 0.0

    def problem(self, reason: str) -> None:
        self._reason = reason

    def failure(self, reason: str) -> None:
        self._reason, self._failing = reason, True

    def overflow(self) -> None:
        # A failure is why the queue is full, so it is the better thing to report.
        self._reason = self._reason or "its queue is full (see export_queue_spans)"

    def success(self) -> None:
        self._failing = False

    def write(self, dropped: int, *, last: bool = False) -> None:
        if not (self._reason or self._warned):
            return
        reason, resumed = "", False
        with self._lock:
            now = time.monotonic()
            if self._reason and (last or now >= self._next_warning):
                reason, self._reason = self._reason, ""
                self._next_warning = now + INTERVAL_SECONDS
                self._warned = self._warned or self._failing
            elif self._warned and not self._failing:
                self._warned, resumed = False, True
        subject, count = f"Trace export to {self._name}", f"{dropped} dropped so far"
        if reason:
            log.write(logging.WARNING, f"{subject}: {reason}; {count}")
        elif resumed:
            log.write(logging.INFO, f"{subject} works again; {count}")
