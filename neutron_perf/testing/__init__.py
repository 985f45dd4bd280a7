"""Regression tests on statements, rows, ORM objects and growth. See docs/how-to/testing.md."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from neutron_perf.testing.budgets import budget
    from neutron_perf.testing.fixture import LabFixture, PerfFixture
    from neutron_perf.testing.growth import assert_growth
    from neutron_perf.testing.measuring import measure

__all__ = ["LabFixture", "PerfFixture", "assert_growth", "budget", "measure"]

_MODULES = {
    "LabFixture": "fixture",
    "PerfFixture": "fixture",
    "assert_growth": "growth",
    "budget": "budgets",
    "measure": "measuring",
}


# Every pytest run on the machine imports this package, for its plugin.
def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
