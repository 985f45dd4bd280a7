"""What one side of a trial did. It is plain data, so it can be judged against many others."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from neutron_perf.compare.fingerprints import StatementCost
from neutron_perf.trial.requests.model import Request, Scene


@dataclass
class Step:
    request: Request
    shape: str
    sent: str  # the request, with this side's ids
    seen: dict[str, Any]  # all that must be the same on both sides
    errors: dict[str, str]  # what the server logged, by the kind of error
    counts: dict[str, int] = field(default_factory=dict)  # none unless it was measured
    uses: dict[str, StatementCost] = field(default_factory=dict)  # by fingerprint
    # For each round, the microseconds of the request, and of the same fixed work just after it.
    # The first round is the watched one, whose CPU time includes the tracing.
    cpu: list[tuple[int, int]] = field(default_factory=list)
    reached: dict[str, frozenset[int]] = field(default_factory=dict)  # see lines.Watch.reached

    @property
    def status(self) -> int:
        return int(self.seen["status"])

    @property
    def role(self) -> str:
        return self.request.role.partition(":")[0]


class Failure(NamedTuple):
    request: str  # empty if the server did not start
    cause: str
    traceback: str
    too_slow: bool = False  # It was stopped for its CPU time.


@dataclass
class Side:
    scenes: list[Scene]
    rounds: int
    release: str
    on_sqlite: bool = True
    # By the request's place among all, from 1. One is missing if it needs what was never made.
    steps: dict[int, Step] = field(default_factory=dict)
    covered: dict[str, frozenset[int]] = field(default_factory=dict)  # see lines.Watch
    unknown_options: list[str] = field(default_factory=list)
    unread_options: dict[str, object] = field(default_factory=dict)  # set, but read by no request
    guards: Counter[str] = field(default_factory=Counter)  # see lines.Watch
    schema: frozenset[tuple[str, str]] = frozenset()  # on SQLite: a table, and a line about it
    examined_unit: str = ""
    failure: Failure | None = None
