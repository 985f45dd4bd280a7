"""One file for each kind of finding: its thresholds, its test and its words."""

from collections.abc import Iterable
from importlib import import_module
from typing import Protocol

from neutron_perf.explaining.facts.case import Case, Claim, Kind

# The order does not matter: each kind's level says what it explains.
_MODULES = (
    "cascade",
    "cloud_growth",
    "cpu_bound",
    "duplicate_read",
    "eager_load",
    "fan_out",
    "growth",
    "hang",
    "lock_wait",
    "long_transaction",
    "memory_jump",
    "n_plus_one",
    "over_fetch",
    "retry",
    "row_explosion",
    "scan",
    "slow_request",
    "slow_statement",
    "timeout_risk",
    "unused_fields",
    "wait",
    "wide_rows",
)


class Detector(Protocol):
    KIND: Kind

    def find(self, case: Case) -> Iterable[Claim]: ...


DETECTORS: list[Detector] = [import_module(f"{__name__}.{name}") for name in _MODULES]
