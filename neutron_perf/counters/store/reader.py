"""Reads the counters folder of one host, or those of several as one."""

import math
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, combinations, groupby, pairwise
from operator import itemgetter
from pathlib import Path
from typing import TypeVar

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.times import format_duration, format_time
from neutron_perf.counters.memory import by_worker
from neutron_perf.counters.model import (
    MAX_STEPS,
    SILENT_SECONDS,
    TABLES,
    Example,
    Key,
    Load,
    Memory,
    Reading,
    Slow,
    Table,
    Unfinished,
    Usage,
    Where,
    Window,
    WorkerMemory,
    Workers,
)
from neutron_perf.counters.store import layout
from neutron_perf.counters.store.file import CounterFile, Damaged, Header, newer_format
from neutron_perf.counters.store.layout import DAYS, SLOTS, TIERS, Tier
from neutron_perf.counters.tally import (
    Tally,
    add_to,
    better,
    exemplars,
    narrowed,
    sum_of,
    total,
    with_bounded_names,
)

SEARCH_DEPTH = 4
REMEMBERED_COVERS = 2
# Periodic tasks keep a living server's counts fresher than this.
STALE_SECONDS = 900
# A host that lacks this share of a window is named, if that is longer than a quiet spell.
NOTABLE_GAP, QUIET_SECONDS = 0.05, 120
# In the state_path of packages, kolla and devstack, and then in containers' volumes for logs.
USUAL_FOLDERS = (
    Path("/var/lib/neutron/neutron_perf/counters"),
    Path("/var/lib/neutron/kolla/neutron_perf/counters"),
    Path("/opt/stack/data/neutron/neutron_perf/counters"),
    Path("/var/log/kolla/neutron/perf/counters"),
    Path("/var/log/kolla/neutron/neutron_perf/counters"),
    Path("/var/log/neutron/neutron_perf/counters"),
)

T = TypeVar("T")


class CounterFolder:
    """One host's counters."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.warnings: list[str] = []
        self._root = path / layout.ROOT
        self._refresh()

    def totals(self) -> Tally:
        """Since counting began. No series' figures ever fall from call to call."""
        self._refresh()
        stored = self._stored_total()
        batches = _not_in(stored, [batch for _, batch in self._inbox])
        tables = {}
        for name in TABLES:
            table = with_bounded_names(name, stored.table(name) if stored else {})
            recent: Table = {}
            for _, of_slot in groupby(batches, self._slot_of.get):  # to hold few rows at a time
                add_to(recent, self._sum([*of_slot], name, {}))
                self._slot_sums.clear()
            recent = with_bounded_names(name, recent)
            # Whether a newcomer to a full table keeps its name is known only after the merge.
            if len(table.keys() | recent.keys()) >= layout.TOTAL_LIMITS[name]:
                recent = {key: row for key, row in recent.items() if key in table}
            add_to(table, recent)
            tables[name] = table
        files = [file for file in (stored, *batches) if file]
        probes_off = sum((file.probes_off for file in files), Counter[str]())
        return Tally(tables, {}, probes_off, exemplars(self._slow_in(files)))

    def latest(self) -> Header:
        """What the workers last reported: their facts, and their running requests."""
        stored = self._unless_damaged(self._stored_total)
        latest = stored.header if stored else Header()
        for batch in _not_in(stored, [batch for _, batch in self._inbox]):
            latest.facts |= batch.header.facts
            latest.add_running(batch.header)
        return latest

    def unfinished(self) -> list[Unfinished]:
        now = time.time()
        return [
            Unfinished(
                request,
                self.host,
                seen,
                now - seen < SILENT_SECONDS,
                min(self.last, now) - seen >= SILENT_SECONDS,
            )
            for seen, requests in self.latest().running.values()
            for request in requests
        ]

    def slow(self, window: Window) -> list[Slow]:
        return self._slow_in(self._cover(window)[1])

    def workers(self, window: Window) -> list[Workers]:
        covered, files = self._cover(window)
        facts = {kind: its for file in files for kind, its in file.header.facts.items()}
        return [
            Workers(self.host, kind, covered.seconds, load, facts.get(kind, {}))
            for (kind,), row in sorted(self._sum(files, "workers", {}).items())
            if covered.seconds > 0 and any(load := Load(*row[: len(Load._fields)]))
        ]

    def memory(self, steps: Iterable[Window]) -> list[WorkerMemory]:
        readings = []
        for step in steps:
            covered, files = self._cover(step)
            for key, row in self._sum(files, "memory", {}).items():
                if (its := Memory(*row[: len(Memory._fields)])).readings:
                    mean = its.sum_bytes // its.readings
                    readings.append((key, sum(covered) / 2, mean, its.peak_bytes))
        return by_worker(self.host, set(readings))

    def _slow_in(self, files: Sequence[CounterFile]) -> list[Slow]:
        return [each for file in files for each in self._unless_damaged(file.slow) or ()]

    def _stored_total(self) -> CounterFile | None:
        try:
            return CounterFile(self._root / layout.TOTAL)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise _unreadable(error) from None

    def read(self, table: str, window: Window, where: Where) -> Reading:
        covered, files = self._cover(window)
        return Reading(covered, self._sum(files, table, where))

    def examples(self, window: Window) -> Iterator[tuple[Key, Example]]:
        for file in self._cover(window)[1]:
            yield from (self._unless_damaged(file.examples) or {}).items()

    def probes_off(self, window: Window) -> Counter[str]:
        return sum((file.probes_off for file in self._cover(window)[1]), Counter())

    def is_copy_of(self, other: "CounterFolder") -> bool:
        """No two hosts' folders hold a batch of the same name."""
        return self.host == other.host and any(
            self._batch_names(tier, min(shared)) & other._batch_names(tier, min(shared))
            for tier in TIERS
            if (shared := self._starts[tier] & other._starts[tier])
        )

    def trace_stores(self) -> list[str]:
        newest = self._period(DAYS, DAYS.start_of(self.last or self.furthest))
        return next((f.header.trace_stores for f in newest[::-1] if f.header.trace_stores), [])

    def resolution(self, moment: float, finest: Tier = SLOTS) -> Tier:
        """The finest tier that has all the counts around this time, down to `finest`."""
        for coarse, fine in pairwise(reversed(TIERS)):
            if coarse is finest or not self._is_whole(fine, coarse, coarse.start_of(moment)):
                return coarse
        return SLOTS

    def _is_whole(self, fine: Tier, coarse: Tier, start: int) -> bool:
        """Whether the finer files of a period hold all its calls and CPU time.

        An older file proves nothing: an earlier copy or a wrong clock may have left it. A merge
        writes the finer files first, so they may hold more.
        """
        whole = self._usage(coarse, start)
        parts = [self._usage(fine, at) for at in range(start, start + coarse.seconds, fine.seconds)]
        calls, cpu_us = sum(part.calls for part in parts), sum(part.cpu_us for part in parts)
        return calls >= whole.calls and cpu_us >= whole.cpu_us

    def _usage(self, tier: Tier, start: int) -> Usage:
        if (tier, start) not in self._known_usage:
            rows = self._sum(self._period(tier, start), "clients", {}).values()
            self._known_usage[tier, start] = Usage.from_row(total([*rows]))
        return self._known_usage[tier, start]

    def _batch_names(self, tier: Tier, start: int) -> set[str]:
        files = self._period(tier, start)
        batches = {file.path.name for file in files if file.path.parent.name == layout.INBOX}
        return batches.union(*(file.header.merged for file in files))

    def _refresh(self) -> None:
        self.warnings.clear()
        self._covers: dict[Window, tuple[Window, list[CounterFile]]] = {}
        # Files that servers may yet replace are read once, so that all tables agree.
        self._changing: dict[Path, CounterFile] = {}
        self._known_usage: dict[tuple[Tier, int], Usage] = {}
        self._slot_sums: dict[tuple[str, tuple[CounterFile, ...]], Table] = {}
        self._kinds_read: set[bool] = set()
        self._starts: dict[Tier, set[int]] = {}
        now = time.time()
        try:
            self._check_format()
            # The inbox comes first: a batch that leaves it is by then in every other file.
            inbox = self._root / layout.INBOX
            batches = [(start, self._open(inbox / name)) for start, name in layout.listing(inbox)]
            self._inbox = [(start, batch) for start, batch in batches if batch]
            self._slots = {
                start: [batch for _, batch in its]
                for start, its in groupby(self._inbox, itemgetter(0))
            }
            self._slot_of = {batch: start for start, batch in self._inbox}
            # Against a merge's order, so that no finer tier is seen to lag behind a coarser one.
            for tier in reversed(TIERS):
                stored = {start for start, _ in layout.listing(self._root / tier.name)}
                self._starts[tier] = stored | {tier.start_of(start) for start, _ in self._inbox}
                for start in {tier.start_of(now), tier.start_of(now - QUIET_SECONDS)} & stored:
                    path = tier.path(self._root, start)
                    if file := self._open(path):
                        self._changing[path] = file
        except OSError as error:
            raise _unreadable(error) from None
        for damaged in sorted(self._root.rglob(f"*{layout.DAMAGED}")):
            self._warn(f"{damaged} was damaged; its counts are missing")
        # When counts were made; 0 if there are none. Only `furthest` may be in the future.
        starts = set().union(*self._starts.values())
        self.furthest = max(starts, default=0)
        self.last = max((at for at in starts if at <= now + layout.AHEAD_SECONDS), default=0)
        days = sorted(self._starts[DAYS])
        headers = [file.header for day in days[:1] for file in self._period(DAYS, day)]
        self.host = next((header.host for header in headers), "")
        self.first = min((header.first for header in headers), default=days[0] if days else 0)

    def _check_format(self) -> None:
        for other in self.path.glob("format-*"):
            if other.name != layout.ROOT:
                problem = newer_format(other, other.name.removeprefix("format-"))
                if not self._root.exists():
                    raise UserError(problem)
                self._warn(problem)

    def _cover(self, window: Window) -> tuple[Window, list[CounterFile]]:
        """A few are remembered: a ranking reads the same files for each of its tables."""
        if window not in self._covers:
            if len(self._covers) >= REMEMBERED_COVERS:
                del self._covers[next(iter(self._covers))]
            self._covers[window] = self._find_cover(window)
        return self._covers[window]

    def _find_cover(self, window: Window) -> tuple[Window, list[CounterFile]]:
        """Both ends move back to a stored boundary, so that adjoining windows share nothing.

        The end moves on instead if half the window or more would be lost.
        """
        if window.until <= self.first or not self.furthest:
            return Window(window.until, window.until), []
        if window.since <= self.first:
            since = DAYS.start_of(self.first)
        else:
            since = self._resolution_at(window.since).start_of(window.since)
        if window.until > self.furthest:
            # The slot that is still filling has not been written, unless a worker stopped.
            written = max(SLOTS.start_of(window.until), self.furthest + SLOTS.seconds)
            until, end = min(window.until, written), DAYS.start_of(self.furthest) + DAYS.seconds
        else:
            tier = self._resolution_at(window.until)
            until = end = tier.start_of(window.until)
            if end - max(since, self.first) <= window.until - end:
                until = end = end + tier.seconds
        files: list[CounterFile] = []
        moment = since
        while moment < end:
            fitting = (
                t for t in TIERS[::-1] if not moment % t.seconds and moment + t.seconds <= end
            )
            tier = next(fitting)
            files += self._period(tier, moment)
            moment += tier.seconds
        covered = Window(max(since, self.first), until)
        self._check_headers(files, covered)
        return covered, files

    def _check_headers(self, files: Sequence[CounterFile], covered: Window) -> None:
        self._kinds_read |= {file.is_early for file in files}
        if len(self._kinds_read) > 1:
            self._warn(
                f"{self.path} has counts from before and after an upgrade of neutron-perf. The "
                "later ones include threads and each row of a bulk write, so they can be higher"
            )
        for start, stop in chain.from_iterable(file.header.outages for file in files):
            if start < covered.until and stop > covered.since:
                self._warn(
                    f"{self.path} could not be written around {format_time(start // 60 * 60)}; "
                    "counts from then may be misplaced in time, or missing if a worker stopped"
                )
        for before, after in chain.from_iterable(file.header.clock_jumps for file in files):
            if covered.since - QUIET_SECONDS <= after <= covered.until + QUIET_SECONDS:
                self._warn(
                    f"the clock of {self.path} was set from {format_time(before // 60 * 60)} to "
                    f"{format_time(after // 60 * 60)}; counts from then are misplaced in time"
                )

    def _resolution_at(self, boundary: float) -> Tier:
        """Where a period begins, finer files are not needed, and so not checked."""
        return self.resolution(
            boundary, next((t for t in TIERS[::-1] if not boundary % t.seconds), SLOTS)
        )

    def _period(self, tier: Tier, start: int) -> list[CounterFile]:
        if start not in self._starts[tier]:
            return []
        path = tier.path(self._root, start)
        stored = self._changing.get(path) or self._open(path)
        if stored and start <= self.last < start + tier.seconds + STALE_SECONDS:
            self._changing[path] = stored
        slots = (each for at, each in self._slots.items() if tier.start_of(at) == start)
        batches = list(chain.from_iterable(slots))
        if stored and not batches and path not in self._changing:
            stored.let_go()
        return ([stored] if stored else []) + _not_in(stored, batches)

    def _open(self, path: Path) -> CounterFile | None:
        try:
            return self._unless_damaged(lambda: CounterFile(path))
        except FileNotFoundError:
            return None
        except OSError as error:
            raise _unreadable(error) from None

    def _sum(self, files: Sequence[CounterFile], name: str, where: Where) -> Table:
        """Each worker leaves a batch for each slot. Those of a slot are summed only once."""

        def rows(file: CounterFile) -> Table:
            return self._unless_damaged(lambda: file.table(name, where)) or {}

        def parts() -> Iterator[Table]:
            for slot, group in groupby(files, self._slot_of.get):
                key = name, tuple(group)
                if slot is None:
                    yield from map(rows, key[1])
                elif key in self._slot_sums:
                    yield narrowed(name, self._slot_sums[key], where)
                else:
                    table = sum_of(map(rows, key[1]))
                    yield table if where else self._slot_sums.setdefault(key, table)

        return sum_of(parts())

    def _unless_damaged(self, read: Callable[[], T]) -> T | None:
        try:
            return read()
        except Damaged as error:
            self._warn(f"{error}; its counts may be missing")
            return None

    def _warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)


class CounterFolders:
    """The Source for `top`: every counters folder in or below the given ones."""

    def __init__(self, paths: Sequence[Path]) -> None:
        places = [each for path in paths for each in find(path)]
        # A second `cp -r` to one place makes a folder inside the first.
        places += [root.parent for each in places for root in sorted(each.glob(f"*/{layout.ROOT}"))]
        found = {Path(os.path.realpath(each)): each for each in places}
        self.folders = [CounterFolder(path) for path in found.values()]
        self._warnings = [*self._leave_out_copies(), *self._check_hosts()]
        self._last_reads: dict[tuple[str, Window], tuple[Where, Reading]] = {}

    @property
    def warnings(self) -> list[str]:
        own = chain.from_iterable(each.warnings for each in self.folders)
        return list(dict.fromkeys([*self._warnings, *own]))

    def read(self, table: str, window: Window, where: Where) -> Reading:
        # Following a row to its callers narrows the last read, which is quicker than another.
        if last := self._last_reads.get((table, window)):
            wider, reading = last
            if all(name in where and set(where[name]) <= set(wider[name]) for name in wider):
                return Reading(reading.covered, narrowed(table, reading.rows, where))
        reading = self._read(table, window, where)
        self._last_reads[table, window] = where, reading
        return reading

    def _read(self, table: str, window: Window, where: Where) -> Reading:
        readings = [folder.read(table, window, where) for folder in self.folders]
        spans = [each.covered for each in readings if each.covered.seconds] or [readings[0].covered]
        covered = Window(min(span.since for span in spans), max(span.until for span in spans))
        for folder, reading in zip(self.folders, readings, strict=True):
            self._warnings += _gaps(folder, reading.covered, covered)
        if len(readings) == 1:
            return readings[0]
        return Reading(covered, sum_of(reading.rows for reading in readings))

    def by_host(self, table: str, window: Window) -> dict[str, Table]:
        hosts: dict[str, Table] = {}
        for folder in self.folders:
            if rows := folder.read(table, window, {}).rows:
                add_to(hosts.setdefault(folder.host, {}), rows)
        return hosts

    def timeline(
        self, table: str, window: Window, where: Where, most: int = MAX_STEPS
    ) -> list[Reading]:
        return [self.read(table, step, where) for step in self._steps(window, most)]

    def memory(self, window: Window, most: int) -> list[WorkerMemory]:
        steps = self._steps(window, most)
        return [each for folder in self.folders for each in folder.memory(steps)]

    def _steps(self, window: Window, most: int) -> list[Window]:
        firsts = (folder.first for folder in self.folders if folder.furthest)
        since = max(window.since, min(firsts, default=math.inf))
        if since >= window.until:
            return []
        needed = (window.until - since) / most
        for tier in TIERS:
            step = tier.seconds * math.ceil(needed / tier.seconds)
            starts = range(tier.start_of(since), math.ceil(window.until), step)
            if tier.seconds >= needed and all(
                folder.resolution(at, tier) is tier for folder in self.folders for at in starts
            ):
                break
        return [Window(at, min(at + step, window.until)) for at in starts]

    def examples(self, window: Window) -> dict[Key, Example]:
        found: dict[Key, Example] = {}
        for key, example in chain.from_iterable(each.examples(window) for each in self.folders):
            found[key] = better(found.get(key), example)
        return found

    def slow(self, window: Window) -> list[Slow]:
        found = chain.from_iterable(folder.slow(window) for folder in self.folders)
        return sorted(found, key=lambda each: each.time_us, reverse=True)

    def unfinished(self) -> list[Unfinished]:
        return [each for folder in self.folders for each in folder.unfinished()]

    def workers(self, window: Window) -> list[Workers]:
        return [each for folder in self.folders for each in folder.workers(window)]

    def probes_off(self, window: Window) -> Counter[str]:
        return sum((folder.probes_off(window) for folder in self.folders), Counter())

    def trace_stores(self) -> list[str]:
        return list(dict.fromkeys(url for folder in self.folders for url in folder.trace_stores()))

    def _leave_out_copies(self) -> Iterator[str]:
        newest_first = sorted(self.folders, key=lambda folder: -folder.last)
        for newer, older in combinations(newest_first, 2):
            if newer in self.folders and older in self.folders and older.is_copy_of(newer):
                self.folders.remove(older)
                both = f"{older.path} and {newer.path}"
                yield f"{both} are copies of one folder; the first is left out"

    def _check_hosts(self) -> Iterator[str]:
        for folder in self.folders:
            if folder.furthest > folder.last:
                yield (
                    f"{folder.path} has counts dated {format_time(folder.furthest)}, which are "
                    "missing from the time when they were made; check the clocks"
                )
            if _is_stale(folder):
                yield (
                    f"{folder.path} has no counts after {format_time(folder.last)}: it is an old "
                    "copy, or Neutron has stopped, or its clock is wrong, or its log says why it "
                    "cannot write there"
                )


def _is_stale(folder: CounterFolder) -> bool:
    return 0 < folder.last < time.time() - STALE_SECONDS


def _gaps(folder: CounterFolder, own: Window, whole: Window) -> Iterator[str]:
    """A host that lacks a part of the window would look like a change in load."""
    notable = max(NOTABLE_GAP * whole.seconds, QUIET_SECONDS)
    if not folder.last:
        return
    if not own.seconds and whole.seconds:
        yield f"{folder.path} has no counts before {format_time(folder.first)}"
    elif whole.seconds - own.seconds > notable:
        yield (
            f"{folder.path} adds only its counts from {format_time(own.since)} to "
            f"{format_time(own.until)}, which is less than other hosts add"
        )
    if whole.until - folder.last > notable and not _is_stale(folder):
        quiet = format_duration(round((whole.until - folder.last) / 60) * 60)
        yield f"{folder.path} has no counts in the last {quiet} of the window; is it a copy?"


def usual_folders() -> list[Path]:
    folders = [folder for folder in USUAL_FOLDERS if os.path.exists(folder)]
    if not folders:
        raise UserError(
            f"this user sees no counters in {USUAL_FOLDERS[0]}; run this as Neutron's user, "
            "or name the server's [neutron_perf] counters_folder"
        )
    return folders


def find(path: Path) -> list[Path]:
    """`path` if it is a counters folder, or else those below it, as with a folder per host."""
    try:
        empty = not os.listdir(path)
    except FileNotFoundError:
        raise UserError(
            f"{path} does not exist; name the server's [neutron_perf] counters_folder"
        ) from None
    except OSError as error:
        raise _unreadable(error) from None
    if path.name == layout.ROOT:
        return [path.parent]
    found: set[Path] = set()
    for depth in range(SEARCH_DEPTH + 1):
        found |= {root.parent for root in path.glob("*/" * depth + "format-[0-9]*")}
        if path in found or empty:
            return [path]
    if not found:
        raise UserError(f"{path} holds no counters; name the server's counters_folder")
    return sorted(found)


def _not_in(stored: CounterFile | None, batches: list[CounterFile]) -> list[CounterFile]:
    """The batches that are still to be added.

    A copy made over an earlier one has that one's inbox too, whose names the file has long
    forgotten. Those are older than most that it remembers. So is a batch that was written late,
    which then shows only after the next merge.
    """
    merged = stored.header.merged if stored and batches else []
    held, forgotten = set(merged), layout.forgotten_before(merged)
    names = ((batch, batch.path.name) for batch in batches)
    return [b for b, name in names if name not in held and layout.start_in(name) >= forgotten]


def _unreadable(error: OSError) -> UserError:
    hint = "; run this as Neutron's user or group" if isinstance(error, PermissionError) else ""
    return UserError(f"cannot read {error.filename}: {error.strerror}{hint}")
