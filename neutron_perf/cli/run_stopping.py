"""How a run ends early: whatever stops it, it tidies up and keeps what it measured."""

import contextlib
import signal
from collections.abc import Callable, Iterator
from pathlib import Path

from neutron_perf.model.errors import UserError
from neutron_perf.model.result import Result

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__(f"interrupted by {signal.Signals(number).name}")
        self.exit_status = 128 + number


def measure_then_publish(
    result: Result, folder: Path, measure: Callable[[], None], publish: Callable[[], None]
) -> None:
    """Publishing is never interrupted. What stopped the measuring is raised after it."""
    stopped_by: UserError | Interrupted | None = None
    with _on_stop_signal(lambda number, frame: None):
        try:
            with _on_stop_signal(_interrupt):
                measure()
        except Interrupted as interruption:
            result.stopped, stopped_by = str(interruption), interruption
        except UserError as error:
            # Its own words may hold paths and addresses, which a result must not.
            result.stopped, stopped_by = "the server stopped or failed a request", error
        publish()
    if stopped_by:
        kept = f"; {folder} has what was measured" if result.samples else ""
        failure = UserError(f"{stopped_by}{kept}")
        failure.exit_status = stopped_by.exit_status
        raise failure


def _interrupt(number: int, frame: object) -> None:
    """Only the first signal counts: another must not cut short the stopping of the lab."""
    for each in STOP_SIGNALS:
        signal.signal(each, signal.SIG_IGN)
    raise Interrupted(number)


@contextlib.contextmanager
def _on_stop_signal(handler: Callable[[int, object], None]) -> Iterator[None]:
    previous = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    for number, action in previous.items():
        if (number, action) != (signal.SIGHUP, signal.SIG_IGN):  # as under nohup
            signal.signal(number, handler)
    try:
        yield
    finally:
        for number, action in previous.items():
            signal.signal(number, action)
