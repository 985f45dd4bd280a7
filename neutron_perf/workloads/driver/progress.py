"""Shows how far a run has come, on standard error."""

import time
from collections.abc import Callable

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from neutron_perf.basics.errors import printable

# Between lines in a log, where a bar cannot be redrawn.
LOG_SECONDS = 10


class RunProgress:
    def __init__(self, work: int) -> None:
        self.on_checkpoint: Callable[[], None] = lambda: None
        self.on_begin: Callable[[str], None] = lambda step: None
        self.warnings: list[str] = []
        self._console = Console(stderr=True, markup=False, highlight=False)
        self._bar = Progress(
            TimeElapsedColumn(),
            BarColumn(bar_width=20),
            TaskProgressColumn(),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            transient=True,
            # Drawing takes CPU from the server that is being measured.
            refresh_per_second=2,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task("", total=work)
        self._logged = -float("inf")

    def __enter__(self) -> "RunProgress":
        self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def begin(self, step: str) -> None:
        self.on_begin(step)
        self._bar.update(self._task, description=step)
        if self._bar.disable and time.monotonic() - self._logged > LOG_SECONDS:
            self._logged = time.monotonic()
            self._console.print(f"{self._bar.tasks[0].percentage:3.0f} %  {step}")

    def advance(self, work: int) -> None:
        self._bar.advance(self._task, work)

    def checkpoint(self) -> None:
        """Call it between measurements, when the server is at rest."""
        self.on_checkpoint()

    def warn(self, problem: str) -> None:
        self.warnings.append(problem)
        self._console.print(f"neutron-perf: {printable(problem)}", soft_wrap=True)
