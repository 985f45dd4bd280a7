"""Keeps the clock out of counts. Neutron's policy remembers a resource's owner for five seconds.

While it is measured, each block or request has a cache of its own, empty and without expiry.
"""

import functools
import sys
from collections import defaultdict
from typing import Any

from neutron_perf.recording.ledger import current

ATTRIBUTE = "_cache"
MEASURED = "_neutron_perf_cache"


class _Cache:
    def __init__(self, trace_id: str) -> None:
        self.trace_id = trace_id
        self._values: dict[str, object] = {}

    def get(self, key: str) -> object:
        from oslo_cache.core import NO_VALUE

        return self._values.get(key, NO_VALUE)

    def set(self, key: str, value: object) -> None:
        self._values[key] = value


def _get(check: Any, *, every_trace: bool) -> Any:
    ledger, own = current(), vars(check)
    if ledger is None or not (ledger.group.collect or (every_trace and ledger.group.wanted)):
        return own.get(ATTRIBUTE)
    if MEASURED not in own or own[MEASURED].trace_id != ledger.group.trace_id:
        own[MEASURED] = _Cache(ledger.group.trace_id)
    return own[MEASURED]


def _set(check: Any, cache: object) -> None:
    vars(check)[ATTRIBUTE] = cache


@functools.cache
def _replace(owner_check: type, every_trace: bool) -> None:
    get = functools.partial(_get, every_trace=every_trace)
    setattr(owner_check, ATTRIBUTE, property(get, _set))


def make_steady(*, every_trace: bool = False) -> None:
    """Covers what tests measure, and with `every_trace` also the requests that are exported."""
    if policy := sys.modules.get("neutron.policy"):
        _replace(policy.OwnerCheck, every_trace)


def start_anew() -> None:
    """From now on, all work shares one empty cache without expiry, whether it is traced or not."""
    caches: dict[int, _Cache] = defaultdict(lambda: _Cache(""))
    shared = property(lambda check: caches[id(check)], _set)
    setattr(sys.modules["neutron.policy"].OwnerCheck, ATTRIBUTE, shared)
