"""An ovsdb-ports result in words, charts and tables. Every claim follows from its samples."""

import itertools
from statistics import median

from rich.console import Console
from rich.table import Table
from rich.text import Text

from neutron_perf.model import ovsdb_study as study
from neutron_perf.model.growth import three_digits
from neutron_perf.model.result import Result
from neutron_perf.reports.charts import Chart, Series
from neutron_perf.reports.findings import plain
from neutron_perf.reports.result_tables import figure, formula, points, setting_lines, shape
from neutron_perf.reports.results import SHAPE_STYLES
from neutron_perf.reports.trunk_effects import Effect

WAYS = {
    study.VSCTL: "with `ovs-vsctl`",
    study.SUDO: "through sudo",
    study.ROOTWRAP: "through sudo and rootwrap",
    study.NATIVE: "over one ovsdbapp connection",
}
BINS = 20


def ovsdb_effects(result: Result) -> list[Effect]:
    """Nothing for another workload."""
    if result.workload != study.WORKLOAD:
        return []
    effects = [_connection(result), _root_helpers(result), _left_out(result)]
    return [effect for effect in effects if effect]


def print_totals(console: Console, result: Result) -> None:
    for line in setting_lines(result):
        console.print(plain(line, "dim"))
    for total in study.TOTALS:
        seconds = {method: times for method in WAYS if (times := _seconds(result, method, total))}
        if not seconds:
            continue
        grid = Table(box=None, padding=(0, 0, 0, 1), header_style="dim")
        grid.add_column("N", justify="right", min_width=7)
        for method in seconds:
            grid.add_column(method, justify="right", min_width=11)
        for size in sorted({size for times in seconds.values() for size in times}):
            grid.add_row(f"{size:,}", *(figure("seconds", t.get(size)) for t in seconds.values()))
        fits = [result.fit(study.operation(method, total), "seconds") for method in seconds]
        shapes = (Text(shape(fit), SHAPE_STYLES.get(fit.shape, "")) if fit else "" for fit in fits)
        grid.add_row(Text("growth", "dim"), *shapes)
        console.print(Text(f"\n{total}", "bold"), grid)
        for method, fit in zip(seconds, fits, strict=True):
            if fit and (text := formula(fit, "seconds")):
                console.print(Text(f"  {method} = {text}", "dim"))


def _connection(result: Result) -> Effect | None:
    methods = [m for m in (study.VSCTL, study.NATIVE) if _seconds(result, m, study.ADD_ONE)]
    if not methods:
        return None
    sentences = _side_by_side(result, methods, study.ADD_AND_DELETE_ALL, "Adding and deleting")
    for method in methods:
        step = result.fit(study.operation(method, study.ADD_ONE), "seconds")
        if step and step.shape == "linear":
            sentences.append(
                f"Each port on the bridge makes the next add {three_digits(step.slope * 1e6)} µs "
                f"slower {WAYS[method]}, so the total is quadratic."
            )
        elif step and step.shape == "constant":
            sentences.append(
                f"An add {WAYS[method]} takes about {figure('seconds', step.at(1))} up to "
                f"N = {step.largest:,}, so the total is linear."
            )
    versions = [result.parameters.get(key) for key in (study.OVS_VERSION, study.OVSDBAPP_VERSION)]
    sentences.append(
        "This is Open vSwitch {} and ovsdbapp {}, with no ovs-vswitchd.".format(*versions)
    )
    return Effect("A command for each port, or one connection", sentences, _charts(result, methods))


def _root_helpers(result: Result) -> Effect | None:
    methods = [m for m in (study.VSCTL, *study.AS_ROOT) if _seconds(result, m, study.ADD_ONE)]
    if not set(methods) & set(study.AS_ROOT):
        return None
    sentences = _side_by_side(result, methods, study.ADD_ALL, "Adding")
    largest = min(max(_seconds(result, method, study.ADD_ONE)) for method in methods)
    return Effect("The cost of becoming root", sentences, _charts(result, methods, largest))


def _left_out(result: Result) -> Effect | None:
    reasons = result.parameters.get(study.LEFT_OUT)
    if not reasons or not isinstance(reasons, list):
        return None
    return Effect("Not measured", [f"The method {reason}." for reason in reasons])


def _side_by_side(result: Result, methods: list[str], total: str, doing: str) -> list[str]:
    """At the largest size that they all reached."""
    totals = {method: _seconds(result, method, total) for method in methods}
    size = max(set.intersection(*map(set, totals.values())), default=None)
    if size is None:
        return []
    first = totals[methods[0]][size]
    parts = [
        f"{figure('seconds', times[size])} {WAYS[method]}"
        + (f" ({times[size] / first:.2f} times that)" if method != methods[0] and first else "")
        for method, times in totals.items()
    ]
    return [f"{doing} {size:,} port{'s' * (size > 1)} took {', '.join(parts)}."]


def _charts(result: Result, methods: list[str], largest: int | None = None) -> list[Chart]:
    steps, totals = [], []
    for method in methods:
        adds = list(_seconds(result, method, study.ADD_ONE).items())[:largest]
        width = max(len(adds) // BINS, 1)
        bins = [adds[start : start + width] for start in range(0, len(adds), width)]
        medians = [(median(n for n, _ in each), median(t for _, t in each)) for each in bins]
        sums = itertools.accumulate(sum(seconds for _, seconds in each) for each in bins)
        fit = result.fit(study.operation(method, study.ADD_ONE), "seconds")
        steps.append(Series(method, medians, fit))
        totals.append(Series(method, list(zip((each[-1][0] for each in bins), sums, strict=True))))
    return [Chart("Time to add port N", steps, "s"), Chart("Time to add N ports", totals, "s")]


def _seconds(result: Result, method: str, step: str) -> dict[int, float]:
    return dict(points(result.by_operation().get(study.operation(method, step), {}), "seconds"))
