"""Appends a worker's steps to its host's folder, which keeps the newest up to a cap."""

import fcntl
import gzip
import math
import os
import socket
import time
from collections import deque
from pathlib import Path

from neutron_perf.counters.store import layout
from neutron_perf.export.base import describe
from neutron_perf.export.ownership import as_owner
from neutron_perf.ports.steps import FOLDER, LATEST, PACKED, Did, Step
from neutron_perf.runtime import log, threads

GATHER_SECONDS, RETRY_SECONDS = 1, 10
MAX_WAITING = 20_000
STEPS_PER_WRITE = 500
PACK_FROM_BYTES = 2**20


class Journal:
    """One process's. Requests only add to a queue."""

    def __init__(self, counters_folder: Path, max_bytes: int) -> None:
        self._counters_folder = counters_folder
        self._pack_from = min(PACK_FROM_BYTES, max_bytes // 8)
        self._max_packed = max_bytes - 3 * self._pack_from  # room for the latest, and a draft
        self._waiting: deque[Step] = deque()
        self._lost = 0
        self._thread = threads.Thread(self._work, "port steps")
        self._hurry = self._closed = self._is_failing = False
        self._asleep = True

    def add(self, step: Step) -> None:
        if len(self._waiting) < MAX_WAITING:
            self._waiting.append(step)
        else:
            self._lost += 1
        # Each waking takes the interpreter from the request.
        if not self._closed and self._thread.start() and self._asleep:
            self._thread.wake()

    def flush(self, timeout: float) -> bool:
        self._hurry = True
        self._thread.wake()
        threads.poll(timeout, lambda: not self._waiting or self._is_failing)
        self._hurry = False
        return not self._waiting

    def close(self, timeout: float) -> bool:
        flushed = self.flush(timeout)
        self._closed = True
        self._thread.wake()
        return flushed

    def _work(self) -> None:
        while not self._closed:
            self._asleep = True
            self._thread.wait(math.inf, until=lambda: self._waiting or self._closed)
            self._asleep = False
            if self._is_failing:
                self._thread.wait(RETRY_SECONDS, until=lambda: self._closed)
            self._thread.wait(GATHER_SECONDS, until=lambda: self._hurry or self._closed)
            try:
                while self._waiting:
                    self._write_some()
                self._is_failing = False
            except OSError as error:
                if not self._is_failing:
                    folder = self._counters_folder / FOLDER
                    log.warn(f"cannot write ports' steps to {folder}: {describe(error)}")
                self._is_failing = True

    def _write_some(self) -> None:
        """What a failure leaves half written is written again. Readers drop the copies."""
        count, lost = min(len(self._waiting), STEPS_PER_WRITE), self._lost
        steps = [self._waiting[index] for index in range(count)]
        steps += [Step(time.time(), "", Did.LOST, str(lost))] * bool(lost)
        host, pid = socket.gethostname(), os.getpid()
        lines = "\n".join(step._replace(host=host, pid=pid).line() for step in steps)
        with as_owner(self._counters_folder) as counters:
            folder = counters / FOLDER
            lock = layout.create(folder / "lock")
            try:
                fcntl.flock(lock, fcntl.LOCK_EX)
                # The first newline ends a line that a kill or a full disk has cut short.
                if _append(folder / LATEST, f"\n{lines}\n".encode()) >= self._pack_from:
                    self._pack(folder)
            finally:
                fcntl.flock(lock, fcntl.LOCK_UN)  # A child that was forked meanwhile holds it too.
                os.close(lock)
        self._lost -= lost
        for _ in range(count):
            self._waiting.popleft()

    def _pack(self, folder: Path) -> None:
        for draft in folder.glob(f"*{layout.DRAFT}"):
            draft.unlink()
        data = gzip.compress((folder / LATEST).read_bytes(), 6)
        files = sorted(folder.glob(f"{'[0-9]' * 10}{PACKED}"))
        number = int(files[-1].name[:10]) + 1 if files else 1
        size = len(data) + sum(file.stat().st_size for file in files)
        while files and size > self._max_packed:
            size -= files[0].stat().st_size
            files.pop(0).unlink()
        layout.write(folder / f"{number:010}{PACKED}", data, durable=True)
        (folder / LATEST).unlink()


def _append(file: Path, data: bytes) -> int:
    """Gives the file's new size."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW
    with open(os.open(file, flags, layout.FILE_MODE), "ab") as stream:
        stream.write(data)
        return stream.tell()
