"""What one look at another thread's stack proves.

The watcher needs the GIL to look. A busy thread is made to give it up after a switch interval, but
gives it up sooner at any system call. So a look tends to land on such a call, however quick it is.
"""

import inspect
import resource
import sys
from collections import Counter
from time import perf_counter_ns, process_time_ns
from types import FrameType
from typing import NamedTuple

from neutron_perf.recording.callers import Stack, stack_of
from neutron_perf.recording.clocks import Clocks
from neutron_perf.recording.procfs import is_runnable, waited_for_a_core_ns
from neutron_perf.traces.frames import Seen

PROMPT_NS = 500_000  # a timer is this exact, if a core is free
# A look that comes this late has waited for one long call, which has only just returned.
LONG_CALL_NS = 10_000_000
# Since the last look. With less of the time on a CPU than this, a thread has hardly moved...
IDLE_SHARE = 0.01
# ...and with this share of the process's CPU time, it is the one that held the GIL.
HOLDER_SHARE = 0.8
# With this share of early looks, an instruction lets go of the GIL by itself.
EARLY_SHARE = 0.15
MAX_INSTRUCTIONS = 2000
RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR

Sample = tuple[Seen, Stack]
Instruction = tuple[int, int]  # its code's id, and its offset


def _sleeps() -> int:
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw


class Look:
    """Make it before the watcher's pause, and call `begin` straight after.

    Only one that is `exact` tells a wait for a core from a wait for the GIL, which costs more.
    """

    def __init__(self, pause_seconds: float, *, exact: bool = True) -> None:
        self._sleeps, self._delays = _sleeps(), waited_for_a_core_ns() if exact else None
        self._due = perf_counter_ns() + int(pause_seconds * 1e9)
        self.found_gil_free = self.came_early = self.forced_a_switch = False
        self.followed_a_long_call = False

    def begin(self) -> None:
        # A wait for the GIL is one sleep. It ends when the interval is up, or the holder lets go.
        late_ns, waits = perf_counter_ns() - self._due, _sleeps() - self._sleeps - 1
        self.found_gil_free = waits == 0 and 0 <= late_ns < PROMPT_NS
        delayed_ns = 0 if self._delays is None else waited_for_a_core_ns() - self._delays
        blocked_ns = late_ns - delayed_ns
        intervals, rest = divmod(blocked_ns, int(sys.getswitchinterval() * 1e9))
        self.came_early = intervals < 1
        # It came just one interval late, or no wait but the last was cut short.
        is_on_the_dot = intervals == 1 and rest < 2 * PROMPT_NS
        self.forced_a_switch = waits > 1 and (is_on_the_dot or waits - 1 <= intervals)
        self.followed_a_long_call = self.forced_a_switch and blocked_ns >= LONG_CALL_NS

    def __call__(self, *event: object) -> None:
        """A look marks a frame by being its f_trace, which a debugger would call."""

    def lasting(self, frame: FrameType | None) -> FrameType | None:
        """The innermost frame that an earlier look saw too, and which so has not returned since.

        The mark ends with the frame. Holding the frame instead would keep its locals alive.
        """
        while frame is not None:
            mark = frame.f_trace
            if mark is None and not frame.f_code.co_flags & RESUMABLE:
                frame.f_trace = self
            elif isinstance(mark, Look) and mark is not self:
                return frame
            frame = frame.f_back
        return None


class Sighting(NamedTuple):
    sample: Sample
    # If it looks like a forced switch: the instruction, and what is certain if it was not one.
    doubt: tuple[Instruction, Sample] | None = None


class Sampler:
    """Weighs the looks at one thread of control."""

    def __init__(self, clocks: Clocks) -> None:
        self._clocks = clocks
        self._last: tuple[int, int, int] | None = None
        self._latest: tuple[Look | None, Sighting | None] = None, None
        # While it held the GIL: whether each look that landed on an instruction came early.
        self._landings: Counter[tuple[Instruction, bool]] = Counter()

    def sight(self, look: Look, frame: FrameType) -> Sighting | None:
        """None if the look proves nothing, as a first one seldom does. It may be asked again."""
        if self._latest[0] is not look:
            self._latest = look, self._sight(look, frame)
        return self._latest[1]

    def _sight(self, look: Look, frame: FrameType) -> Sighting | None:
        now = perf_counter_ns(), self._clocks.cpu_ns, process_time_ns()
        last, self._last = self._last, now
        lasting, stack = look.lasting(frame), stack_of(frame)
        if last is None:
            return Sighting((Seen.RUNNING, stack)) if look.followed_a_long_call else None
        elapsed, cpu, all_cpu = (after - before for before, after in zip(last, now, strict=True))
        if cpu < IDLE_SHARE * elapsed:
            return Sighting((Seen.WAITING, stack))
        if look.found_gil_free:
            # Not by its CPU clock: that stands still while the watcher has its core.
            runs = self._clocks.has_its_thread and is_runnable(self._clocks.native_thread)
            return Sighting((Seen.RUNNING if runs else Seen.WAITING, stack))
        if lasting is None:
            return None
        outer = stack_of(lasting)
        # If what lasted is a library's frame, the line that called it is certain.
        is_own = outer.code is lasting.f_code
        certain = Seen.WITHIN if is_own else Seen.RUNNING, outer
        if cpu < HOLDER_SHARE * all_cpu or len(self._landings) >= MAX_INSTRUCTIONS:
            return Sighting(certain)
        instruction = id(frame.f_code), frame.f_lasti
        self._landings[instruction, look.came_early] += 1
        if look.forced_a_switch:
            return Sighting((Seen.RUNNING, stack), (instruction, certain))
        return Sighting(certain)

    def weigh(self, sighting: Sighting) -> Sample:
        """A look that a system call let in can by chance be as late as a forced one."""
        if sighting.doubt is None:
            return sighting.sample
        instruction, certain = sighting.doubt
        early, late = self._landings[instruction, True], self._landings[instruction, False]
        return certain if early >= EARLY_SHARE * (early + late) else sighting.sample
