"""A storm's report: in full for the page, and as one screen for the terminal."""

from collections.abc import Sequence
from statistics import median

from neutron_perf.basics.groups import group_by
from neutron_perf.basics.words import counted
from neutron_perf.explaining.detectors import slow_request
from neutron_perf.explaining.finding import Finding
from neutron_perf.render.sections import Block, Chart, Section, Series, Table, Text, TraceLink
from neutron_perf.results.calls import times_of
from neutron_perf.results.model import Result, Sample
from neutron_perf.results.report.tables import BUSY_CLIENT, seconds
from neutron_perf.results.storm import Storm
from neutron_perf.traces.model import Trace
from neutron_perf.workloads.agent_storm import BEFORE, MEANWHILE, RPC
from neutron_perf.workloads.driver.report import Report

TITLE = "A storm of simulated agents"
CHART_POINTS = 50


def report(
    result: Result, traces: Sequence[Trace] = (), findings: Sequence[Finding] = ()
) -> Report:
    before, meanwhile = _named(result, BEFORE), _named(result, MEANWHILE)
    api = _api_table(before, meanwhile)
    if not (storm := result.storm):
        blocks: list[Block] = [Text("The run ended before the simulated agents restarted.")]
        blocks += [api] if before else []
        return Report(title=TITLE, sections=[Section("storm", "The storm", blocks)], screen=blocks)

    calls = _named(result, RPC)
    settling = [*_settling(storm, result.settings.rpc_workers or 1), *_failures(storm, calls)]
    dearest = _dearest(storm, findings)
    sections = [
        Section("storm", "The storm", [*settling, _chart(storm)]),
        Section("calls", "The simulated agents' calls", [*dearest, _call_table(storm, calls)]),
        Section("api", "The API meanwhile", [api]),
    ]
    gap = Text("")
    screen = [gap, *settling, gap, *dearest, gap, api]
    return Report(title=TITLE, sections=sections, screen=screen, passed=not storm.unsettled)


def _named(result: Result, prefix: str) -> dict[str, list[Sample]]:
    named = (sample for sample in result.samples if sample.operation.startswith(prefix))
    return group_by(named, lambda sample: sample.operation.removeprefix(prefix))


def _settling(storm: Storm, workers: int) -> list[Text]:
    kinds = ", ".join(f"{n:,} {kind.removesuffix(' agent')}" for kind, n in storm.agents.items())
    agents = counted(sum(storm.agents.values()), "simulated agent")
    lines = [Text(f"{agents} ({kinds}) restarted against {counted(workers, 'RPC worker')}.")]
    if storm.unsettled:
        text = f"After {seconds(storm.seconds)}, {storm.unsettled:,} were still not in step."
        lines.append(Text(f"The storm did not settle. {text}", "bad"))
    else:
        half = seconds(median(storm.settled_after))
        text = f"Settled in {seconds(storm.seconds)}. Half were in step after {half}."
        lines.append(Text(text, "strong"))
    if storm.agents_cpu_seconds > BUSY_CLIENT * storm.seconds:
        text = "The simulated agents' one process was busy, so it may have held the storm back."
        lines.append(Text(text, "warn"))
    return lines


def _failures(storm: Storm, calls: dict[str, list[Sample]]) -> list[Text]:
    total = counted(sum(map(len, calls.values())), "call")
    lines = []
    for outcome, words in (("timeout", "timed out"), ("error", "failed")):
        counts = {name: _count(samples, outcome) for name, samples in calls.items()}
        if found := sorted(filter(counts.get, counts), key=lambda name: -counts[name]):
            which = ", ".join(f"{name} {counts[name]:,}" for name in found)
            lines.append(Text(f"{sum(counts.values()):,} of {total} {words}: {which}.", "bad"))
        elif outcome == "timeout":
            nearest = f"The nearest took {_share(storm.worst_wait)} of its timeout."
            lines.append(Text(f"None of {total} timed out. {nearest}"))
    if storm.errors:
        which = ", ".join(f"{name} {count:,}" for name, count in storm.errors.items())
        lines.append(Text(f"Their errors: {which}. --lab-folder keeps the server's log.", "bad"))
    return lines


def _dearest(storm: Storm, findings: Sequence[Finding]) -> list[Block]:
    if not (total := sum(cost.cpu_seconds for cost in storm.costs)):
        return [Text("The server's counters hold none of the calls, so their cost is unknown.")]
    cost = storm.costs[0]
    headline = Text(
        f"{cost.method} costs most: {_share(cost.cpu_seconds / total)} of the handlers' CPU, "
        f"{seconds(cost.cpu_seconds)} in {counted(cost.calls, 'call')}.",
        "strong",
    )
    own = [each for each in findings if each.operation == RPC + cost.method and each.where.file]
    if not own:
        return [headline, Text("No finding names a line in it.")]
    worst = max(own, key=lambda each: (each.kind != slow_request.KIND.name, each.time_us))
    return [
        headline,
        Text(f"{worst.title}: {worst.summary}"),
        Text(str(worst.where), "place"),
        TraceLink(worst.trace_id, worst.span_id, worst.where),
    ]


def _call_table(storm: Storm, calls: dict[str, list[Sample]]) -> Table:
    costs = {cost.method: cost for cost in storm.costs}
    rows = []
    for method in filter(calls.get, dict.fromkeys([*costs, *calls])):
        samples, times = calls[method], times_of(calls[method])
        server = ["-"] * 3
        if cost := costs.get(method):
            each = "-" if cost.statements is None else f"{cost.statements / cost.calls:,.0f}"
            server = [seconds(cost.cpu_seconds), seconds(cost.cpu_seconds / cost.calls), each]
        waits = seconds(times.median), seconds(times.maximum)
        rows.append(
            [method, f"{len(samples):,}", f"{_count(samples, 'timeout'):,}", *waits, *server]
        )
    client = ("method", "calls", "timed out", "median", "max")
    return Table((*client, "CPU", "CPU each", "statements each"), rows, split_at=len(client))


def _api_table(before: dict[str, list[Sample]], meanwhile: dict[str, list[Sample]]) -> Table:
    rows = []
    for name, quiet in before.items():
        cells = ["-"] * 3
        if busy := meanwhile.get(name):
            times, failed = times_of(busy), len(busy) - _count(busy, "ok")
            cells = [seconds(times.median), seconds(times.maximum), f"{failed:,} of {len(busy):,}"]
        rows.append([name, seconds(times_of(quiet).median), *cells])
    return Table(("API request", "median before", "meanwhile", "max", "failed"), rows)


def _chart(storm: Storm) -> Chart:
    points = [(after, count) for count, after in enumerate(storm.settled_after, 1)]
    thinned = points[:: -(len(points) // CHART_POINTS + 1)][::-1]
    return Chart("Simulated agents in step", [Series("", thinned)], x_title="seconds")


def _count(samples: Sequence[Sample], outcome: str) -> int:
    return sum(sample.outcome == outcome for sample in samples)


def _share(share: float) -> str:
    return f"{100 * share:,.0f} %"
