"""One py-spy, attached to one process."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sysconfig
import tempfile
import time
from datetime import datetime, timezone
from pathlib import Path

from neutron_perf.basics.errors import UserError
from neutron_perf.flame.discovery import Target

PATIENCE_SECONDS = 120
# py-spy logs its arguments just before it starts its clock, and the process's memory map just
# after. Those lines bear the time of day, which its samples lack.
_LOG_FILTER = "py_spy::config=info,py_spy::python_process_info=info"
_LOG_LINE = re.compile(r"^\[(\S{19})\.(\d{6})\d*Z +INFO +py_spy::(\w+)", re.MULTILINE)
BEHIND = "py-spy fell behind, so widths are rough: the host is too busy for this rate"
_PERMISSION = (
    'permission denied. Run as root: sudo env "PATH=$PATH" neutron-perf flame ...; in a '
    "container, add the capability SYS_PTRACE, or record from the host"
)


class Spy:
    def __init__(
        self, target: Target, options: list[str], seconds: int, folder: str | None = None
    ) -> None:
        """It stops by itself after `seconds`, so that it cannot outlive a killed parent long.

        Its files in `folder` have no names, so a kill leaves none behind.
        """
        self.target = target
        # In a container, the process knows itself by another number, which its spans carry.
        self.own_pid = int((_status(target.pid, "NSpid") or [str(target.pid)])[-1])
        with contextlib.ExitStack() as files:
            output, log = (files.enter_context(tempfile.TemporaryFile(dir=folder)) for _ in "12")
            self.output, self._log = (Path(f"/proc/self/fd/{f.fileno()}") for f in (output, log))
            command = [program(), "record", f"--pid={target.pid}", f"--output={self.output}"]
            self._started_us = time.time_ns() // 1000
            self._process = subprocess.Popen(
                [*command, f"--duration={seconds}", *options],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[output.fileno()],
                env={**os.environ, "RUST_LOG": _LOG_FILTER, "RUST_BACKTRACE": "0"},
                start_new_session=True,  # Ctrl-C is ours to pass on.
            )
            self._files = files.pop_all()
        self._attached_us = self._started_us

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    @property
    def is_sampling(self) -> bool:
        return self.running and self._handles_interrupt()

    @property
    def _has_recorded(self) -> bool:
        return self._process.poll() == 0

    def wait_until_attached(self) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.running and not self._handles_interrupt() and time.monotonic() < deadline:
            time.sleep(0.01)
        self._attached_us = time.time_ns() // 1000
        if not self._has_recorded and not self.is_sampling:
            raise self._failure()

    def interrupt(self) -> None:
        self._process.send_signal(signal.SIGINT)

    def finish(self) -> None:
        try:
            self._process.wait(PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            self.kill()
        if not self._has_recorded:
            raise self._failure()

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        self.kill()
        self._files.close()

    def clock_origin_us(self) -> tuple[int, int]:
        """The earliest and the latest Unix time at which py-spy's clock can have started."""
        earliest, latest = self._started_us, self._attached_us
        for second, micro, module in _LOG_LINE.findall(self._said()):
            moment = datetime.fromisoformat(second).replace(tzinfo=timezone.utc)
            logged = int(moment.timestamp()) * 10**6 + int(micro)
            if module == "config":
                earliest = logged
            else:
                latest = min(latest, logged)
        return earliest, max(earliest, latest)

    def trouble(self) -> str:
        """Why its samples may mislead, if they may."""
        if self.fell_behind:
            return BEHIND
        read, unread = self.counts
        if unread > max(read // 10, 5):
            return f"py-spy failed to read {unread} samples; `flame --pause` avoids that"
        return ""

    @property
    def fell_behind(self) -> bool:
        return "behind in sampling" in self._said()

    @property
    def counts(self) -> tuple[int, int]:
        """The samples that it read, and those whose stack changed too much while it read."""
        counts = re.search(r"Samples: (\d+) Errors: (\d+)", self._said())
        return (int(counts[1]), int(counts[2])) if counts else (0, 0)

    def _handles_interrupt(self) -> bool:
        """py-spy installs its handler once it is sampling."""
        caught = _status(self._process.pid, "SigCgt")
        if caught:
            return bool(int(caught[0], 16) >> (signal.SIGINT - 1) & 1)
        return "Control-C" in self._said() or "Sampling process" in self._said()

    def _said(self) -> str:
        return self._log.read_text(errors="replace")

    def _failure(self) -> UserError:
        said = self._said()
        error = re.search(r"^Error: (.*)", said, re.MULTILINE)
        cause = error[1] if error else "py-spy stopped without a recording"
        if re.search("permission denied|not permitted", said, re.IGNORECASE):
            cause = _PERMISSION
        return UserError(f"cannot sample process {self.target.pid}: {cause}")


def program() -> str:
    """Beside this Python first: under sudo, PATH seldom has the virtual environment."""
    found = shutil.which("py-spy", path=sysconfig.get_path("scripts")) or shutil.which("py-spy")
    if not found:
        raise UserError("py-spy is not installed: pip install py-spy")
    return found


def _status(pid: int, field: str) -> list[str]:
    try:
        text = Path(f"/proc/{pid}/status").read_text(errors="replace")
    except OSError:
        return []
    match = re.search(rf"^{field}:(.*)", text, re.MULTILINE)
    return match[1].split() if match else []
