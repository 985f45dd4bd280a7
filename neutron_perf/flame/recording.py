"""Samples live processes for a while, or until the user says stop."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.messages import warn
from neutron_perf.flame.discovery import Target
from neutron_perf.flame.sample_files import write_timeline
from neutron_perf.flame.sampler import Sampler
from neutron_perf.flame.samples import Profile, Timeline
from neutron_perf.results.stopping import on_stop_signal

MAX_PROCESSES = 256
MAX_TIMED_SAMPLES = 30_000  # of a process: py-spy holds them all in memory
SPARE_SECONDS = 120  # for attaching to the other processes
EXPORT_SECONDS = 2  # until a request's trace is in its folder


def record(
    targets: Sequence[Target],
    folder: Path,
    on_problem: Callable[[str], None],
    *,
    seconds: int,
    rate: int,
    timed: bool,
    pause: bool,
) -> Profile | Timeline:
    """If `timed`, a timeline, which is kept in the folder. A signal ends only the sampling."""
    if len(targets) > MAX_PROCESSES:
        raise UserError(f"{len(targets)} processes are over {MAX_PROCESSES}; choose with --pid")
    if timed and seconds * rate > MAX_TIMED_SAMPLES:
        raise UserError(f"with --traces, --duration times --rate is at most {MAX_TIMED_SAMPLES:,}")
    most = seconds + SPARE_SECONDS
    sampler = Sampler(
        targets, on_problem, rate=rate, timed=timed, pause=pause, at_most_seconds=most
    )
    stops: list[int] = []
    with on_stop_signal(lambda number, frame: stops.append(number)), sampler:
        # After attaching, which may be refused, and before the samples that it is to keep.
        folder.mkdir(parents=True, exist_ok=True)
        roles = ", ".join(sorted({target.role for target in targets}))
        warn(f"Sampling {roles} for {seconds} s; Ctrl-C ends sooner")
        deadline = time.monotonic() + seconds
        while sampler.running and not stops and time.monotonic() < deadline:
            time.sleep(0.1)
        if not timed:
            return sampler.profile()
        timeline = sampler.timeline()
        write_timeline(timeline, folder)
        time.sleep(EXPORT_SECONDS)
        return timeline
