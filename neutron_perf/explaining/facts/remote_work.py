"""Adds up the work that a request sets off in other processes."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from neutron_perf.explaining.requests import Request
from neutron_perf.traces.model import Costs


@dataclass(slots=True)
class RemoteWork:
    time_us: int = 0  # without their waits for one another
    costs: Costs = field(default_factory=Costs)
    handlers: Counter[str] = field(default_factory=Counter)  # how many, by operation
    unknown: frozenset[str] = frozenset()  # the costs that one of the handlers lacks

    def add(self, requests: Iterable[Request]) -> None:
        for request in requests:
            waits = (span.duration_us for span in request.spans if request.is_answered(span))
            self.time_us += max(request.time_us - sum(waits), 0)
            self.costs = Costs(*map(sum, zip(self.costs, request.costs, strict=True)))
            self.handlers[request.operation] += 1
            self.unknown |= request.unknown

    @property
    def counts(self) -> dict[str, int | None]:
        return known_costs(self.costs, self.unknown)

    def to_json(self) -> dict[str, Any]:
        handlers = dict(self.handlers.most_common())
        return {"time_us": self.time_us, **self.counts, "handlers": handlers}


def known_costs(costs: Costs, unknown: frozenset[str]) -> dict[str, int | None]:
    """By name. None is not known."""
    return {key: None if key in unknown else count for key, count in costs._asdict().items()}


def with_all_receivers(requests: Iterable[Request]) -> list[Request]:
    found = list(requests)
    for request in found:
        found += request.receivers
    return found
