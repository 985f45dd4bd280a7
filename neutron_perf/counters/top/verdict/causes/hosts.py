"""One host is worse than its peers."""

from collections.abc import Iterator, Mapping

from neutron_perf.counters.model import CPU, Table, Usage, Window, worker_kind
from neutron_perf.counters.tally import sum_of
from neutron_perf.counters.top.flame_hints import flame_command
from neutron_perf.counters.top.report.figures import long_duration
from neutron_perf.counters.top.verdict.cause import Cause, spent_on
from neutron_perf.counters.top.verdict.facts import Facts
from neutron_perf.counters.top.verdict.history import EMPTY_CALL, PARTS, parts_of, size_of

LEAST_CALLS = 20
LEAST_GAP_US = 10_000  # a call, beyond the peers' whole time again


def worse_hosts(facts: Facts, window: Window) -> Iterator[Cause]:
    """Each is compared with the others on the same operations."""
    tables = facts.source.by_host("operations", window)
    for host, table in tables.items():
        peers = sum_of(other for name, other in tables.items() if name != host)
        calls, own, theirs = _compared(table, peers)
        gaps = {part: own[part] - theirs[part] for part in PARTS}
        lost_us, usual_us = sum(gaps.values()), sum(theirs.values())
        if calls >= LEAST_CALLS and lost_us > usual_us + calls * LEAST_GAP_US:
            part = max(gaps, key=gaps.__getitem__)
            here, there = (long_duration(us / calls) for us in (lost_us + usual_us, usual_us))
            yield Cause(
                "slow-host",
                host,
                window,
                lost_us,
                f"{host} is slower than the other hosts. Its calls spend more time "
                f"{spent_on(part)}.",
                [f"A call takes {here} there, and the same operations {there} elsewhere."],
                "Compare its settings, load and network with theirs, or take it out of the "
                "load balancer.",
                hosts=[host],
                flame=flame_command(window) if part == CPU else "",
            )


def _compared(table: Table, peers: Table) -> tuple[int, Mapping[str, float], Mapping[str, float]]:
    """The calls that can be compared, their parts, and those of as many of the peers' calls."""
    calls, own, theirs = 0, dict.fromkeys(PARTS, 0.0), dict.fromkeys(PARTS, 0.0)
    for key in table.keys() & peers.keys():
        here, there = Usage.from_row(table[key]), Usage.from_row(peers[key])
        if worker_kind(key[0]) and here.calls and there.calls:
            calls += here.calls
            size = size_of(here, {count: there.mean_of(count) or 0 for count in EMPTY_CALL})
            # Without the slowest call, since a stall is no fault of the host.
            steady = 1 - here.slowest_us / (here.time_us or 1)
            for part, us in parts_of(here).items():
                own[part] += us * steady
            for part, us in parts_of(there).items():
                theirs[part] += us * size * here.calls / there.calls
    return calls, own, theirs
