"""Which requests leave a trace that nobody asked for, and the budget that keeps the worst."""

import math
import random
import time
from collections import defaultdict

from neutron_perf.counters.model import Counted
from neutron_perf.recording.sampling import MinuteBudget, Rules

# Far above an operation's usual time: so many times that, and no less than a floor.
UNUSUAL_TIMES, UNUSUAL_NS = 5, 200_000_000
# The usual time is a geometric mean of about so many calls, and is trusted after a few.
USUAL_OF_CALLS, LEAST_CALLS = 20, 10
# For each operation and reason: so many traces or spans in a window, and then only a worse one.
WINDOW_SECONDS, TRACES, SPANS, WORSE = 600, 10, 5000, 1.1
# The budget of requests that are far above their usual, but below keep_slower_than_ms.
UNUSUAL, UNUSUAL_TRACES = "unusual", 3
SLOW = "slow"
QUEUED = "queued"  # Slow only by their wait for a worker. Such a trace names no line.
MAX_OPERATIONS = 2000
# On average, one call in so many has its extenders, policy checks and middleware timed. That costs
# more for each item, so the gap grows with the operation's lists.
CODE_ONE_IN, CODE_GAP_PER_ITEM, LONGEST_CODE_GAP = 10, 3, 70

# For auto_traces_per_minute. min_duration_ms and min_statements replace the first four.
COSTLY_US, MANY_STATEMENTS, MANY_ROWS, MANY_OBJECTS = 500_000, 250, 2000, 500
TOGETHER_US = 2_000_000  # Cheap requests are costly together once they have taken this long.
COSTLY_PER_MINUTE = 3  # of one operation

_dice = random.SystemRandom()


class Allowance:
    """Threads share it without a lock. A race can let one more through."""

    _ends = 0.0
    _traces = _spans = _worst = 0

    def admits(self, cost: int, most_traces: int) -> bool:
        has_room = self._traces < most_traces and self._spans < SPANS
        return has_room or cost >= WORSE * self._worst or time.monotonic() >= self._ends

    def spend(self, cost: int, spans: int) -> None:
        if (now := time.monotonic()) >= self._ends:
            self._ends = now + WINDOW_SECONDS
            self._traces = self._spans = self._worst = 0
        self._traces += 1
        self._spans += spans
        self._worst = max(self._worst, cost)


class History:
    """What a worker remembers of one operation."""

    def __init__(self) -> None:
        self.was_slow = False  # its last call
        self.calls = self._untraced_us = self._items = 0
        self.usual_ns = 0  # 0 while it is not known
        self._log_of_usual = 0.0
        self._allowances: dict[str, Allowance] = defaultdict(Allowance)
        self._costly = MinuteBudget()
        self._code_gap = self._calls_to_code = 2  # The first call fills caches.

    @property
    def is_new(self) -> bool:
        return not self.calls

    def note(self, elapsed_ns: int, items: int, *, traced: bool) -> None:
        self.calls += 1
        self._items = items
        change = math.log(elapsed_ns or 1) - self._log_of_usual
        self._log_of_usual += change / min(self.calls, USUAL_OF_CALLS)
        if self.calls >= LEAST_CALLS:
            self.usual_ns = int(math.exp(self._log_of_usual))
        self._untraced_us = 0 if traced else self._untraced_us + elapsed_ns // 1000

    def slow_from_ns(self, limit_ns: int) -> int:
        usual = self.usual_ns
        return min(limit_ns, max(UNUSUAL_TIMES * usual, UNUSUAL_NS)) if usual else limit_ns

    def suspect_from_ns(self, limit_ns: int) -> int:
        """Early enough to see what a slow call does, and so late that a usual one never is."""
        slow_from = self.slow_from_ns(limit_ns)
        return min(slow_from, max(slow_from // 2, self.usual_ns * 3 // 2))

    def would_keep(self, elapsed_ns: int, limit_ns: int) -> bool:
        """Whether the budget has room for a call of this age, should it end up slow."""
        cost = max(elapsed_ns, self.slow_from_ns(limit_ns))
        return self._admits(SLOW if cost >= limit_ns else UNUSUAL, cost)

    def take_slow(self, elapsed_ns: int, queued_ns: int, limit_ns: int, spans: int) -> bool:
        if elapsed_ns >= limit_ns:
            return self.take(SLOW, elapsed_ns, spans)
        if elapsed_ns >= self.slow_from_ns(limit_ns) and self.take(UNUSUAL, elapsed_ns, spans):
            return True
        seen_ns = elapsed_ns + queued_ns
        return seen_ns >= limit_ns and self.take(QUEUED, seen_ns, spans)

    def take(self, budget: str, cost: int, spans: int) -> bool:
        if admitted := self._admits(budget, cost):
            self._allowances[budget].spend(cost, spans)
        return admitted

    def take_costly(self, call: Counted, rules: Rules, shared: MinuteBudget) -> bool:
        return (
            (self._untraced_us + call.time_us >= TOGETHER_US or _is_costly(call, rules))
            and self._costly.room(COSTLY_PER_MINUTE) > 0
            and shared.take(rules.auto_traces_per_minute)
            and self._costly.take(COSTLY_PER_MINUTE)
        )

    def draw_code_weight(self) -> int:
        """If the next call is to be timed by function, how many calls it stands for. Else 0."""
        self._calls_to_code -= 1
        if self._calls_to_code > 0:
            return 0
        # At random, or it could fall into step with a client. The first gaps are short.
        mean = min(CODE_ONE_IN + CODE_GAP_PER_ITEM * max(self._items - 1, 0), LONGEST_CODE_GAP)
        longest = min(2 * mean - 1, self.calls // 2 + 1)
        weight, self._code_gap = self._code_gap, _dice.randint(1, longest)
        self._calls_to_code = self._code_gap
        return weight

    def _admits(self, budget: str, cost: int) -> bool:
        most = UNUSUAL_TRACES if budget == UNUSUAL else TRACES
        return self._allowances[budget].admits(cost, most)


class Histories(dict[str, History]):
    """By operation. A caller can make up routes of Neutron's words, so the rarest give way."""

    def __missing__(self, operation: str) -> History:
        if len(self) >= MAX_OPERATIONS:
            known = self.copy()
            for rare in sorted(known, key=lambda name: known[name].calls)[: MAX_OPERATIONS // 2]:
                self.pop(rare, None)
        return self.setdefault(operation, History())


def _is_costly(call: Counted, rules: Rules) -> bool:
    if rules.has_thresholds:
        return rules.reaches_threshold(call.time_us * 1000, call.statements)
    return (
        call.time_us >= COSTLY_US
        or call.statements >= MANY_STATEMENTS
        or call.rows >= MANY_ROWS
        or call.objects >= MANY_OBJECTS
    )
