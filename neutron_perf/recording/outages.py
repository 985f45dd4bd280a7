"""Which probes are off or have been, and when one that failed is tried again."""

import math
from collections.abc import Callable
from time import perf_counter_ns

# A probe that fails rests, twice as long each time. After a calm spell it starts afresh.
FIRST_REST_S, LONGEST_REST_S, CALM_S = 1, 256, 600

# By probe: when it last came back, by perf_counter_ns, or infinity while it is off.
_back_at: dict[str, float] = {}
resting: set["Switch"] = set()
# Called when a probe fails. They must not raise.
listeners: list[Callable[[], None]] = []


class Switch:
    """Whether one probe is on. The hot path reads `on`, and nothing else."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.on = True
        self.for_good = False
        self._rest_s = self._due = 0

    def leave_off(self) -> None:
        self.on, self.for_good = False, True
        _back_at[self.name] = math.inf
        resting.discard(self)

    def rest(self) -> int:
        """Turn off, and return for how many seconds."""
        now = perf_counter_ns()
        is_fresh = not self._rest_s or now - self._due > CALM_S * 10**9
        self._rest_s = FIRST_REST_S if is_fresh else min(2 * self._rest_s, LONGEST_REST_S)
        self._due = now + self._rest_s * 10**9
        _back_at[self.name] = math.inf
        self.on = False
        resting.add(self)
        for listener in listeners:
            listener()
        return self._rest_s

    def wake_if_due(self) -> bool:
        if not (self.on or self.for_good) and perf_counter_ns() >= self._due:
            resting.discard(self)
            self.on = True
            _back_at[self.name] = perf_counter_ns()
        return self.on


def wake_those_due() -> None:
    for switch in list(resting):
        switch.wake_if_due()


def off_since(start_ns: int) -> tuple[str, ...]:
    """The sorted names of the probes that were off at any time since, by perf_counter_ns."""
    if not _back_at:
        return ()
    return tuple(sorted(name for name, back in _back_at.copy().items() if back >= start_ns))
