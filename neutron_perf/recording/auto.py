"""Chooses requests to trace unasked, by what earlier ones of their kind have cost."""

import threading
import time
from dataclasses import dataclass

from neutron_perf.counters.model import Counted
from neutron_perf.recording.memory import JUMP_BYTES
from neutron_perf.recording.sampling import MinuteBudget, Rules

# One request is costly from any of these on. min_duration_ms and min_statements replace them.
SLOW_US, MANY_STATEMENTS, MANY_ROWS, MANY_OBJECTS = 500_000, 250, 2000, 500
# Cheap requests are costly together once they have taken this long.
TOGETHER_US = 2_000_000
# A kind gets this many traces, then none for a while.
TRACES, REST_SECONDS = 3, 60
# Budget is kept back for a costlier kind only while that is likely to come again.
RECENT_SECONDS = 10
MAX_KINDS = 2000

Kind = tuple[str, str, str]  # operation, filters and project


@dataclass(slots=True)
class _History:
    untraced_us: int = 0  # since the kind's last trace
    wanted: int = 0
    seen: float = 0.0
    rests_until: float = 0.0


def _is_costly(request: Counted, rules: Rules) -> bool:
    if request.memory_bytes >= JUMP_BYTES:
        return True
    if rules.has_thresholds:
        return rules.reaches_threshold(request.time_us * 1000, request.statements)
    return (
        request.time_us >= SLOW_US
        or request.statements >= MANY_STATEMENTS
        or request.rows >= MANY_ROWS
        or request.objects >= MANY_OBJECTS
    )


class AutoTracing:
    def __init__(self) -> None:
        self._histories: dict[Kind, _History] = {}
        self._budget = MinuteBudget()
        self._choosing = threading.Lock()

    def note(self, kind: Kind, request: Counted, rules: Rules, *, traced: bool) -> None:
        history = self._histories.get(kind) or self._open(kind)
        history.seen = now = time.monotonic()
        history.untraced_us = 0 if traced else history.untraced_us + request.time_us
        if traced or history.wanted or now < history.rests_until:
            return
        if history.untraced_us >= TOGETHER_US or _is_costly(request, rules):
            history.wanted = TRACES

    def takes(self, kind: Kind, per_minute: float) -> bool:
        history = self._histories.get(kind)
        # A request never waits here. If another is choosing, a later one is traced.
        if history is None or not history.wanted or not self._choosing.acquire(blocking=False):
            return False
        try:
            room = self._budget.room(per_minute)
            if room < 1 or self._costlier_than(history) >= room:
                return False
            history.wanted -= 1
            history.rests_until = time.monotonic() + REST_SECONDS
            return self._budget.take(per_minute)
        finally:
            self._choosing.release()

    def _costlier_than(self, history: _History) -> int:
        recent = time.monotonic() - RECENT_SECONDS
        return sum(
            other.untraced_us > history.untraced_us
            for other in list(self._histories.values())
            if other.wanted and other.seen > recent
        )

    def _open(self, kind: Kind) -> _History:
        if len(self._histories) >= MAX_KINDS:
            histories = list(self._histories.copy().items())
            histories.sort(key=lambda entry: (entry[1].wanted > 0, entry[1].untraced_us))
            self._histories = dict(histories[MAX_KINDS // 2 :])
        return self._histories.setdefault(kind, _History())
