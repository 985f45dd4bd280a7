"""Finds the workloads, so that a new one needs no registration.

A folder's __init__.py lists the NAMES that `run` takes for it. Its study.py has the Study that
measures. Its report.py, if it has one, has report(), which must work from stored files and
without the lab's packages, as `explain` calls it too.
"""

import pkgutil
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from neutron_perf import workloads
from neutron_perf.explaining.finding import Finding
from neutron_perf.results.model import Result
from neutron_perf.traces.model import Trace
from neutron_perf.workloads.driver.report import Report, growth_report

if TYPE_CHECKING:  # It imports the lab.
    from neutron_perf.workloads.driver.workload import BaseStudy

PACKAGE = workloads.__name__


def folders() -> dict[str, str]:
    """The folder behind each name."""
    return {
        name: folder.name
        for folder in pkgutil.iter_modules(workloads.__path__)
        for name in getattr(import_module(f"{PACKAGE}.{folder.name}"), "NAMES", ())
    }


def study_of(folder: str) -> "type[BaseStudy[Any]]":
    return import_module(f"{PACKAGE}.{folder}.study").Study


def report_of(result: Result, traces: Sequence[Trace], findings: Sequence[Finding]) -> Report:
    known = folders() | {"audit": "audit"}  # which has a command of its own, and so no NAMES
    own = f"{PACKAGE}.{known.get(result.workload)}.report"
    if result.workload in known and find_spec(own):
        return import_module(own).report(result, traces, findings)
    return growth_report(result)
