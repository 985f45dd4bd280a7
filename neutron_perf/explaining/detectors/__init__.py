"""One file for each kind of finding: its thresholds, its test and its words."""

from collections.abc import Iterable
from importlib import import_module
from pkgutil import iter_modules
from typing import Protocol

from neutron_perf.explaining.claims import Claim, Kind
from neutron_perf.explaining.facts.core import Facts


class Detector(Protocol):
    KIND: Kind

    def find(self, facts: Facts) -> Iterable[Claim]: ...


DETECTORS: list[Detector] = [import_module(f"{__name__}.{m.name}") for m in iter_modules(__path__)]
