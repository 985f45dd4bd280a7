"""Child processes that end with their owner."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.messages import warn

LOOPBACK = "127.0.0.1"
START_SECONDS = 600
JOB_SECONDS = 3600  # such as migrating a large dump
STOP_SECONDS = 20
TIDY_SECONDS = 600
DYING_SECONDS = 2  # a process closes its sockets before its parent can see that it has ended
POLL_SECONDS = 0.05
LOG_TAIL_BYTES = 65_536
# These mean nothing special in a URL, a list of paths or an option's value.
PLAIN_PATH = re.compile(r"[\w/.+-]+", re.ASCII)
MAX_SOCKET_FOLDER = 60  # the whole path of a Unix socket must fit in 107 bytes
LOG_PREFIX = re.compile(r"^[\d-]+ [\d:.]+ \d+ [A-Z]+ \S+ (\[.*?\] )?")
NEUTRON_ERROR = re.compile(r" (ERROR|CRITICAL) neutron\S* \[[^]]*-\] (?!Unhandled)")
EXCEPTION = re.compile(r'(Error|Exception|Invalid\w*|NotFound|^ERROR|"fatal")[:,]')


class ProcessFailed(UserError):
    """A child ended, or never became ready."""


def listen(port: int = 0) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port), backlog=1024)
    except OSError as error:
        reason = os.strerror(error.errno or 0).lower()
        raise UserError(f"cannot listen on port {port}: {reason}; choose another") from None


def url_of(listener: socket.socket) -> str:
    return f"http://{LOOPBACK}:{listener.getsockname()[1]}"


@dataclass
class Child:
    name: str
    process: subprocess.Popen[bytes]
    log: Path
    patience: float = STOP_SECONDS  # between SIGTERM and SIGKILL

    @property
    def pids(self) -> list[int]:
        """Its own, then its workers'."""
        workers = psutil.Process(self.process.pid).children(recursive=True)
        return [self.process.pid, *(worker.pid for worker in workers)]

    def check(self) -> None:
        status = self.process.poll()
        if status is not None:
            ending = f"signal {-status}" if status < 0 else f"status {status}{self._cause()}"
            raise ProcessFailed(f"the lab's {self.name} process ended with {ending}")

    @property
    def last_words(self) -> str:
        """Its latest error, or else the end of its log, to follow a message."""
        last = LOG_PREFIX.sub("", "".join(self._last_lines()[-1:])).strip()[:300]
        if cause := self._cause():
            return f"; {self.log.name} says{cause}"
        return f"; {self.log.name} ends: {last}" if last else f"; {self.log.name} is empty"

    def _last_lines(self) -> list[str]:
        with self.log.open("rb") as log:
            log.seek(max(0, self.log.stat().st_size - LOG_TAIL_BYTES))
            return log.read().decode(errors="replace").splitlines()

    def _cause(self) -> str:
        lines = self._last_lines()
        # Neutron often names the culprit in a line of its own, then raises something vague.
        causes = [
            LOG_PREFIX.sub("", matching[-1]).strip()[:300]
            for pattern in (NEUTRON_ERROR, EXCEPTION)
            if (matching := list(filter(pattern.search, lines)))
        ]
        return f": {' '.join(dict.fromkeys(causes))}" if causes else ""


class Supervisor:
    """Starts children in sessions of their own, so that Ctrl-C reaches the owner alone."""

    def __init__(self) -> None:
        self.children: dict[str, Child] = {}
        self._keeper = subprocess.Popen(
            [sys.executable, "-m", "neutron_perf.lab.process.keeper"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            cwd=Path(__file__).parents[3],
            start_new_session=True,
            bufsize=0,
        )

    def remove_at_end(self, kind: str, name: str | int, wanted: bool = True) -> None:
        assert self._keeper.stdin
        self._keeper.stdin.write(f"{json.dumps([wanted, kind, name])}\n".encode())

    def temporary_folder(self) -> Path:
        """Its name is plain, and short enough for Unix sockets, whatever TMPDIR is."""
        folder = self._new_folder(None)
        return self._link(folder) if len(str(folder)) > MAX_SOCKET_FOLDER else self.plain(folder)

    def plain(self, folder: Path) -> Path:
        """A name for the folder that any program can take. It lasts as long as the children."""
        return folder if PLAIN_PATH.fullmatch(str(folder)) else self._link(folder)

    def _link(self, folder: Path) -> Path:
        link = self._new_folder("/tmp") / "link"
        link.symlink_to(folder)
        return link

    def _new_folder(self, parent: str | None) -> Path:
        folder = os.path.abspath(tempfile.mkdtemp(prefix="neutron-perf-", dir=parent))
        self.remove_at_end("folder", folder)
        return Path(folder)

    def start(
        self,
        name: str,
        command: Sequence[object],
        folder: Path,
        environment: Mapping[str, str] | None = None,
        sockets: Sequence[socket.socket] = (),
        patience: float = STOP_SECONDS,
    ) -> None:
        log = folder / f"{name}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=folder,
                env=environment,
                pass_fds=[listener.fileno() for listener in sockets],
                start_new_session=True,
            )
        self.remove_at_end("group", process.pid)
        self.children[name] = Child(name, process, log, patience)

    def finish(self, name: str, seconds: float = JOB_SECONDS) -> None:
        """Wait for a child that does one job."""
        child = self.children[name]
        try:
            if child.process.wait(seconds):
                child.check()
        except subprocess.TimeoutExpired:
            raise ProcessFailed(
                f"the lab's {name} process had not finished after {seconds:g} s{child.last_words}"
            ) from None
        self.stop(name)

    def check(self) -> None:
        for child in self.children.values():
            child.check()

    @contextlib.contextmanager
    def naming_deaths(self) -> Iterator[None]:
        """A dead server's last words say more than the refused connection that follows."""
        try:
            yield
        except UserError:
            for _ in range(round(DYING_SECONDS / POLL_SECONDS)):
                time.sleep(POLL_SECONDS)
                self.check()
            raise

    def wait_until(
        self, ready: Callable[[], bool], what: str, *watched: str, seconds: float = START_SECONDS
    ) -> None:
        """If it takes too long, the logs of the `watched` children give the reason."""
        deadline = time.monotonic() + seconds
        while not ready():
            self.check()
            if time.monotonic() > deadline:
                reasons = "".join(self.children[name].last_words for name in watched)
                raise ProcessFailed(f"{what} was not ready after {seconds:g} s{reasons}")
            time.sleep(POLL_SECONDS)

    def stop(self, *names: str) -> None:
        """Ask first, so that they flush their traces; then kill what remains."""
        children = [self.children.pop(name) for name in names]
        for child in children:
            child.process.terminate()
        for child in sorted(children, key=lambda child: child.patience):
            process = child.process
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(child.patience)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(STOP_SECONDS)
            if process.returncode is None:
                warn(f"the lab's {child.name} process ({process.pid}) has outlived SIGKILL")
            self.remove_at_end("group", process.pid, wanted=False)

    def close(self) -> None:
        try:
            self.stop(*self.children)
        finally:
            try:
                self._keeper.communicate(timeout=TIDY_SECONDS)
            except subprocess.TimeoutExpired:
                warn(f"process {self._keeper.pid} is still removing the lab's database and folder")
