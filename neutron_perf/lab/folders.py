"""Makes the folders that a lab writes to."""

import contextlib
import os
import secrets
from pathlib import Path

from neutron_perf.basics.errors import UserError
from neutron_perf.lab.identity import SECRET_FILE
from neutron_perf.lab.inside import CONFIG_FOLDER, FIXED_ORDER_FILE
from neutron_perf.lab.settings import LabSettings


def make(settings: LabSettings, scratch: Path) -> tuple[Path, Path, Path]:
    """Returns the lab's own, that of its traces, and that of its counters."""
    folder = (settings.folder or scratch).absolute()
    traces = (settings.trace_folder or folder / "traces").absolute()
    counters = (settings.counters or folder / "counters").absolute()
    try:
        f"{folder}{traces}".encode()
    except UnicodeError:
        raise UserError("Neutron needs the lab's folders to have names in UTF-8") from None
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise UserError(f"{folder} is not empty; give the lab a new folder")
    (folder / CONFIG_FOLDER).mkdir()
    # MariaDB gives a fill's samples by id, and their order decides the ids of their copies.
    if settings.fill or settings.fixed_order:
        (folder / FIXED_ORDER_FILE).touch()
    for each in (traces, counters):
        each.mkdir(0o700, parents=True, exist_ok=True)
    return folder, traces, counters


def keep_private(folder: Path, stack: contextlib.ExitStack) -> str:
    """Closes the lab's files to other users, and makes the secret that its tokens need."""
    stack.callback(os.umask, os.umask(0o077))  # for logs, counters and the caller's results
    folder.chmod(0o700)
    secret = secrets.token_hex(16)
    (folder / SECRET_FILE).write_text(secret)
    return secret
