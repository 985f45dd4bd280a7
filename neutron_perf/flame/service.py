"""`flame --keep`: samples a host's servers as they come and go, round after round.

py-spy writes only when it ends, so each process gets a new one for each round.
"""

import socket
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from neutron_perf.basics.errors import UserError
from neutron_perf.export.base import ExportError, describe
from neutron_perf.flame.discovery import Lookout, Target
from neutron_perf.flame.operations import operation_of
from neutron_perf.flame.pyroscope import Pyroscope
from neutron_perf.flame.recording import MAX_PROCESSES
from neutron_perf.flame.sample_files import FORMAT_VERSION
from neutron_perf.flame.samples import Numbering
from neutron_perf.flame.spy import BEHIND, Spy
from neutron_perf.flame.spy_output import raw_counts
from neutron_perf.flame.store import Round, Row, Sampled, StoreWriter
from neutron_perf.traces.frames import Frame

LOOK_SECONDS = 2.0  # between two looks for new workers
# py-spy ends two samples after it is told to, and samples come at random.
ENDING_SECONDS = 30
# py-spy works hard before it gives a process up, so one that fails is tried ever more seldom.
MOST_ROUNDS_OF_REST = 32
REPEAT_SECONDS = 3600  # before the same problem is logged again
IN_MEMORY = "/dev/shm"  # so that a full disk does not stop py-spy


@dataclass
class _Open:
    """A round whose py-spys have not all ended."""

    since: float
    spies: dict[int, Spy] = field(default_factory=dict)
    left_out: dict[int, Sampled] = field(default_factory=dict)
    began: float = field(default_factory=time.monotonic)
    ended: float = 0.0


class Service:
    def __init__(
        self,
        lookout: Lookout,
        store: StoreWriter,
        warn: Callable[[str], None],
        *,
        rate: int,
        seconds: int,
        pyroscope: Pyroscope | None = None,
    ) -> None:
        self._lookout, self._store, self._warn = lookout, store, warn
        self._rate, self._seconds, self._pyroscope = rate, seconds, pyroscope
        self._rounds: list[_Open] = []
        # By process: its failures in a row, when to try it again, and the last one's cause.
        self._failing: dict[int, tuple[int, float, str]] = {}
        self._said: dict[str, float] = {}

    def run(self, wait: Callable[[float], bool]) -> None:
        """`wait` sleeps for so many seconds, and says whether to stop."""
        try:
            stop = False
            while not stop:
                stop = self._sample_a_round(wait)
            while self._rounds:
                time.sleep(0.1)
                self._store_ended_rounds()
        finally:
            for unfinished in self._rounds:
                for spy in unfinished.spies.values():
                    spy.close()

    def _sample_a_round(self, wait: Callable[[float], bool]) -> bool:
        self._rounds.append(current := _Open(time.time()))
        # It ends on the clock, as the windows that people ask for do.
        length = self._seconds - current.since % self._seconds
        end = current.began + length + (self._seconds if length < min(1, self._seconds / 2) else 0)
        stop = False
        while not stop and time.monotonic() < end:
            self._attach(current)
            self._store_ended_rounds()
            left = max(0, end - time.monotonic())
            stop = self._lookout.has_outlived_roots or wait(min(left, LOOK_SECONDS))
        current.ended = time.monotonic()
        for pid, spy in list(current.spies.items()):
            if spy.running and not spy.is_sampling:
                current.spies.pop(pid).close()
                current.left_out[pid] = Sampled(*spy.target, problem=_late(pid))
            else:
                spy.interrupt()
        return stop

    def _attach(self, current: _Open) -> None:
        targets = {target.pid: target for target in self._lookout.servers()}
        self._failing = {pid: rest for pid, rest in self._failing.items() if pid in targets}
        for pid, target in targets.items():
            is_new = pid not in current.spies and pid not in current.left_out
            if is_new and (problem := self._start(target, current)):
                current.left_out[pid] = Sampled(*target, problem=problem)

    def _start(self, target: Target, current: _Open) -> str:
        _, again, problem = self._failing.get(target.pid, (0, 0.0, ""))
        if again > time.monotonic():
            return problem
        options = [f"--rate={self._rate}", "--format=raw", "--gil", "--nonblocking"]
        options.append("--full-filenames")
        cause = f"the limit is {MAX_PROCESSES} processes"
        if len(current.spies) < MAX_PROCESSES:
            try:
                most = 2 * self._seconds + ENDING_SECONDS
                current.spies[target.pid] = Spy(target, options, most, IN_MEMORY)
                return ""
            except OSError as error:
                cause = describe(error)
        self._say(f"cannot sample every process: {cause}")
        return f"cannot sample process {target.pid}: {cause}"

    def _store_ended_rounds(self) -> None:
        while self._rounds and (ended := self._rounds[0].ended):
            spies = self._rounds[0].spies.values()
            if any(spy.running for spy in spies) and time.monotonic() < ended + ENDING_SECONDS:
                return
            self._keep(self._rounds[0])
            del self._rounds[0]

    def _keep(self, done: _Open) -> None:
        frames: Numbering[Frame] = Numbering()
        processes = [self._samples_of(spy, frames) for spy in done.spies.values()]
        processes += done.left_out.values()
        samples = Round(FORMAT_VERSION, socket.gethostname(), self._rate, list(frames), processes)
        since, until = round(done.since), round(done.since + done.ended - done.began)
        try:
            self._store.add(since, until, samples)
        except OSError as error:
            self._say(f"cannot write to the store: {describe(error)}; samples wait in memory")
        if self._pyroscope:
            try:
                self._pyroscope.send(since, until, samples)
            except ExportError as error:
                self._say(f"Pyroscope did not take a round of samples: {error}")

    def _samples_of(self, spy: Spy, frames: Numbering[Frame]) -> Sampled:
        sampled = Sampled(*spy.target)
        try:
            spy.kill()
            spy.finish()
            counts: Counter[tuple[str, str]] = Counter()
            for stack, count in raw_counts(spy.output).items():
                operation, below = operation_of(stack)
                counts[operation, " ".join([str(frames[frame]) for frame in below])] += count
            sampled.rows = [Row(operation, n, stack) for (operation, stack), n in counts.items()]
            sampled.unread, sampled.problem = spy.counts[1], BEHIND * spy.fell_behind
            self._failing.pop(sampled.pid, None)
        except UserError as error:
            sampled.problem = str(error)
            failures = self._failing.get(sampled.pid, (0,))[0] + 1
            rest = min(2 ** (failures - 1) - 1, MOST_ROUNDS_OF_REST) * self._seconds
            self._failing[sampled.pid] = failures, time.monotonic() + rest, sampled.problem
            self._say(sampled.problem)
        finally:
            spy.close()
        return sampled

    def _say(self, problem: str) -> None:
        now = time.monotonic()
        self._said = {text: until for text, until in self._said.items() if until > now}
        if problem not in self._said:
            self._said[problem] = now + REPEAT_SECONDS
            self._warn(problem)


def _late(pid: int) -> str:
    return f"cannot sample process {pid}: the round ended before py-spy had attached"
