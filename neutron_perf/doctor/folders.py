"""Would counters and traces reach their folders?"""

import os
import pwd
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from neutron_perf.basics.errors import UserError
from neutron_perf.counters.store.layout import check_writable
from neutron_perf.doctor.note import Note
from neutron_perf.export.base import describe
from neutron_perf.export.folder import FolderDestination
from neutron_perf.export.ownership import shuts_out
from neutron_perf.server import lasting, options
from neutron_perf.server.config import Config

CREATE = "Create it for Neutron's user: install -d -m 700 -o USER FOLDER"


def check_counters(config: Config) -> Iterator[Note]:
    if not config.ours["counters"]:
        message = "is off, so `top` and `metrics` will have nothing to show of this server"
        yield Note("warning", f"[{options.GROUP}] counters", message, "Set counters = true.")
        return
    subject, folder = f"[{options.GROUP}] counters_folder", Path(config.ours["counters_folder"])
    if not folder.is_absolute():
        fix = "Start it with / or $state_path."
        yield Note("problem", subject, "is not an absolute path, so processes may differ", fix)
        return
    try:
        check_writable(folder)
    except UserError as error:
        yield Note("problem", subject, f"cannot be used by {user_name()}: {error}", CREATE)
    else:
        yield _writable(subject, folder, config.ours.state_path)
        yield from check_lasting(subject, folder)


def check_lasting(subject: str, folder: Path) -> Iterator[Note]:
    if reason := lasting.why_lost(folder):
        fix = "Mount a lasting volume there, or name a folder in one."
        yield Note("warning", subject, f"{folder} {reason}", fix)


def check_trace_folder(destination: FolderDestination, max_mb: int, state_path: str) -> Note:
    name, path = destination.name, destination.path
    nearest = next(folder for folder in (path, *path.parents) if os.path.lexists(folder))
    if not os.path.isdir(nearest):
        return Note("problem", name, f"cannot be used: {nearest} is not a folder", CREATE)
    if not os.access(nearest, os.W_OK | os.X_OK):
        return Note("problem", name, f"cannot be written by {user_name()}", CREATE)
    workspace = destination.workspace
    if os.path.lexists(workspace) and not (
        os.path.isdir(workspace) and os.access(workspace, os.W_OK | os.X_OK)
    ):
        message = f"has a {workspace.name} that {user_name()} cannot write to"
        return Note("problem", name, message, "Delete it; it will be rebuilt.")
    try:
        free_mb = shutil.disk_usage(nearest).free // 2**20
        mode = stat.S_IMODE(nearest.stat().st_mode)
    except OSError as error:
        return Note("problem", name, f"cannot be used: {describe(error)}", CREATE)
    if not free_mb:
        return Note("problem", name, "is on a disk with less than 1 MB free", "Free some space.")
    if nearest == path and mode & 0o077:
        return Note(
            "warning",
            name,
            f"has mode {mode:o}, which gives other users rights to it",
            "Run chmod 700 on it.",
        )
    if free_mb < max_mb:
        message = f"has {free_mb} MB free, less than its cap of {max_mb} MB"
        return Note(
            "warning", name, message, "Lower trace_folder_max_mb, unless it is nearly reached."
        )
    return _writable(name, path, state_path)


def user_name() -> str:
    """Not getpass.getuser(), which reads variables that sudo and su may leave as they were."""
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return f"user {os.geteuid()}"


def _writable(subject: str, folder: Path, state_path: str) -> Note:
    """For a folder that this user may write to, or create."""
    if os.geteuid() != 0:
        return Note("ok", subject, f"{folder} can be written by {user_name()}")
    nearest = next(each for each in (folder, *folder.parents) if os.path.isdir(each))
    if shuts_out(nearest, Path(state_path)):
        message = f"{nearest} is root's, so the owner of {state_path} may be unable to write there"
        fix = "If Neutron runs as that user: install -d -m 700 FOLDER; chown -R USER: FOLDER"
        return Note("warning", subject, message, fix)
    message = f"{folder} can be written by root, which proves nothing for another user"
    return Note("ok", subject, message)
