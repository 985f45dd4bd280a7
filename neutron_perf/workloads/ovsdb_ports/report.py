"""An ovsdb-ports result in words, charts and tables. Every claim follows from its samples."""

import itertools
from collections.abc import Sequence
from statistics import median

from neutron_perf.basics.words import counted, three_digits
from neutron_perf.explaining.finding import Finding
from neutron_perf.render.sections import Block, Card, Cell, Chart, Section, Series, Table, Text
from neutron_perf.results import calls
from neutron_perf.results.model import Result
from neutron_perf.results.report.growth import growth_section, shape_text
from neutron_perf.results.report.tables import figure, formula
from neutron_perf.traces.model import Trace
from neutron_perf.workloads import ovsdb_ports as names
from neutron_perf.workloads.driver.report import Report

WAYS = {
    names.VSCTL: "with `ovs-vsctl`",
    names.SUDO: "through sudo",
    names.ROOTWRAP: "through sudo and rootwrap",
    names.NATIVE: "over one ovsdbapp connection",
}
BINS = 20


def report(
    result: Result, traces: Sequence[Trace] = (), findings: Sequence[Finding] = ()
) -> Report:
    totals = [card for total in names.TOTALS if (card := _totals(result, total))]
    effects = [
        card for card in (_connection(result), _root_helpers(result), _left_out(result)) if card
    ]
    sections = [
        Section("totals", "Totals", totals),
        Section("effects", "What the study shows", effects),
        growth_section(result),
    ]
    return Report(title="The cost of adding ports to OVSDB", sections=sections)


def _totals(result: Result, total: str) -> Card | None:
    seconds = {method: times for method in WAYS if (times := _seconds(result, method, total))}
    if not seconds:
        return None
    rows: list[list[Cell]] = [
        [f"{size:,}", *(figure("seconds", times.get(size)) for times in seconds.values())]
        for size in sorted({size for times in seconds.values() for size in times})
    ]
    fits = {method: result.fit(calls.operation(method, total), "seconds") for method in seconds}
    rows.append([Text("growth", "muted"), *map(shape_text, fits.values())])
    blocks: list[Block] = [Table(["N", *seconds], rows, words=())]
    for method, fit in fits.items():
        if fit and (text := formula(fit, "seconds")):
            blocks.append(Text(f"{method} = {text}", "muted"))
    return Card(total, blocks, folded=True)


def _connection(result: Result) -> Card | None:
    methods = [m for m in (names.VSCTL, names.NATIVE) if _seconds(result, m, names.ADD_ONE)]
    if not methods:
        return None
    sentences = _side_by_side(result, methods, names.ADD_AND_DELETE_ALL, "Adding and deleting")
    for method in methods:
        step = result.fit(calls.operation(method, names.ADD_ONE), "seconds")
        if step and step.shape == "linear":
            total = result.fit(calls.operation(method, names.ADD_ALL), "seconds")
            verdict = ". That is too little to call the total quadratic"
            if total and total.shape == "quadratic":
                verdict = ", so the total is quadratic"
            sentences.append(
                f"For each port on the bridge, the next add was {three_digits(step.slope * 1e6)} "
                f"µs slower {WAYS[method]}{verdict}."
            )
        elif step and step.shape == "constant":
            sentences.append(
                f"An add {WAYS[method]} takes about {figure('seconds', step.at(1))} up to "
                f"N = {step.largest:,}, so the total is linear."
            )
    versions = [result.parameters.get(key) for key in (names.OVS_VERSION, names.OVSDBAPP_VERSION)]
    sentences.append(
        "This is Open vSwitch {} and ovsdbapp {}, with no ovs-vswitchd.".format(*versions)
    )
    return Card(
        "A command for each port, or one connection",
        [Text(" ".join(sentences)), *_charts(result, methods)],
    )


def _root_helpers(result: Result) -> Card | None:
    methods = [m for m in (names.VSCTL, *names.AS_ROOT) if _seconds(result, m, names.ADD_ONE)]
    if not set(methods) & set(names.AS_ROOT):
        return None
    sentences = _side_by_side(result, methods, names.ADD_ALL, "Adding")
    largest = min(max(_seconds(result, method, names.ADD_ONE)) for method in methods)
    return Card(
        "The cost of becoming root", [*map(Text, sentences), *_charts(result, methods, largest)]
    )


def _left_out(result: Result) -> Card | None:
    reasons = result.parameters.get(names.LEFT_OUT)
    if not reasons or not isinstance(reasons, list):
        return None
    return Card("Not measured", [Text(f"The method {reason}.") for reason in reasons])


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
    return [f"{doing} {counted(size, 'port')} took {', '.join(parts)}."]


def _charts(result: Result, methods: list[str], largest: int | None = None) -> list[Chart]:
    steps, totals = [], []
    for method in methods:
        adds = list(_seconds(result, method, names.ADD_ONE).items())[:largest]
        width = max(len(adds) // BINS, 1)
        bins = [adds[start : start + width] for start in range(0, len(adds), width)]
        medians = [(median(n for n, _ in each), median(t for _, t in each)) for each in bins]
        sums = itertools.accumulate(sum(seconds for _, seconds in each) for each in bins)
        fit = result.fit(calls.operation(method, names.ADD_ONE), "seconds")
        steps.append(Series(method, medians, fit))
        totals.append(Series(method, list(zip((each[-1][0] for each in bins), sums, strict=True))))
    return [Chart("Time to add port N", steps, "s"), Chart("Time to add N ports", totals, "s")]


def _seconds(result: Result, method: str, step: str) -> dict[int, float]:
    by_size = result.by_operation().get(calls.operation(method, step), {})
    return dict(calls.points(by_size, "seconds"))
