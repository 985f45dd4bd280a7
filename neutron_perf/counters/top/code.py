"""CPU time by function, and which function got dearer."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from neutron_perf.basics.errors import UserError
from neutron_perf.counters.model import (
    CODE_WEIGHT,
    OTHER,
    SAMPLED_KINDS,
    Source,
    Usage,
    Where,
    Window,
)
from neutron_perf.counters.top.change import NOTABLE_RATIO, SAME_WITHIN
from neutron_perf.counters.top.selection import grouped

NOTABLE_SHARE = 0.05  # of the CPU time of the requests that call the function
# Debug logging adds only a few percent, and usual logging next to nothing.
NOTABLE_SHARES = {"logging": 0.005}
# Collections are rare and long, so it takes so many to tell a change from chance.
LUMPY_KIND, LEAST_LUMPS = "gc", 200


class Cost(NamedTuple):
    cpu_us: float = 0
    calls: float = 0
    requests: float = 0  # of the operations that call it
    requests_cpu_us: float = 0

    @property
    def per_call_us(self) -> float | None:
        return self.cpu_us / self.calls if self.calls else None

    @property
    def per_request_us(self) -> float | None:
        return self.cpu_us / self.requests if self.requests else None


class CodeRow(NamedTuple):
    function: str
    kind: str
    now: Cost
    before: Cost | None = None
    # Of the operations that both windows know: what it costs now, and what as many requests
    # would have cost before. So neither more requests nor another mix of them is a change.
    compared: tuple[Cost, Cost] = (Cost(), Cost())

    @property
    def is_sampled(self) -> bool:
        return self.kind in SAMPLED_KINDS

    @property
    def dearer_us(self) -> float:
        now, before = self.compared
        return now.cpu_us - before.cpu_us

    @property
    def is_dearer(self) -> bool:
        now, before = self.compared
        return (
            now.cpu_us > NOTABLE_RATIO * before.cpu_us
            and self.dearer_us >= NOTABLE_SHARES.get(self.kind, NOTABLE_SHARE) * now.requests_cpu_us
            and (self.kind != LUMPY_KIND or now.calls >= LEAST_LUMPS)
        )

    @property
    def cause(self) -> str:
        now, before = self.compared
        if self.before is None or not now.requests:
            return "not known"
        if self.is_dearer:
            if not (before.calls and now.calls):
                return "new"
            more = now.calls / before.calls
            is_called_more = now.cpu_us < more * more * before.cpu_us
            return "more calls in each request" if is_called_more else "dearer calls"
        if before.cpu_us > NOTABLE_RATIO * now.cpu_us:
            return "cheaper" if now.calls else "gone"
        requests, earlier = self.now.requests, self.before.requests
        return "more requests" if requests > (1 + SAME_WITHIN) * earlier > 0 else "same"


class _Costs:
    """One window's, by function and operation."""

    def __init__(self, source: Source, window: Window, where: Where) -> None:
        rows = source.read("operations", window, where).rows
        self._operations = grouped("operations", rows, ["operation"])
        self._weights: Counter[str] = Counter()
        for (event, operation), row in source.read("events", window, where).rows.items():
            if event == CODE_WEIGHT:
                self._weights[operation] = Usage.from_row(row).calls
        self.kinds: dict[str, str] = {}
        self.sums: dict[str, dict[str, Usage]] = defaultdict(dict)
        for (function, kind, operation), row in source.read("code", window, where).rows.items():
            self.sums[function][operation] = Usage.from_row(row)
            if self.kinds.get(function, OTHER) == OTHER:
                self.kinds[function] = kind

    def of(self, function: str, kind: str, operation: str) -> Cost | None:
        """None if no call of the operation was timed for this kind."""
        own = self.sums[function].get(operation, Usage())
        if operation == OTHER:
            return Cost(own.time_us, own.calls)
        whole = self._operations.get((operation,), Usage())
        timed = self._weights[operation] if kind in SAMPLED_KINDS else whole.calls_with_waits
        if not (timed and whole.calls):
            return None
        scale = whole.calls / timed
        return Cost(own.time_us * scale, own.calls * scale, whole.calls, whole.cpu_us)


def code_rows(
    source: Source, window: Window, earlier: Window | None, where: Where
) -> list[CodeRow]:
    """The costliest first. With an earlier window, the one that got dearer by most."""
    if where.keys() - {"operation"}:
        raise UserError("CPU by code is counted for each operation; the only filter is --operation")
    now = _Costs(source, window, where)
    before = _Costs(source, earlier, where) if earlier else None
    rows = []
    for function, kind in sorted(((before.kinds if before else {}) | now.kinds).items()):
        operations = now.sums[function].keys() | (before.sums[function] if before else ())
        costs = [now.of(function, kind, operation) for operation in operations]
        if before is None:
            rows.append(CodeRow(function, kind, _sum(costs)))
            continue
        old = [before.of(function, kind, operation) for operation in operations]
        pairs = [(a, b) for a, b in zip(costs, old, strict=True) if a and b and b.requests]
        scaled = (Cost(*(figure * a.requests / b.requests for figure in b)) for a, b in pairs)
        compared = _sum(a for a, _ in pairs), _sum(scaled)
        rows.append(CodeRow(function, kind, _sum(costs), _sum(old), compared))
    return sorted(rows, key=lambda row: (row.is_dearer, row.dearer_us, row.now), reverse=True)


def _sum(costs: Iterable[Cost | None]) -> Cost:
    return Cost(*map(sum, zip(*filter(None, costs), strict=True)))
