"""Which file of a counters folder holds what. docs/reference/counters.md describes it.

No file is changed in place. So a reader needs no lock and no write access, and a copy that
is made while servers write holds only whole files.
"""

import os
import re
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import median_low
from typing import Final, NamedTuple

from neutron_perf.basics.errors import UserError
from neutron_perf.counters.store.file import FORMAT_VERSION

ROOT: Final = f"format-{FORMAT_VERSION}"
INBOX: Final = "inbox"
TOTAL: Final = "total.zip"
LOCK: Final = "merge.lock"
DRAFT: Final = ".draft"
DAMAGED: Final = ".damaged"
FOLDER_MODE, FILE_MODE = 0o750, 0o640
# A file names so many of the latest batches that it holds, and the last of as many workers.
REMEMBERED_BATCHES: Final = 2000
# Counts that are dated later than this from now were made by another clock, or a wrong one.
AHEAD_SECONDS: Final = 60

_NAME = re.compile(r"(\d{1,10})(?:-([0-9a-f]+)-(\d+))?\.zip")


class Tier(NamedTuple):
    """Every count is kept at each of these resolutions, one file to a period."""

    name: str
    seconds: int
    files: int  # how many are kept. Going by age, one wrong clock would delete them all.
    joint_series: int

    @property
    def limits(self) -> dict[str, int]:
        """The most series in each table."""
        return {
            "operations": 1000,
            "projects": 5000,
            "clients": 200,
            "requests": self.joint_series,
            "statements": self.joint_series,
            "code": min(self.joint_series, 3000),
            "events": 1000,
            "workers": 10,
            "memory": 1000,
            "leaks": 100,
        }

    def start_of(self, moment: float) -> int:
        return int(moment // self.seconds * self.seconds)

    def path(self, root: Path, start: int) -> Path:
        return root / self.name / f"{start}.zip"


SLOTS: Final = Tier("5s", 5, 720, 1000)
MINUTES: Final = Tier("5m", 300, 600, 2000)
HOURS: Final = Tier("1h", 3600, 744, 3000)
DAYS: Final = Tier("1d", 86_400, 400, 10_000)
TIERS: Final = (SLOTS, MINUTES, HOURS, DAYS)

# Prometheus keeps a time series for each number of each of these, so they are fewer.
TOTAL_LIMITS: Final = {
    "operations": 500,
    "projects": 1000,
    "clients": 100,
    "requests": 1000,
    "statements": 1000,
    "code": 2000,
    "events": 1000,
    "workers": 10,
    "memory": 0,  # A total of readings would say nothing.
    "leaks": 100,
}


def listing(folder: Path) -> list[tuple[int, str]]:
    """The start time and name of each file of a tier or of the inbox, oldest first."""
    try:
        names = os.listdir(folder)
    except FileNotFoundError:
        return []
    return sorted((int(match[1]), name) for name in names if (match := _NAME.fullmatch(name)))


def start_in(name: str) -> int:
    """Of a file of a tier or of the inbox. 0 for any other name."""
    match = _NAME.fullmatch(name)
    return int(match[1]) if match else 0


def forgotten_before(merged: Sequence[str]) -> int:
    """A file with these batches may hold earlier ones that it no longer names."""
    latest = merged[-REMEMBERED_BATCHES:]
    return median_low(map(start_in, latest)) if len(latest) == REMEMBERED_BATCHES else 0


def origin_of(name: str) -> tuple[str, int]:
    """The worker that wrote a batch, and how many it had then written."""
    match = _NAME.fullmatch(name)
    return (match[2], int(match[3])) if match and match[2] else ("", 0)


def last_of_each_worker(names: Iterable[str]) -> dict[str, str]:
    last: dict[str, str] = {}
    for name in names:
        worker = origin_of(name)[0]
        last[worker] = max(last.pop(worker, name), name, key=origin_of)
    return last


def write(path: Path, data: bytes, *, durable: bool = False) -> None:
    draft = path.with_suffix(DRAFT)
    descriptor = create(draft)
    try:
        with open(descriptor, "wb") as stream:
            stream.write(data)
            if durable:
                stream.flush()
                os.fsync(descriptor)
        draft.replace(path)
    except OSError:
        draft.unlink(missing_ok=True)
        raise


def create(path: Path) -> int:
    """Opens an empty file. Makes its folders too, since someone may have removed them."""
    _make_folder(path.parent)
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, FILE_MODE)


def _make_folder(folder: Path) -> None:
    if not folder.exists():
        _make_folder(folder.parent)
        folder.mkdir(FOLDER_MODE, exist_ok=True)


def check_writable(folder: Path) -> None:
    """Leaves nothing behind, since whoever checks may not be the server's user."""
    inbox = Path(os.path.abspath(folder / ROOT / INBOX))
    try:
        nearest = next(place for place in (inbox, *inbox.parents) if os.path.lexists(place))
        with tempfile.TemporaryFile(dir=nearest, buffering=0) as probe:
            probe.write(b"x")
    except OSError as error:
        raise UserError(f"counters cannot be written to {folder}: {error.strerror}") from None
