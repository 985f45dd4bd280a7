"""The stages of port provisioning by concurrency, for the terminal and for a page."""

from collections.abc import Sequence

from markupsafe import Markup
from rich.console import Console
from rich.table import Table
from rich.text import Text

from neutron_perf.analysis.case import counted, duration
from neutron_perf.model.provisioning import STAGES, ProvisioningLevel
from neutron_perf.reports.findings import plain

# Each stage's name, and what happens in it.
WORDS = {
    "binding": ("binding", "The API request, until the binding is committed"),
    "discovery": ("agent's discovery", "The port is plugged, and the agent's loop comes to it"),
    "wiring": ("wiring", "The agent or OVN sets up flows, until it reports the port up"),
    "queue": ("report in the queue", "That report waits for an RPC worker or OVN's event thread"),
    "l2_block": ("lifting the L2 block", "Its handler, with the ports ahead in the same report"),
    "dhcp_block": ("waiting for DHCP", "The time by which the DHCP block outlasts the L2 block"),
    "activation": ("setting ACTIVE", "The status update"),
    "nova": ("notifying Nova", "After ACTIVE: the wait for the next batch of events, and its POST"),
}
AFTER_ACTIVE = "nova"
# What the lab's backends leave out, by the name that a result records.
SIMULATIONS = {
    "simulated": "The agent is simulated: it wires nothing and does not poll.",
    "ovn": "Nova is simulated, and OVN's datapath is a dummy.",
    "ovs": "Nova is simulated, and the datapath is in user space.",
}


def verdict(levels: Sequence[ProvisioningLevel]) -> str:
    """Which stage holds the most time at the highest concurrency, and which grew the most."""
    measured = [level for level in levels if level.mean_seconds and _until_active(level)]
    if not measured:
        return "No port was seen to become ACTIVE."
    first, last = measured[0], measured[-1]
    stages = _until_active(last)
    largest = max(stages, key=stages.__getitem__)
    text = (
        f"At concurrency {last.concurrency} a port takes {_time(last.mean_seconds)} to become "
        f"ACTIVE. The largest stage is {WORDS[largest][0]}, with "
        f"{stages[largest] / last.mean_seconds * 100:.0f} %."
    )
    if last.mean_seconds > first.mean_seconds:
        grown = max(stages, key=lambda stage: stages[stage] - first.stages.get(stage, 0))
        text += (
            f" From concurrency {first.concurrency}, {WORDS[grown][0]} grows the most: "
            f"{_time(first.stages.get(grown, 0))} to {_time(stages[grown])}."
        )
    return text


def print_provisioning(
    console: Console, levels: Sequence[ProvisioningLevel], backend: str = "", details: bool = False
) -> None:
    """`details` adds the slowest port's timeline."""
    if not levels:
        return
    console.print(Text("\nPort provisioning: mean time in each stage", "bold"))
    table = Table(box=None, padding=(0, 0, 0, 2), header_style="bold")
    table.add_column("concurrency")
    for level in levels:
        table.add_column(str(level.concurrency), justify="right", no_wrap=True)
    for stage, name, cells in _rows(levels):
        table.add_row(name, *cells, style="" if stage else "bold")
    console.print(table)
    console.print(Text(verdict(levels)))
    if backend in SIMULATIONS:
        console.print(Text(SIMULATIONS[backend], "dim"))
    if details:
        _print_timeline(console, max(levels, key=lambda level: level.p95_seconds))


def provisioning_html(levels: Sequence[ProvisioningLevel], backend: str = "") -> Markup:
    """A section with the id "provisioning", for a page that has style.css."""
    from neutron_perf.reports.page import render  # its charts are slow to import

    if not levels:
        return Markup()
    page = render(
        "provisioning.html",
        levels=levels,
        rows=_rows(levels),
        verdict=verdict(levels),
        simulation=SIMULATIONS.get(backend),
        words=WORDS,
        colours={stage: index for index, stage in enumerate(STAGES)},
        longest=max(sum(level.stages.values()) for level in levels) or 1,
        time=_time,
    )
    return Markup(page)


def _rows(levels: Sequence[ProvisioningLevel]) -> list[tuple[str | None, str, list[str]]]:
    """Each row's stage, if it is one, its name, and a cell for each level."""

    def times(values: Sequence[float | None]) -> list[str]:
        return ["-" if value is None else _time(value) for value in values]

    rows: list[tuple[str | None, str, list[str]]] = []
    for stage in STAGES:
        if stage == AFTER_ACTIVE:
            rows.append((None, "until ACTIVE", times([e.mean_seconds or None for e in levels])))
            rows.append((None, "95th percentile", times([e.p95_seconds or None for e in levels])))
        if any(stage in level.stages for level in levels):
            rows.append((stage, WORDS[stage][0], times([e.stages.get(stage) for e in levels])))
    rows.append((None, "ports", [f"{level.ports:,}" for level in levels]))
    if any(level.unfinished for level in levels):
        rows.append((None, "not seen ACTIVE", [f"{level.unfinished:,}" for level in levels]))
    return rows


def _print_timeline(console: Console, level: ProvisioningLevel) -> None:
    title = f"The slowest of {counted(level.ports, 'port')} at concurrency {level.concurrency}"
    console.print()
    console.print(plain(f"{title}: {level.slowest_port_id}", "bold"), soft_wrap=True)
    for each in level.slowest:
        line = f"{_time(each.seconds):>9}  {each.name:<18} {each.trace_id}  {each.service}"
        console.print(plain(line), soft_wrap=True)


def _until_active(level: ProvisioningLevel) -> dict[str, float]:
    return {s: level.stages[s] for s in STAGES if s in level.stages and s != AFTER_ACTIVE}


def _time(seconds: float) -> str:
    return ("-" if seconds < 0 else "") + duration(abs(seconds) * 1e6)
