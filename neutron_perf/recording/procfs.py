"""Reads /proc without letting another thread run, as Python's own ways to read a file would."""

import ctypes
import os
import time

_LIBC = ctypes.PyDLL(None)
_THREAD_CPU_CLOCK = 6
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


def age_ns() -> int:
    """This process's, since its fork. 0 if /proc is hidden."""
    try:
        with open("/proc/self/stat", "rb") as status:
            ticks = int(status.read().rpartition(b")")[2].split()[19])
    except OSError:
        return 0
    born_ns = ticks * 10**9 // os.sysconf("SC_CLK_TCK")
    return max(time.clock_gettime_ns(time.CLOCK_BOOTTIME) - born_ns, 0)


def threads() -> set[int]:
    """The kernel's ids of this process's threads. Others may run meanwhile."""
    try:
        return set(map(int, os.listdir("/proc/self/task")))
    except OSError:
        return set()


def name_of(native_thread: int) -> str:
    """As `ps` shows it, without the number that tells one of a pool from the next."""
    name = _start_of(b"/proc/self/task/%d/comm" % native_thread).decode(errors="replace")
    return name.strip().rstrip("0123456789-_#/:. ") or "thread"


def cpu_ns_of(native_thread: int) -> int | None:
    """None once it has ended. Linux makes the id of a thread's CPU clock from the thread's."""
    try:
        return time.clock_gettime_ns(~native_thread << 3 | _THREAD_CPU_CLOCK)
    except OSError:
        return None


def is_runnable(native_thread: int) -> bool:
    """Whether that thread of this process is on a core, or waits for one."""
    status = _start_of(b"/proc/self/task/%d/stat" % native_thread)
    return status.rpartition(b")")[2].split()[:1] == [b"R"]
