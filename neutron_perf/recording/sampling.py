"""Which operations to sample, and which samples to keep."""

import fnmatch
import random
import re
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True)
class Rules:
    """The options that can change while the server runs; see server/options.py."""

    sample_rate: float = 0.0
    min_duration_ms: int = 0
    min_statements: int = 0
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    max_traces_per_second: float = 0.0
    partial_after_seconds: float = 0.0
    resource_ids: bool = True
    max_spans: int = 5000
    explain_slower_than_ms: int = 0
    auto_traces_per_minute: float = 0
    projects: Sequence[str] = ()
    keep_slower_than_ms: int = 0
    sample_in_full: bool = False

    @property
    def has_thresholds(self) -> bool:
        return bool(self.min_duration_ms or self.min_statements)

    def reaches_threshold(self, duration_ns: int, statements: int) -> bool:
        slow = 0 < self.min_duration_ms <= duration_ns / 1e6
        return slow or 0 < self.min_statements <= statements or not self.has_thresholds

    def allows(self, operation: str, project: str = "") -> bool:
        if self.excludes(operation) or (self.projects and _bare(project) not in self._projects):
            return False
        return not self.include or bool(self._included.match(operation))

    def excludes(self, operation: str) -> bool:
        return bool(self.exclude and self._excluded.match(operation))

    @cached_property
    def _projects(self) -> frozenset[str]:
        return frozenset(map(_bare, self.projects)) - {""}

    @cached_property
    def _included(self) -> re.Pattern[str]:
        return _any_of(self.include)

    @cached_property
    def _excluded(self) -> re.Pattern[str]:
        return _any_of(self.exclude)


def _bare(project: str) -> str:
    """A UUID is written with dashes or without, in either case."""
    return project.strip().replace("-", "").lower()


def _any_of(patterns: Sequence[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)))


_dice = random.SystemRandom()


def drawn(rate: float) -> bool:
    return rate >= 1 or (rate > 0 and _dice.random() < rate)


class RateCap:
    """A token bucket that holds one second's worth. A race can let one extra through."""

    def __init__(self) -> None:
        self._tokens = float("inf")
        self._filled = time.monotonic()

    def has_room(self, per_second: float) -> bool:
        if not per_second:
            return True
        now = time.monotonic()
        earned = (now - self._filled) * per_second
        self._tokens, self._filled = min(self._tokens + earned, max(per_second, 1)), now
        return self._tokens >= 1

    def take(self, per_second: float) -> bool:
        if not self.has_room(per_second):
            return False
        if per_second:
            self._tokens -= 1
        return True


class MinuteBudget:
    """At most so many in any sixty seconds. Below one, that many minutes lie between two."""

    def __init__(self) -> None:
        self._spent: deque[float] = deque()

    def room(self, per_minute: float) -> int:
        if not per_minute:
            return 0
        horizon = time.monotonic() - 60 / min(per_minute, 1)
        with suppress(IndexError):
            while self._spent[0] <= horizon:
                self._spent.popleft()
        return max(int(per_minute), 1) - len(self._spent)

    def take(self, per_minute: float) -> bool:
        if self.room(per_minute) < 1:
            return False
        self._spent.append(time.monotonic())
        return True
