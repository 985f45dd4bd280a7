"""For `flame`: samples live processes for a while, or until the user says stop."""

import argparse
import contextlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.messages import warn
from neutron_perf.flame.discovery import choose_targets
from neutron_perf.flame.sampler import Sampler
from neutron_perf.results.stopping import on_stop_signal

MAX_PROCESSES = 256
MAX_TIMED_SAMPLES = 30_000  # of a process: py-spy holds them all in memory
SPARE_SECONDS = 120  # for attaching to the other processes


@contextlib.contextmanager
def recorded(
    args: argparse.Namespace, folder: Path, on_problem: Callable[[str], None]
) -> Iterator[Sampler]:
    """Enters once the time is over or a signal has ended it. No signal cuts the block short."""
    targets, seconds, timed = choose_targets(args.pid), args.duration, bool(args.traces)
    if len(targets) > MAX_PROCESSES:
        raise UserError(f"{len(targets)} processes are over {MAX_PROCESSES}; choose with --pid")
    if timed and seconds * args.rate > MAX_TIMED_SAMPLES:
        raise UserError(f"with --traces, --duration times --rate is at most {MAX_TIMED_SAMPLES:,}")
    most = seconds + SPARE_SECONDS
    sampler = Sampler(
        targets, on_problem, rate=args.rate, timed=timed, pause=args.pause, at_most_seconds=most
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
        yield sampler
