"""The folder that a run writes, which is never one that holds another run."""

import contextlib
import itertools
import time
from collections.abc import Iterator
from pathlib import Path

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.outputs import RUN_PARTS, TRACES, Outputs

DEFAULT_PARENT = Path("out")


@contextlib.contextmanager
def claim(out: Path | None, name: str, *, private: bool = False) -> Iterator[Path]:
    """Makes the folder and its traces/. Of two runs that start together, only one gets it.

    A run that writes nothing leaves nothing, so that its command can be repeated.
    """
    if out is None:
        existed = False
        stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        folder = next(filter(_take, (DEFAULT_PARENT / name for name in names)))
    else:
        folder = out
        Outputs().run_folder("--out", folder)
        existed = folder.exists()
        if not _take(folder):
            raise UserError(f"{folder} holds an earlier run; give another --out, or move that one")
    try:
        if private:
            folder.chmod(0o700)
        yield folder
    finally:
        with contextlib.suppress(OSError):
            (folder / TRACES).rmdir()
            if not existed:
                folder.rmdir()


def _take(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"cannot make the folder {folder}: {error.strerror}") from error
    if any((folder / name).exists() for name in RUN_PARTS):
        return False
    try:
        (folder / TRACES).mkdir()
    except FileExistsError:
        return False
    return True
