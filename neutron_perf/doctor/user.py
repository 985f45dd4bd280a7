"""Whose rights `doctor` tests a folder with."""

import os
import pwd
from pathlib import Path

from neutron_perf.doctor.note import Note
from neutron_perf.export.ownership import shuts_out


def name() -> str:
    """Not getpass.getuser(), which reads variables that sudo and su may leave as they were."""
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return f"user {os.geteuid()}"


def writable(subject: str, folder: Path, state_path: str) -> Note:
    """For a folder that this user may write to, or create."""
    if os.geteuid() != 0:
        return Note("ok", subject, f"{folder} can be written by {name()}")
    nearest = next(each for each in (folder, *folder.parents) if os.path.isdir(each))
    if shuts_out(nearest, Path(state_path)):
        message = f"{nearest} is root's, so the owner of {state_path} may be unable to write there"
        fix = "If Neutron runs as that user: install -d -m 700 FOLDER; chown -R USER: FOLDER"
        return Note("warning", subject, message, fix)
    message = f"{folder} can be written by root, which proves nothing for another user"
    return Note("ok", subject, message)
