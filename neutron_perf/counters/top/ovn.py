"""What the counters hold of OVN: the calls' use of its databases, and the workers' upkeep."""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

from neutron_perf.counters import model
from neutron_perf.counters.model import QUEUE_WAIT, Source, Usage, Where, Window
from neutron_perf.counters.top.selection import combined

HANDLER = "ovsdb event "  # starts the name of such an operation
OF_CALLS = (
    *(model.OVSDB_TRANSACTIONS, model.OVSDB_COMMANDS, model.IDL_ROWS),
    *(model.OVSDB_CPU_US, model.OVSDB_QUEUE_US, model.OVSDB_RETRIES),
)
OVN_EVENTS = (*OF_CALLS, model.IDL_UPDATES, model.OVSDB_RECONNECTS, model.UNOWNED)


class Ovn(NamedTuple):
    events: dict[str, Counter[str]]  # by event, then by operation
    operations: dict[str, Usage]

    def total(self, event: str) -> int:
        return self.events[event].total()

    @property
    def handlers(self) -> dict[str, Usage]:
        return {name: each for name, each in self.operations.items() if name.startswith(HANDLER)}

    @property
    def handled(self) -> Usage:
        return combined(self.handlers.values())

    @property
    def upkeep_us(self) -> int:
        """The CPU time of the threads that apply updates, outside any call's transaction."""
        threads = self.events[model.IDL_UPDATES]
        return sum(each.cpu_us for name, each in self.operations.items() if name in threads)

    def to_json(self) -> dict[str, Any]:
        lag_us = self.handled.mean_wait(QUEUE_WAIT)
        names = {name for event in OF_CALLS for name in self.events[event]}
        return {
            **{event: self.total(event) for event in OVN_EVENTS},
            "idl_cpu_us": self.upkeep_us,
            "events_handled": self.handled.calls,
            "event_lag_us": None if lag_us is None else round(lag_us),
            "operations": {n: {e: self.events[e][n] for e in OF_CALLS} for n in sorted(names)},
        }


def ovn_in(source: Source, window: Window, where: Where) -> Ovn | None:
    """None without OVSDB. Events are counted only by operation, so also with any other filter."""
    if not where.keys() <= {"operation"}:
        return None
    events: dict[str, Counter[str]] = defaultdict(Counter)
    wanted = {**where, "event": OVN_EVENTS}
    for (event, operation), row in source.read("events", window, wanted).rows.items():
        events[event][operation] += Usage.from_row(row).calls
    if not events:
        return None
    usages = defaultdict(list)
    for (operation, _), row in source.read("operations", window, where).rows.items():
        usages[operation].append(Usage.from_row(row))
    return Ovn(events, {name: combined(each) for name, each in usages.items()})
