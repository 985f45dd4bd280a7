"""Another process's CPU time, more exactly than the 10 ms steps of /proc."""

import time


def cpu_seconds(pid: int) -> float:
    # The clock that clock_getcpuclockid(3) gives on Linux.
    return time.clock_gettime(~pid << 3 | 2)
