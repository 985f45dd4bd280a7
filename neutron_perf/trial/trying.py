"""Tries changes against one stock Neutron."""

import tempfile
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from neutron_perf.basics.errors import UserError
from neutron_perf.testing import outbound
from neutron_perf.trial import lines
from neutron_perf.trial.change import Build, Change, apply
from neutron_perf.trial.requests.model import Scene
from neutron_perf.trial.side import CPU_SECONDS, record
from neutron_perf.trial.verdict import Outcome, judge

LABS_AT_ONCE = 2


def try_changes(
    stock: Build,
    changes: Sequence[Change],
    scenes: Sequence[Scene],
    *,
    rounds: int = 0,
    cpu_seconds: int = CPU_SECONDS,
) -> Iterator[Outcome]:
    """One outcome for each change, in their order. Stock runs once, beside the first of them."""
    with tempfile.TemporaryDirectory(prefix="neutron-perf-try-") as scratch:
        builds = [apply(stock, each, Path(scratch, str(n))) for n, each in enumerate(changes)]
        all_edits = [lines.edits(stock, build) for build in builds]
        # Marks cost a little, so all sides have the same.
        watch, stopping = set().union(*all_edits), threading.Event()
        run = partial(
            record,
            scenes=scenes,
            watch=watch,
            rounds=rounds,
            cpu_seconds=cpu_seconds,
            stopping=stopping,
        )
        outbound.watch_http()  # before two threads can do so at once
        pool = ThreadPoolExecutor(LABS_AT_ONCE)
        try:
            sides = pool.map(run, [stock, *builds])
            before = next(sides)
            if failure := before.failure:
                raise UserError(f"Neutron fails without the change too: {failure.cause}")
            for build, edits, after in zip(builds, all_edits, sides, strict=True):
                yield judge(before, after, edits, build.untried)
        finally:
            stopping.set()
            pool.shutdown(cancel_futures=True)
