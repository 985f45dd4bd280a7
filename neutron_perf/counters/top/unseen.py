"""What the counters lack because probes were off."""

from collections.abc import Collection, Iterator, Mapping

from neutron_perf.basics.words import counted
from neutron_perf.counters.model import OTHER, REPORT_SECONDS, Usage, Window
from neutron_perf.traces.probes_off import unseen_work

# One worker that misses calls for this share of a window changes no verdict. It is still said.
BRIEF_SHARE = 0.01
# By the first word of an operation, the probes that count its calls. Any other is an API request.
_COUNTED_BY = {
    "rpc": {"rpc"},
    "task": {"tasks", "batches"},
    "ovsdb": {"ovsdb"},
    "thread": {"threads", "http", "rpc", "tasks", "ovsdb"},
}
_LACKS = {
    "statements": ("sql", "statements, rows and database time"),
    "objects": ("orm", "objects"),
    "cpu_us": ("runtime", "CPU time"),
}


def lasting(reports: Mapping[str, int], window: Window) -> set[str]:
    """Without those that made a worker miss calls only briefly."""
    brief = BRIEF_SHARE * window.seconds / REPORT_SECONDS
    return {probe for probe, count in reports.items() if count > brief or not unseen_work([probe])}


def has_all_calls(names: Mapping[str, str], off: Collection[str], *, statements: bool) -> bool:
    """Whether every call of this row was counted."""
    operation = names.get("operation", OTHER)
    if statements and "sql" in off:
        return False
    if operation == OTHER:
        return not unseen_work(off)
    return _COUNTED_BY.get(operation.partition(" ")[0], {"http"}).isdisjoint(off)


def warnings_of(
    usage: Usage, off: Collection[str], when: str, *, statements: bool
) -> Iterator[str]:
    for probe in sorted(off):
        for work in unseen_work([probe]):
            yield f"the {probe} probe was off for a time in {when}, so {work} may be missing"
    if statements and "sql" in off:
        yield f"the sql probe was off for a time in {when}, so statements may be missing"
    for count, (probe, what) in _LACKS.items():
        if lacking := usage.calls - usage.calls_with(count):
            yield (
                f"the {probe} probe was off for {lacking:,} of {counted(usage.calls, 'call')} in "
                f"{when}; their {what} are not known, and are left out of the means"
            )
