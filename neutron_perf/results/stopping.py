"""How a run ends early: whatever stops it, it tidies up and keeps what it measured."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from neutron_perf.basics.errors import UserError
from neutron_perf.results.model import Result

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
RESEND_SECONDS = 0.05


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__(f"interrupted by {signal.Signals(number).name}")
        self.number = number
        self.exit_status = 128 + number


def measure_then_publish(
    result: Result,
    folder: Path,
    measure: Callable[[], None],
    publish: Callable[[], None],
    clean_up: Callable[[], None] = lambda: None,
) -> None:
    """Only the measuring can be interrupted. What stopped it is raised after the other two."""
    left_over = None
    stopped_by: UserError | Interrupted | None = None
    with on_stop_signal(lambda number, frame: None):
        try:
            with on_stop_signal(_interrupt), _resending_lost_signals():
                measure()
        except Interrupted as interruption:
            result.stopped, stopped_by = str(interruption), interruption
        except UserError as error:
            # Its own words may hold paths and addresses, which a result must not.
            result.stopped, stopped_by = "the server stopped or failed a request", error
        finally:
            try:
                clean_up()
            except UserError as error:
                left_over = error
        publish()
    if stopped_by:
        kept = f"; {folder} has what was measured" if result.samples else ""
        failure = UserError(f"{stopped_by}{kept}" + (f"; {left_over}" if left_over else ""))
        failure.exit_status = stopped_by.exit_status
        raise failure
    if left_over:
        raise left_over


def _interrupt(number: int, frame: object) -> None:
    """Only the first signal counts: another must not cut short the stopping of the lab."""
    for each in STOP_SIGNALS:
        signal.signal(each, signal.SIG_IGN)
    raise Interrupted(number)


@contextlib.contextmanager
def _resending_lost_signals() -> Iterator[None]:
    """Python drops what a finalizer raises, and a signal can land in one."""
    previous, timers = sys.unraisablehook, []

    def resend(dropped: "sys.UnraisableHookArgs") -> None:
        if isinstance(lost := dropped.exc_value, Interrupted):
            signal.signal(lost.number, _interrupt)
            # Sent at once, it would land in this hook and be dropped again.
            timers.append(threading.Timer(RESEND_SECONDS, os.kill, (os.getpid(), lost.number)))
            timers[-1].start()
        else:
            previous(dropped)

    sys.unraisablehook = resend
    try:
        yield
    finally:
        sys.unraisablehook = previous
        for timer in timers:
            timer.cancel()


@contextlib.contextmanager
def on_stop_signal(handler: Callable[[int, object], None]) -> Iterator[None]:
    previous = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    for number, action in previous.items():
        if (number, action) != (signal.SIGHUP, signal.SIG_IGN):  # as under nohup
            signal.signal(number, handler)
    try:
        yield
    finally:
        for number, action in previous.items():
            signal.signal(number, action)
