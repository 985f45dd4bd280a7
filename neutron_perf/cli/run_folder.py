"""The folder that a run writes, which is never one that holds another run."""

import contextlib
import itertools
import time
from pathlib import Path

from neutron_perf.model.errors import UserError
from neutron_perf.model.result import RESULT_FILE

REPORT_FILE = "report.html"
TRACES = "traces"
FLAMES = "flames"
DEFAULT_PARENT = Path("out")


def claim(out: Path | None, name: str) -> Path:
    """Makes the folder and its traces/. Of two runs that start together, only one gets it."""
    if out is None:
        stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        return next(folder for name in names if _take(folder := DEFAULT_PARENT / name))
    out = out.expanduser()
    if not _take(out):
        raise UserError(f"{out} holds an earlier run; give another --out, or remove that folder")
    return out


def release(folder: Path) -> None:
    """Removes what claim() made if nothing was written, so that the command can be repeated."""
    with contextlib.suppress(OSError):
        (folder / TRACES).rmdir()
        folder.rmdir()


def _take(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except FileExistsError:
        raise UserError(f"{folder} is a file; --out needs a folder") from None
    except OSError as error:
        raise UserError(f"cannot make the folder {folder}: {error.strerror}") from error
    if any((folder / name).exists() for name in (RESULT_FILE, REPORT_FILE, FLAMES)):
        return False
    try:
        (folder / TRACES).mkdir()
    except FileExistsError:
        return False
    return True
