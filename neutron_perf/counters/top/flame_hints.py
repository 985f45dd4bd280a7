"""From a row that uses CPU to the command that draws where."""

import glob
import math
import shlex

from neutron_perf.basics.times import format_time
from neutron_perf.counters.model import BACKGROUND, ENDED_THREADS, NATIVE, OTHER, Window


def flame_command(window: Window, operation: str = "") -> str:
    """Empty for a row that has no Python to draw."""
    if operation.startswith((BACKGROUND + NATIVE, BACKGROUND + ENDED_THREADS)):
        return ""
    since, until = format_time(window.since), format_time(math.ceil(window.until))
    only = ["--operation", glob.escape(operation)] if operation not in ("", OTHER) else []
    return shlex.join(["neutron-perf", "flame", "--since", since, "--until", until, *only])
