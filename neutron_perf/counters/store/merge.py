"""Moves the workers' batches from the inbox into each tier, and keeps the folder in its cap.

Any worker may do it, and may be killed at any point: each file names the batches that it
holds, and a batch is deleted only when every file has it.
"""

import contextlib
import fcntl
import math
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from neutron_perf.counters.model import OTHER, Table
from neutron_perf.counters.store import layout
from neutron_perf.counters.store.file import CounterFile, Damaged, Header, encode
from neutron_perf.counters.store.layout import DAYS, HOURS, MINUTES, SLOTS, TIERS, Tier
from neutron_perf.counters.tally import Tally, add_to, exemplars, summed, weight, with_bounded_names
from neutron_perf.export.ownership import as_owner

MERGE_SECONDS = 45
BATCHES_AT_ONCE = 500
MAX_OUTAGES = 20
MAX_HANGING_WORKERS = 100
DISPLACED_AT_ONCE = 10
PROMISED_DAYS = 14
LEFTOVER_SECONDS = {layout.DRAFT: 3600, layout.DAMAGED: PROMISED_DAYS * DAYS.seconds}
SPARE = 0.2  # of the cap, for the inbox and the totals
# Over the cap, each tier in turn is cut down to so many files: detail goes before history.
CUTS = (
    (DAYS, 62),
    (SLOTS, 180),
    (MINUTES, 312),
    (HOURS, 24 * (PROMISED_DAYS + 2)),
    (MINUTES, 24),
    (HOURS, 48),
    (DAYS, PROMISED_DAYS + 1),
    (SLOTS, 1),
    (MINUTES, 1),
    (HOURS, 1),
    (DAYS, 1),
)


class Batch(NamedTuple):
    start: int
    name: str


class Merger:
    def __init__(self, root: Path, max_bytes: int, report: Callable[[str], None]) -> None:
        self._root = root
        self._max_bytes = max_bytes
        self._report = report
        self._has_run = False

    def is_due(self, *, has_callers: bool) -> bool:
        """A merge takes CPU and memory. So it falls to a process that keeps no caller waiting,
        if there is one, and then stays with that process."""
        wait = MERGE_SECONDS * (1 + 0.5 * has_callers + 0.2 * (not self._has_run))
        return self._age(layout.LOCK) >= wait

    def is_inbox_full(self) -> bool:
        """Listing it is slow in a busy server, and needless while merges succeed."""
        if self._age(layout.TOTAL) < 3 * MERGE_SECONDS:
            return False
        inbox = self._root / layout.INBOX
        size = sum(_disk_size(inbox / name) for _, name in layout.listing(inbox))
        return size > self._max_bytes * SPARE

    def _age(self, name: str) -> float:
        try:
            return abs(time.time() - (self._root / name).stat().st_mtime)
        except FileNotFoundError:
            return math.inf

    def run(self) -> None:
        """Does nothing if another worker is at it."""
        with as_owner(self._root.parent) as folder:
            merge = _Merge(folder / self._root.name, self._max_bytes, self._report)
            with contextlib.suppress(BlockingIOError), merge.locked():
                self._has_run = True
                merge.run()


class _Merge:
    """One merge, by the path that holds while it has the owner's rights."""

    def __init__(self, root: Path, max_bytes: int, report: Callable[[str], None]) -> None:
        self._root = root
        self._max_bytes = max_bytes
        self._report = report

    def run(self) -> None:
        inbox = [Batch(*entry) for entry in layout.listing(self._root / layout.INBOX)]
        waiting = {batch.name for batch in inbox}
        try:
            for _, same_day in groupby(inbox, lambda batch: DAYS.start_of(batch.start)):
                batches = list(same_day)
                for index in range(0, len(batches), BATCHES_AT_ONCE):
                    self._merge(batches[index : index + BATCHES_AT_ONCE], waiting)
        finally:
            self._expire()

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        descriptor = layout.create(self._root / layout.LOCK)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.utime(descriptor)
            yield
        finally:
            # Closing is not enough if the process has forked meanwhile.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)

    def _merge(self, batches: Sequence[Batch], waiting: set[str]) -> None:
        """Batches of one day."""
        inbox = _Sums(lambda batch: self._load(self._root / layout.INBOX / batch.name))
        for tier in TIERS:
            for start, members in _by_period(tier, batches):
                path = tier.path(self._root, start)
                header, tally = self._load(path)
                if fresh := _not_in(header, members):
                    tally.add([inbox.of(fresh, header)], tier.limits)
                    header.running = {}
                    _save(path, header, tally, fresh, waiting, durable=tier is not SLOTS)
        today = tally
        path = self._root / layout.TOTAL
        header, tally = self._load(path)
        if fresh := _not_in(header, batches):
            added = inbox.of(fresh, header)
            tally.probes_off += added.probes_off
            tally.slow = exemplars(tally.slow + added.slow)
            hanging = sorted((seen, name) for name, (seen, its) in header.running.items() if its)
            header.running = {n: header.running[n] for _, n in hanging[-MAX_HANGING_WORKERS:]}
            for name, table in added.tables.items():
                totals = tally.tables[name] = with_bounded_names(name, tally.tables[name])
                recent = with_bounded_names(name, table)
                _grow(totals, recent, today.tables[name], layout.TOTAL_LIMITS[name])
            _save(path, header, tally, fresh, waiting, durable=True)
        for batch in batches:
            (self._root / layout.INBOX / batch.name).unlink(missing_ok=True)

    def _load(self, path: Path) -> tuple[Header, Tally]:
        try:
            file = CounterFile(path)
            return file.header, file.tally()
        except FileNotFoundError:
            pass
        except Damaged:
            kept = path.replace(path.with_suffix(layout.DAMAGED))
            name = path.relative_to(self._root.parent)
            self._report(f"{name} is damaged; its counts are lost, and it is kept as {kept.name}")
        return Header(), Tally()

    def _expire(self) -> None:
        """Files from before and after now are kept apart. So what a clock wrote while it was
        ahead never pushes today's files out, and neither does a clock that is behind."""
        horizon = time.time() + layout.AHEAD_SECONDS
        sizes: dict[tuple[Tier, bool], list[tuple[Path, int]]] = defaultdict(list)
        for tier in TIERS:
            for start, name in layout.listing(self._root / tier.name):
                path = self._root / tier.name / name
                sizes[tier, start > horizon].append((path, _disk_size(path)))
        used = sum(size for files in sizes.values() for _, size in files)
        excess = used - self._max_bytes * (1 - SPARE)
        for step, (tier, keep) in enumerate((*((tier, tier.files) for tier in TIERS), *CUTS)):
            for files in (sizes[tier, True], sizes[tier, False]):
                while len(files) > keep and (step < len(TIERS) or excess > 0):
                    path, size = files.pop(0)
                    path.unlink(missing_ok=True)
                    excess -= size
                    if tier is DAYS and keep < PROMISED_DAYS:
                        self._report(f"counters_max_mb is too small for {PROMISED_DAYS} days")
        self._sweep()

    def _sweep(self) -> None:
        """What killed workers left, and damaged files that have been reported for long enough."""
        for suffix, seconds in LEFTOVER_SECONDS.items():
            for path in self._root.rglob(f"*{suffix}"):
                with contextlib.suppress(FileNotFoundError):
                    if time.time() - path.stat().st_mtime > seconds:
                        path.unlink()


class _Sums:
    """Sums of batches. Most files want the same one, or a sum of those already made."""

    def __init__(self, load: Callable[[Batch], tuple[Header, Tally]]) -> None:
        self._load = load
        self._made: dict[tuple[Batch, ...], tuple[Header, Tally]] = {}

    def of(self, batches: tuple[Batch, ...], into: Header) -> Tally:
        header, tally = self._sum(batches)
        _combine(into, header)
        return tally

    def _sum(self, batches: tuple[Batch, ...]) -> tuple[Header, Tally]:
        if batches not in self._made:
            slots = [members for _, members in _by_period(SLOTS, batches)]
            parts = [*map(self._sum, slots)] if len(slots) > 1 else [*map(self._load, batches)]
            header, tally = self._made[batches] = Header(), Tally()
            for its_header, _ in parts:
                _combine(header, its_header)
            tally.add([part for _, part in parts], DAYS.limits)
        return self._made[batches]


def _by_period(tier: Tier, batches: Sequence[Batch]) -> list[tuple[int, tuple[Batch, ...]]]:
    periods = groupby(batches, lambda batch: tier.start_of(batch.start))
    return [(start, tuple(members)) for start, members in periods]


def _not_in(header: Header, batches: Sequence[Batch]) -> tuple[Batch, ...]:
    """A copy made over an earlier one has that one's inbox too, whose names may be forgotten.

    A batch that was written late is as old, but no later batch of its worker is in the file.
    """
    held, forgotten = set(header.merged), layout.forgotten_before(header.merged)
    fresh = [batch for batch in batches if batch.name not in held]
    is_any_old = any(batch.start < forgotten for batch in fresh)
    last = layout.last_of_each_worker(header.merged) if is_any_old else {}

    def is_left_over(batch: Batch) -> bool:
        origin = layout.origin_of(batch.name)
        return batch.start < forgotten and origin < layout.origin_of(last.get(origin[0], ""))

    return tuple(batch for batch in fresh if not is_left_over(batch))


def _combine(header: Header, more: Header) -> None:
    header.host = more.host or header.host
    header.first = min(header.first, more.first)
    header.trace_stores = more.trace_stores or header.trace_stores
    header.outages = (header.outages + more.outages)[-MAX_OUTAGES:]
    header.clock_jumps = (header.clock_jumps + more.clock_jumps)[-MAX_OUTAGES:]
    header.facts = header.facts | more.facts
    header.add_running(more)


def _save(
    path: Path,
    header: Header,
    tally: Tally,
    fresh: Sequence[Batch],
    waiting: set[str],
    *,
    durable: bool,
) -> None:
    names = header.merged + [batch.name for batch in fresh]
    # Deleted batches are remembered for a while, for a copy that took the inbox earlier.
    old, latest = names[: -layout.REMEMBERED_BATCHES], names[-layout.REMEMBERED_BATCHES :]
    lasts = list(layout.last_of_each_worker(old).values())[-layout.REMEMBERED_BATCHES :]
    kept = waiting.union(lasts)
    header.merged = [name for name in old if name in kept] + latest
    layout.write(path, encode(header, tally), durable=durable)


def _grow(totals: Table, recent: Table, today: Table, limit: int) -> None:
    """Adds to totals that only ever rise.

    A series that gives way to a heavier one just ends. Moving its past into "other" would
    look to Prometheus like a burst of requests.
    """
    if not (recent and limit):
        return
    other = (OTHER,) * len(next(iter(recent)))

    def heat(key: tuple[str, ...]) -> int:
        return weight(today[key]) if key in today else 0

    newcomers = sorted((key for key in recent if key not in totals and key != other), key=heat)
    room = max(limit - 1 - len(totals.keys() - {other}), 0)
    admitted = {newcomers.pop() for _ in range(min(room, len(newcomers)))}
    if newcomers:
        for coldest in sorted(totals.keys() - {other}, key=heat)[:DISPLACED_AT_ONCE]:
            if newcomers and heat(newcomers[-1]) > 2 * heat(coldest):
                del totals[coldest]
                admitted.add(newcomers.pop())
    named = admitted | totals.keys()
    add_to(totals, summed((k if k in named else other, row) for k, row in recent.items()))


def _disk_size(path: Path) -> int:
    try:
        status = path.stat()
    except FileNotFoundError:
        return 0
    return max(status.st_size, status.st_blocks * 512)
