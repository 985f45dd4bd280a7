"""Whose rights `doctor` tests a folder with."""

import os
import pwd


def name() -> str:
    """Not getpass.getuser(), which reads variables that sudo and su may leave as they were."""
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return f"user {os.geteuid()}"


def may_write() -> str:
    if os.geteuid() == 0:
        return "can be written by root, which proves nothing for another user"
    return f"can be written by {name()}"
