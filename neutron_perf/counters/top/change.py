"""Says why a series takes more time than before: more calls or dearer ones, and dearer in what."""

from typing import NamedTuple

from neutron_perf.counters.model import CPU, QUEUE_WAIT, REST, WAITS, Usage

SAME_WITHIN = 0.1  # of the earlier figure
CAUSE_SHARE = 0.25  # of the change, for a cause to be named
NOTABLE_RATIO = 1.5  # of one call's costs

# What a call does. Unlike its times, these do not depend on the machine's load.
COUNTS = ("statements", "rows", "objects", "items")


class Split(NamedTuple):
    """How much longer one call takes, in microseconds. The parts add up to that."""

    cpu: float = 0.0
    database: float = 0.0
    waiting: float = 0.0
    unknown: float = 0.0  # what cannot be placed, because a probe was off

    @property
    def main(self) -> list[str]:
        """The parts that explain the change, the largest first."""
        whole = sum(self)
        shares = {name: part / whole for name, part in self._asdict().items()} if whole else {}
        named = [name for name, share in shares.items() if share >= CAUSE_SHARE]
        return sorted(named, key=shares.__getitem__, reverse=True)


class Change(NamedTuple):
    now: Usage
    before: Usage
    scale: float = 1.0  # this window's length over the earlier one's
    # False if a probe that counts such calls was off. Only their cost is then compared.
    calls_known: bool = True

    @property
    def calls_before(self) -> float:
        return self.before.calls * self.scale if self.calls_known else self.now.calls

    @property
    def time_before_us(self) -> float:
        if self.calls_known:
            return self.before.time_us * self.scale
        mean = self.before.mean_of("time_us")
        return self.now.time_us if mean is None else self.now.calls * mean

    @property
    def time_us(self) -> float:
        return self.now.time_us - self.time_before_us

    @property
    def from_calls_us(self) -> float:
        """The part that the number of calls explains; the cost of each explains the rest.

        Pricing the calls at the mean of both costs gives the same parts in either direction.
        """
        if means := self.per_call("time_us"):
            return (self.now.calls - self.calls_before) * sum(means) / 2
        return self.time_us

    @property
    def from_cost_us(self) -> float:
        return self.time_us - self.from_calls_us

    @property
    def cause(self) -> str:
        if not (self.before.calls or self.now.calls):  # a background thread
            gain = self.now.cpu_us - (before := self.before.cpu_us * self.scale)
            more = "more CPU" if gain > 0 else "less CPU"
            return more if abs(gain) > SAME_WITHIN * before else "same"
        if self.calls_known and not self.before.calls:
            return "new"
        if self.calls_known and not self.now.calls:
            return "gone"
        # A large change of cost is said even where the number of calls makes up for it.
        old, new = self.per_call("time_us") or (0, 0)
        calls = self.now.calls - self.calls_before
        if new > old * NOTABLE_RATIO and -calls > SAME_WITHIN * self.calls_before:
            return "fewer but dearer calls"
        if old > new * NOTABLE_RATIO and calls > SAME_WITHIN * self.calls_before:
            return "more but cheaper calls"
        if not self._is_notable:
            return "same" if self.calls_known else "not known"
        words = ("more", "dearer") if self.time_us > 0 else ("fewer", "cheaper")
        parts = zip(words, (self.from_calls_us, self.from_cost_us), strict=True)
        return " and ".join(w for w, part in parts if part / self.time_us >= CAUSE_SHARE) + " calls"

    @property
    def _is_notable(self) -> bool:
        return abs(self.time_us) > SAME_WITHIN * self.time_before_us

    @property
    def has_grown(self) -> bool:
        return self.time_us > 0 and self._is_notable

    @property
    def split(self) -> Split | None:
        """None unless both windows have calls.

        The driver's CPU time is in a statement's time too. So CPU comes first, and the database
        gets no more than its own change, out of what CPU leaves.
        """
        time, cpu, database = map(self._rise, ("time_us", "cpu_us", "db_us"))
        if time is None:
            return None
        if cpu is None:
            return Split(unknown=time)
        rest = time - cpu
        if database is None:
            return Split(cpu, unknown=rest)
        database = sorted((0.0, database, rest))[1]
        return Split(cpu, database, rest - database)

    @property
    def dearer_in(self) -> list[str]:
        split = self.split
        return split.main if split and "dearer" in self.cause else []

    @property
    def waits(self) -> dict[str, float]:
        """How much longer one call takes in CPU and in each wait that both windows know."""
        cpu = self._rise("cpu_us")
        if cpu is None or any(u.calls_with_waits < u.calls for u in (self.before, self.now)):
            return {}
        means = {n: (self.before.mean_wait(n), self.now.mean_wait(n)) for n in WAITS}
        rises = {
            n: new - old for n, (old, new) in means.items() if old is not None and new is not None
        }
        inside = sum(rise for name, rise in rises.items() if name != QUEUE_WAIT)
        return {CPU: cpu, **rises, REST: (self._rise("time_us") or 0) - cpu - inside}

    @property
    def main_parts(self) -> list[str]:
        """What explains that a client waits notably longer, the largest first."""
        rises = self.waits
        seen_before = (self.before.mean_of("time_us") or 0) + (
            self.before.mean_wait(QUEUE_WAIT) or 0
        )
        if (whole := sum(rises.values())) <= SAME_WITHIN * seen_before:
            return []
        named = (name for name, rise in rises.items() if rise >= CAUSE_SHARE * whole)
        return sorted(named, key=rises.__getitem__, reverse=True)

    @property
    def grown_wait(self) -> str | None:
        return next((name for name in self.main_parts if name in WAITS), None)

    @property
    def comes_from_one_call(self) -> bool:
        """Whether the slowest of several calls makes most of the rise in their mean."""
        old, new = self.per_call("time_us") or (0, 0)
        return self.now.calls > 2 and 0 < (new - old) * self.now.calls < 2 * (
            self.now.slowest_us - old
        )

    @property
    def only_waits(self) -> bool:
        """Dearer, with no notable part in CPU and none of its counts up."""
        return self._waits(1 + SAME_WITHIN)

    @property
    def mostly_waits(self) -> bool:
        """Often the victim of something else that loads the server."""
        return self._waits(NOTABLE_RATIO)

    def _waits(self, ratio: float) -> bool:
        return (
            self.cause in ("dearer calls", "fewer but dearer calls")
            and {"cpu", "unknown"}.isdisjoint(self.dearer_in)
            and all(map(self.per_call, COUNTS))
            and not self.risen(ratio)
        )

    def per_call(self, count: str) -> tuple[float, float] | None:
        """Before, and now. None unless both are known."""
        old, new = self.before.mean_of(count), self.now.mean_of(count)
        return None if old is None or new is None else (old, new)

    def _rise(self, count: str) -> float | None:
        """None if some calls lack the count: the others' mean is no part of all calls' time."""
        known = None not in (self.before.total_of(count), self.now.total_of(count))
        means = self.per_call(count)
        return means[1] - means[0] if means and known else None

    def risen(self, ratio: float = 1 + SAME_WITHIN) -> dict[str, tuple[float, float]]:
        """The counts that one call has more of, before and now."""
        known = {count: means for count in COUNTS if (means := self.per_call(count))}
        return {count: (old, new) for count, (old, new) in known.items() if new > old * ratio}
