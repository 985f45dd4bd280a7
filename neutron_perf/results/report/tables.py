"""A result as rows of text, which the terminal and the page both show."""

from neutron_perf.basics.growth import Fit
from neutron_perf.basics.words import counted, duration
from neutron_perf.render.sections import Text
from neutron_perf.results.calls import CallStatistics, breaches
from neutron_perf.results.model import Result, Sample

HEADINGS = {
    "seconds": "time",
    "cpu_seconds": "CPU",
    "statements": "statements",
    "rows": "rows",
    "objects": "objects",
    "ovsdb_commands": "OVSDB commands",
    "idl_rows": "IDL rows",
    "gc_seconds": "GC pauses",
    "memory_mb": "memory",
}
TIME_HEADINGS = ("mean", "median", "95 %", "99 %", "min", "max")
CLIENT_HEADINGS = (*TIME_HEADINGS, "failed")
# Per core. A run by itself stays below this.
BUSY_LOAD = 1.5
# Of one core, which is all that Python's threads get.
BUSY_CLIENT = 0.5


def figure(metric: str, value: float | None) -> str:
    if value is None:
        return "-"
    if metric.endswith("seconds"):
        return duration(value * 1e6)
    return f"{value:,.0f} MB" if metric == "memory_mb" else f"{value:,.0f}"


def shape(fit: Fit) -> str:
    if fit.shape == "unknown":
        return "one size" if fit.sizes < 2 else "unclear"
    return fit.shape


def formula(fit: Fit, metric: str) -> str:
    """Empty unless the fit has a shape that a formula describes."""
    if fit.shape not in ("linear", "quadratic"):
        return ""
    return f"{fit.formula(1000)} ms" if metric.endswith("seconds") else fit.formula()


def setting_lines(result: Result) -> list[str]:
    """The software and the hardware behind the figures."""
    s = result.settings
    software = [
        s.neutron and f"Neutron {s.neutron_label}{' with our patches' if s.patched else ''}",
        s.database and f"database {s.database}",
        s.fill and f"filled with {counted(s.fill, 'port')}",
        s.dump_ports and f"a dump of {counted(s.dump_ports, 'port')}",
        s.transport and f"transport {s.transport}",
        s.backend_version or (s.agent and f"{s.agent} agent"),
        result.is_load and s.api_workers and counted(s.api_workers, "API worker"),
        s.cloud and f"Cloud {s.cloud}",
        s.boot == "binding" and "ports bound without Nova",
    ]
    hardware = [
        s.cores and counted(s.cores, "core"),
        s.cpu,
        s.memory_gb and f"{s.memory_gb:.0f} GB",
        s.python and f"Python {s.python}",
    ]
    lines = (", ".join(str(part) for part in parts if part) for parts in (software, hardware))
    return [line for line in (*lines, s.backend_note) if line]


def warnings(result: Result) -> list[str]:
    found = []
    if result.stopped:
        found.append(f"This run ended early: {result.stopped}. It shows what it had measured.")
    return found + busy_warnings(result)


def busy_warnings(result: Result) -> list[str]:
    found = []
    if result.load and result.load > BUSY_LOAD:
        found.append(
            f"The machine was busy, with a load of {result.load:.1f} per core. "
            "The counts hold, but the times and their growth do not."
        )
    if any(each.client_cpu_seconds > BUSY_CLIENT * each.seconds for each in result.rounds):
        found.append(
            "The client was busy for over half of a round, so it may have held the load back. "
            "Rally can make load from several machines."
        )
    return found


def failure_of(sample: Sample) -> str:
    what = "an RPC call timed out" if sample.outcome == "timeout" else "it failed"
    return f"At N = {sample.size:,} {what}, after {figure('seconds', sample.seconds)}."


def header_of(result: Result) -> list[Text]:
    """What a page says under its title."""
    facts = [*setting_lines(result), *([f"Started {result.started}"] if result.started else [])]
    return [Text(line, "muted") for line in facts] + [Text(w, "bad") for w in warnings(result)]


def trace_labels(result: Result) -> dict[str, tuple[str, str]]:
    """The operation that started each trace, and its size or its concurrency."""
    labels: dict[str, tuple[str, str]] = {}
    for each in result.samples:
        if each.trace_id:
            load = counted(each.concurrency, "client") if result.is_load else f"N = {each.size:,}"
            labels.setdefault(each.trace_id, (each.operation, load))
    return labels


def sla_lines(result: Result) -> tuple[bool, list[str]]:
    """Whether the SLA was met, and the sentences that say so."""
    if (sla := result.sla) is None:
        return True, []
    missed = []
    for workload, concurrency, limit, measured in breaches(result):
        what = (
            f"an iteration took {seconds(measured)}, and the limit is {sla.seconds:g} s"
            if limit == "seconds"
            else f"{measured:.3g} % of the iterations failed, and the limit is "
            f"{sla.failures_per_cent:g} %"
        )
        missed.append(f"SLA missed by {workload} with {counted(concurrency, 'client')}: {what}.")
    if missed or result.stopped:
        return False, missed
    share = sla.failures_per_cent
    terms = [f"at most {share:g} % of the iterations failed" if share else "no iteration failed"]
    if sla.seconds is not None:
        terms.append(f"none took over {sla.seconds:g} s")
    return True, [f"SLA met: {', and '.join(terms)}."]


def seconds(value: float) -> str:
    """With one digit more than elsewhere, since a load run's calls often take a second or two."""
    return f"{value:.2f} s" if 0.9995 <= value < 10 else figure("seconds", value)


def client_cells(each: CallStatistics) -> list[str]:
    times = list(map(seconds, each.times)) if each.times else ["-"] * len(TIME_HEADINGS)
    return [*times, f"{each.failures:,}"]
