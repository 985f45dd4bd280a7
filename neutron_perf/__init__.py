"""The profiler for the OpenStack Neutron server. docs/reference/api.md lists its public names."""

# ruff: noqa: F403, F405
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from neutron_perf.api import *

__all__ = [
    "Costs",
    "Finding",
    "Frame",
    "Growth",
    "Process",
    "Span",
    "Trace",
    "Traces",
    "UserError",
    "explain",
    "read_traces",
]


# Every Neutron server imports this package, and has neither the need nor the packages for these.
def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("neutron_perf.api"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
