"""Lets root write in the folders that it shares with Neutron's user.

What root made there would lock that user out. Handing it over afterwards is not safe, since the
user can swap any part of the path for a link. So the writing thread becomes that user meanwhile.
"""

import contextlib
import ctypes
import encodings.cp437  # noqa: F401  # zipfile loads it late, when Python may be out of reach
import errno
import grp
import os
import pwd
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

MAX_LINKS = 40
_PR_GET_DUMPABLE, _PR_SET_DUMPABLE = 3, 4
# Read once: while one thread has the owner's rights, another would read it as cleared.
_DUMPABLE = ctypes.CDLL(None).prctl(_PR_GET_DUMPABLE, 0, 0, 0, 0)
# The C library's setgroups changes every thread. The system call changes only its caller.
_SYS_SETGROUPS = {"x86_64": 116, "aarch64": 159, "riscv64": 159, "ppc64le": 81, "s390x": 206}


class _User(NamedTuple):
    uid: int
    gid: int


_state_path: Path | None = None


def use_state_path(path: Path | None) -> None:
    """Its owner is Neutron's user, whom a folder that everyone may write to does not name."""
    global _state_path
    _state_path = path


def shuts_out(folder: Path, state_path: Path) -> bool:
    """Whether only root may write to an existing folder, though Neutron's user is another."""
    status = folder.stat()
    return not (_owner(status) or status.st_mode & stat.S_IWOTH) and bool(_owner_of(state_path))


@contextlib.contextmanager
def as_owner(folder: Path) -> Iterator[Path]:
    """Gives the path by which to reach `folder` in the block. The folder need not exist.

    For root, this thread has the file rights of the folder's owner until the block ends, so
    never yield to a green thread in it. For any other user, nothing changes.
    """
    if os.geteuid() != 0:
        yield folder
        return
    with contextlib.ExitStack() as stack:
        owner, path = _walk(folder, stack)
        if owner:
            stack.enter_context(_file_rights_of(owner))
        yield path


def _walk(folder: Path, stack: contextlib.ExitStack) -> tuple[_User | None, Path]:
    """Goes down as far as folders exist, and through no link but root's."""
    rest = list(folder.absolute().parts)
    here, owner, shared, is_open_to_all, links = None, None, False, False, 0
    while rest:
        try:
            step = os.open(rest[0], os.O_PATH | os.O_NOFOLLOW, dir_fd=here)
        except FileNotFoundError:
            if is_open_to_all and not owner and _state_path:
                owner = _owner_of(_state_path)
                shared |= owner is not None
            break
        stack.callback(os.close, step)
        status = os.fstat(step)
        if not stat.S_ISLNK(status.st_mode):
            here, owner, is_open_to_all = step, _owner(status), bool(status.st_mode & stat.S_IWOTH)
            shared |= owner is not None
            del rest[0]
        elif status.st_uid != 0:
            owner, shared = _owner(status), True
            break
        elif (links := links + 1) > MAX_LINKS:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
        else:
            rest[:1] = Path(os.readlink("", dir_fd=step)).parts
    # The open folder stays the one that was examined, whatever is renamed above it.
    return owner, Path(f"/proc/self/fd/{here}", *rest) if shared else folder


def _owner_of(folder: Path) -> _User | None:
    try:
        return _owner(folder.stat())
    except OSError:
        return None


def _owner(status: os.stat_result) -> _User | None:
    """A folder of root's that the group `neutron` may write to counts as the user `neutron`'s."""
    with contextlib.suppress(KeyError):
        if status.st_uid != 0:
            return _User(status.st_uid, pwd.getpwuid(status.st_uid).pw_gid)
        if status.st_gid != 0 and status.st_mode & stat.S_IWGRP:
            return _User(pwd.getpwnam(grp.getgrgid(status.st_gid).gr_name).pw_uid, status.st_gid)
    return _User(status.st_uid, status.st_gid) if status.st_uid != 0 else None


@contextlib.contextmanager
def _file_rights_of(user: _User) -> Iterator[None]:
    libc = ctypes.CDLL(None)
    groups = os.getgroups()

    def become(uid: int, gid: int, others: list[int]) -> bool:
        if groups and (number := _SYS_SETGROUPS.get(os.uname().machine)):
            libc.syscall(number, len(others), (ctypes.c_uint * len(others))(*others))
        libc.setfsgid(gid)
        libc.setfsuid(uid)
        # They report no failure. Given -1, they tell what holds.
        now = (libc.setfsuid(-1) % 2**32, libc.setfsgid(-1) % 2**32, os.getgroups())
        return now == (uid, gid, others)

    try:
        if not become(*user, []):
            raise PermissionError(errno.EPERM, "root may not act as the folder's owner")
        yield
    finally:
        become(0, os.getegid(), groups)
        libc.prctl(_PR_SET_DUMPABLE, _DUMPABLE, 0, 0, 0)  # the kernel cleared it; py-spy needs it
