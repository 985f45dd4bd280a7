"""What is not known of work during which a probe was off."""

from collections.abc import Iterable
from typing import Final

# By probe, the fields of Usage and Costs that it counts. What they hold then is a lower bound.
_COUNTS: Final = {
    "sql": ("statements", "rows", "db_us", "examined"),
    "orm": ("objects",),
}
# By probe, the waits that it names.
_WAITS: Final = {
    "sql": ("database",),
    "transactions": ("retry",),
    "pool": ("pool",),
    "tokens": ("token_cache",),
    "http_client": ("keystone", "http"),
    "ovsdb": ("ovsdb",),
    "rpc": ("rpc", "broker"),
    "locks": ("locks",),
    "commands": ("command",),
    "turns": ("gil", "core"),
}
# By probe, the work that is neither counted nor traced without it.
_WORK: Final = {
    "http": "API requests",
    "rpc": "RPC messages",
    "tasks": "periodic tasks",
    "ovsdb": "OVSDB transactions and events",
    "batches": "events sent in batches, as to Nova",
    "threads": "work handed to other threads",
}


def parse(text: object) -> frozenset[str]:
    """The names in a value of the tag PROBES_OFF."""
    return frozenset(str(text).split(",")) if text else frozenset()


def unknown_counts(probes_off: Iterable[str], *, eventlet: bool = False) -> frozenset[str]:
    """Under eventlet, only the runtime probe keeps one greenlet's CPU time from another's."""
    counts = {**_COUNTS, "runtime": ("cpu_us",)} if eventlet else _COUNTS
    return frozenset(count for probe in probes_off for count in counts.get(probe, ()))


def unknown_waits(probes_off: Iterable[str]) -> list[str]:
    return [wait for probe in probes_off for wait in _WAITS.get(probe, ())]


def unseen_work(probes_off: Iterable[str]) -> list[str]:
    """In words, the kinds of work that may be missing altogether."""
    return [_WORK[probe] for probe in sorted(set(probes_off)) if probe in _WORK]
