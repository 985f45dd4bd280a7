"""Paths as users type them, and files that are written whole."""

import argparse
import errno
import itertools
import os
from pathlib import Path
from typing import Any

from neutron_perf.basics.errors import UserError


def user_path(text: str) -> Path:
    """The argparse type of every path. It expands ~, which a shell leaves in --flag=~/x."""
    if not text:  # as from a variable that is not set; Path would take it for "."
        raise argparse.ArgumentTypeError("the path is empty")
    try:
        path = Path(text).expanduser()
    except RuntimeError:
        if not os.path.lexists(text):
            raise argparse.ArgumentTypeError(f"{text!r}: there is no such user") from None
        path = Path(text)
    try:
        path.stat()
    except OSError as error:
        if error.errno in (errno.ELOOP, errno.ENAMETOOLONG):
            raise argparse.ArgumentTypeError(f"{text!r}: {error.strerror}") from None
    return path


# Keywords for add_argument.
FILE: dict[str, Any] = {"type": user_path, "metavar": "FILE"}
FOLDER: dict[str, Any] = {"type": user_path, "metavar": "DIR"}
PATH: dict[str, Any] = {"type": user_path, "metavar": "PATH"}


def write_whole(file: Path, data: bytes) -> None:
    """A reader sees the old file or the new one, never a part."""
    draft = file.with_name(f".{file.name[:50]}.{os.getpid()}.tmp")
    try:
        draft.write_bytes(data)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def read_at_most(file: Path, megabytes: int) -> bytes:
    """Reads in pieces, because one read of the whole limit would reserve that much memory."""
    with file.open("rb") as stream:
        pieces = list(itertools.islice(iter(lambda: stream.read(2**20), b""), megabytes + 1))
    if len(pieces) > megabytes:
        raise UserError(f"{file}: larger than the limit of {megabytes} MB")
    return b"".join(pieces)
