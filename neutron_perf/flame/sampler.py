"""Samples several processes at once."""

import contextlib
from collections.abc import Callable, Sequence

from neutron_perf.basics.errors import UserError
from neutron_perf.flame.discovery import Target
from neutron_perf.flame.samples import Profile, Timeline, heading
from neutron_perf.flame.spy import Spy
from neutron_perf.flame.spy_output import chrome_slices, raw_counts

MAX_SECONDS = 24 * 3600


class Sampler:
    """Samples from entry until `profile` or `timeline` is asked for.

    py-spy gives either the thread that holds the GIL, without times, or, if `timed`, every thread
    with them. A process that fails is told to `warn`; if all do, that is a UserError.
    """

    def __init__(
        self,
        targets: Sequence[Target],
        warn: Callable[[str], None],
        *,
        rate: int,
        timed: bool = False,
        pause: bool = False,
        at_most_seconds: int = MAX_SECONDS,
    ) -> None:
        self._targets = targets
        self._warn = warn
        self._rate = rate
        self._seconds = at_most_seconds
        self._options = [f"--rate={rate}", "--full-filenames"]
        # py-spy's own test of idleness is not enough. It looks a thread up by an id that is the
        # master's in a uWSGI worker, and takes one that it cannot find as running.
        self._options += ["--format=chrometrace", "--idle"] if timed else ["--format=raw", "--gil"]
        self._options += [] if pause else ["--nonblocking"]
        self._spies: list[Spy] = []

    def __enter__(self) -> "Sampler":
        with contextlib.ExitStack() as cleanup:
            for target in self._targets:
                self._spies.append(Spy(target, self._options, self._seconds))
                cleanup.callback(self._spies[-1].close)
            self._keep_those_that(Spy.wait_until_attached)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    @property
    def running(self) -> bool:
        return any(spy.running for spy in self._spies)

    def profile(self) -> Profile:
        self._stop()
        profile = Profile(self._rate)
        for spy in self._spies:
            for stack, count in raw_counts(spy.output).items():
                profile.time_us[(heading(spy.target.role), *stack)] += count * 10**6 // self._rate
        return profile

    def timeline(self) -> Timeline:
        self._stop()
        timeline = Timeline(self._rate)
        for spy in self._spies:
            earliest, latest = spy.clock_origin_us()
            timeline.clock_error_us = max(timeline.clock_error_us, latest - earliest)
            for thread, slices in chrome_slices(spy.output, earliest).items():
                timeline.threads[spy.own_pid, thread] = slices
        return timeline

    def _stop(self) -> None:
        for spy in self._spies:
            spy.interrupt()
        self._keep_those_that(Spy.finish)
        for spy in self._spies:
            if trouble := spy.trouble():
                self._warn(f"process {spy.target.pid}: {trouble}")

    def _keep_those_that(self, succeed: Callable[[Spy], None]) -> None:
        errors = []
        for spy in list(self._spies):
            try:
                succeed(spy)
            except UserError as error:
                errors.append(error)
                self._spies.remove(spy)
        if errors and not self._spies:
            raise errors[0]
        for problem in errors:
            self._warn(str(problem))
