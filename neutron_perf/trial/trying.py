"""Tries changes against one stock Neutron."""

import contextlib
import threading
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from neutron_perf.basics.errors import UserError
from neutron_perf.testing import outbound
from neutron_perf.trial import lines
from neutron_perf.trial.change import Build, Change, apply
from neutron_perf.trial.recorded import Side
from neutron_perf.trial.requests.model import Scene
from neutron_perf.trial.scratch import scratch_folder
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
    with scratch_folder() as scratch:
        builds = [apply(stock, each, Path(scratch, str(n))) for n, each in enumerate(changes)]
        all_edits = [lines.edits(stock, build) for build in builds]
        # Marks cost a little, so all sides have the same.
        watch = set().union(*all_edits)
        recorded = sides(
            [stock, *builds], scenes, watch=watch, rounds=rounds, cpu_seconds=cpu_seconds
        )
        with contextlib.closing(recorded):
            require_sound(before := next(recorded))
            for build, edits, after in zip(builds, all_edits, recorded, strict=True):
                yield judge(before, after, edits, build.untried)


def sides(
    builds: Sequence[Build], scenes: Sequence[Scene], **how: Any
) -> Generator[Side, None, None]:
    """Records them two at a time. `how` goes to `record`."""
    stopping = threading.Event()
    outbound.watch_http()  # before two threads can do so at once
    pool = ThreadPoolExecutor(LABS_AT_ONCE)
    try:
        yield from pool.map(partial(record, scenes=scenes, stopping=stopping, **how), builds)
    finally:
        stopping.set()
        pool.shutdown(cancel_futures=True)


def require_sound(stock: Side) -> None:
    if stock.failure:
        raise UserError(f"Neutron fails without the change too: {stock.failure.cause}")
