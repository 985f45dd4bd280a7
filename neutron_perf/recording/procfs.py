"""Reads /proc without letting another thread run, as Python's own ways to read a file would."""

import ctypes
import os

_LIBC = ctypes.PyDLL(None)
_Text = ctypes.c_char * 96
_MOST_BYTES = ctypes.c_size_t(ctypes.sizeof(_Text) - 1)


def _start_of(path: bytes) -> bytes:
    """Nothing if /proc is hidden."""
    file = _LIBC.open(path, os.O_RDONLY | os.O_CLOEXEC)
    if file < 0:
        return b""
    text = _Text()
    _LIBC.read(file, text, _MOST_BYTES)
    _LIBC.close(file)
    return text.value


def _second_number(path: bytes) -> int:
    fields = _start_of(path).split()
    return int(fields[1]) if len(fields) > 1 else 0


def waited_for_a_core_ns() -> int:
    """This thread's running total."""
    return _second_number(b"/proc/thread-self/schedstat")


def resident_pages() -> int:
    return _second_number(b"/proc/self/statm")


def is_runnable(native_thread: int) -> bool:
    """Whether that thread of this process is on a core, or waits for one."""
    status = _start_of(b"/proc/self/task/%d/stat" % native_thread)
    return status.rpartition(b")")[2].split()[:1] == [b"R"]
