"""From the time of each change of a port to the totals for N ports, and their growth."""

import dataclasses
import itertools

from neutron_perf.results import calls
from neutron_perf.results.fitting import fit_curves, fit_growth, summed
from neutron_perf.results.model import Curve, Result, Sample
from neutron_perf.workloads import ovsdb_ports as names


def conclude(measured: Result) -> Result:
    """The totals come first. One that lacks a step, as in a run that was stopped, is left out."""
    by_operation = measured.by_operation()
    totals, curves = [], []
    for (total, steps), method in itertools.product(names.TOTALS.items(), names.METHODS):
        parts = [by_operation.get(calls.operation(method, step), {}) for step in steps]
        costs: dict[int, float] = {}
        while all((size := len(costs) + 1) in part for part in parts):
            costs[size] = sum(part[size][0].seconds for part in parts)
        if not costs:
            continue
        operation = calls.operation(method, total)
        totals += [
            Sample(operation=operation, size=size, seconds=round(seconds, 6))
            for size, seconds in zip(costs, itertools.accumulate(costs.values()), strict=True)
            if size in measured.chosen_sizes or size == len(costs)
        ]
        curves.append(Curve(operation, "seconds", summed(fit_growth(costs.items()))))
    return dataclasses.replace(
        measured,
        samples=[*totals, *measured.samples],
        curves=[*curves, *fit_curves(measured.samples)],
    )
