"""Counts the work in progress, so that the lab can wait for the end of it."""

import threading
import time


class Activity:
    def __init__(self, quiet_seconds: float) -> None:
        self._quiet_seconds = quiet_seconds
        self._changed = threading.Condition()
        self._running = 0
        self._last_end = 0.0

    def begin(self) -> None:
        with self._changed:
            self._running += 1

    def end(self) -> None:
        with self._changed:
            self._running -= 1
            self._last_end = time.monotonic()
            self._changed.notify_all()

    def __enter__(self) -> None:
        self.begin()

    def __exit__(self, *exception: object) -> None:
        self.end()

    def wait_until_idle(self, timeout: float) -> bool:
        start = time.monotonic()
        with self._changed:
            while self._changed.wait_for(
                lambda: not self._running, start + timeout - time.monotonic()
            ):
                quiet_at = max(start, self._last_end) + self._quiet_seconds
                if time.monotonic() >= quiet_at:
                    return True
                self._changed.wait(quiet_at - time.monotonic())
        return False
