"""The thread that looks at running work: where it is slow or hangs, and where memory grows."""

import math
import random
from collections.abc import Callable
from functools import partial

from neutron_perf.recording.looks import Look
from neutron_perf.recording.memory import GROWING_BYTES, resident_bytes
from neutron_perf.recording.run import EARLY_LOOKS, EARLY_NS, Run
from neutron_perf.runtime import log
from neutron_perf.runtime.threads import Thread, frames_of_others

# Between two looks. Each takes the interpreter from a request for about 0.1 ms.
TICK_SECONDS, WHILE_GROWING_SECONDS = 0.1, 0.02
# After so many without work it sleeps. To be woken for each request would cost more.
IDLE_TICKS = 3
# Of a stack, over the second half of the time until it is overdue.
SAMPLES = 20


class Watcher:
    def __init__(self, report: Callable[[Run], None]) -> None:
        self.overdue_ns = 0  # 0 means never
        self._report = report
        self._running: set[Run] = set()
        self._thread = Thread(self._watch, "watcher")
        self._asleep, self._was_growing = True, False
        self._idle_ticks = IDLE_TICKS
        self._fault: str | None = None
        self._told = False
        self._jitter = random.Random()

    def add(self, run: Run) -> None:
        self._running.add(run)
        self._idle_ticks = 0
        if (self._asleep or not self._thread.running) and self._thread.start():
            self._thread.wake()

    def remove(self, run: Run) -> None:
        self._running.discard(run)

    def running(self) -> list[Run]:
        return list(self._running)

    def _watch(self) -> None:
        while True:
            self._idle_ticks += 1
            if self._idle_ticks > IDLE_TICKS:
                self._asleep = True
                self._thread.wait(until=lambda: self._running)
            self._asleep = False
            pause = TICK_SECONDS / EARLY_LOOKS if self._samples_young_work() else TICK_SECONDS
            pause = WHILE_GROWING_SECONDS if self._was_growing else pause
            pause *= self._jitter.uniform(0.8, 1.2)  # or it could fall into step with a loop
            self._safely(self._look_after, pause)
            # Only now, as logging would let the requests move on in the middle of a look.
            if self._fault and not self._told:
                self._told = True
                log.warn(f"could not look at a running request: {self._fault}")

    def _look_after(self, pause_seconds: float) -> None:
        try:
            exact = self._was_growing or self._expects_to_sample(pause_seconds)
            look = Look(pause_seconds, exact=exact)
        finally:  # A fault that lasts must not make this thread spin.
            self._thread.wait(pause_seconds)
        if not self._running:
            self._was_growing = False
            return
        look.begin()
        self._safely(self._look_at_stacks, look)
        self._safely(self._look_at_memory, look)

    def _samples_young_work(self) -> bool:
        """At the usual pace, a short request would end before its samples showed a line."""
        return any(
            run.sampled_from_ns <= run.ledger.elapsed_ns < EARLY_NS for run in self.running()
        )

    def _expects_to_sample(self, pause_seconds: float) -> bool:
        half_overdue = self.overdue_ns / 2 or math.inf
        return any(
            run.ledger.elapsed_ns + pause_seconds * 1e9 >= min(run.sampled_from_ns, half_overdue)
            for run in self.running()
        )

    def _safely(self, look: Callable[..., None], *args: object) -> None:
        try:
            look(*args)
        except Exception as error:
            self._fault = log.describe(error)

    def _look_at_stacks(self, look: Look) -> None:
        """Before anything else, which could let the requests move on."""
        limit, wanted = self.overdue_ns, {}
        for run in self.running():
            elapsed = run.ledger.elapsed_ns
            next_ns = max(limit / 2, run.sampled_at_ns + limit / 2 / SAMPLES)
            if overdue := bool(limit and not run.reported and elapsed >= next_ns):
                run.sampled_at_ns = elapsed
            if overdue or (elapsed >= run.sampled_from_ns and run.is_in_a_call):
                wanted[run] = overdue
        if wanted:
            with frames_of_others() as threads:
                for run, overdue in wanted.items():
                    self._safely(partial(run.sample, look, threads, overdue=overdue))
        for run, overdue in wanted.items():
            if overdue and run.sampled_at_ns >= limit:
                self._safely(self._report, run)

    def _look_at_memory(self, look: Look) -> None:
        was_growing, resident, grown = self._was_growing, resident_bytes(), {}
        for run in self.running():
            if run.history and (growth := run.growth):
                if resident - growth.highest >= GROWING_BYTES:
                    grown[run] = resident - growth.highest
                growth.highest = max(growth.highest, resident)
        self._was_growing = bool(grown)
        if grown:
            with frames_of_others() as threads:
                for run, size in grown.items():
                    run.grew(size, look, run.place(look, threads), also_at_last_look=was_growing)
