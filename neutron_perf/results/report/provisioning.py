"""The stages of port provisioning by concurrency, as a section."""

from collections.abc import Sequence

from markupsafe import Markup

from neutron_perf.basics.words import counted, duration
from neutron_perf.render.sections import Block, Card, Cell, Ready, Section, Table, Text
from neutron_perf.results.provisioning import STAGES, ProvisioningLevel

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


def provisioning_sections(levels: Sequence[ProvisioningLevel], backend: str = "") -> list[Section]:
    """The stages, and as a detail the slowest ports' timelines. Nothing without levels."""
    if not levels:
        return []
    note = (
        "Mean time in each stage, from when an API worker takes the request that binds a port. "
        f"The wait for that worker is not included. {SIMULATIONS.get(backend, '')}"
    )
    blocks: list[Block] = [
        Text(verdict(levels)),
        Text(note, "muted"),
        _bars(levels),
        _table(levels),
    ]
    sections = [Section("provisioning", "Port provisioning", blocks)]
    if timelines := [_timeline(level) for level in levels if level.slowest]:
        sections.append(Section("slowest-ports", "The slowest ports", timelines, detail=True))
    return sections


def _bars(levels: Sequence[ProvisioningLevel]) -> Ready:
    longest = max(sum(level.stages.values()) for level in levels) or 1
    row = (
        '<tr><td>concurrency {}</td><td><div class="shares" style="width:{:.1%}">{}</div></td></tr>'
    )
    part = '<i class="c{}" style="flex:{:.0f}" title="{}: {}"></i>'
    rows = Markup()
    for level in levels:
        parts = Markup().join(
            Markup(part).format(colour, seconds * 1e6, WORDS[stage][0], _time(seconds))
            for colour, stage in enumerate(STAGES)
            if (seconds := level.stages.get(stage))
        )
        rows += Markup(row).format(level.concurrency, sum(level.stages.values()) / longest, parts)
    return Ready(Markup('<div class="card"><table class="stages">{}</table></div>').format(rows))


def _table(levels: Sequence[ProvisioningLevel]) -> Table:
    def times(values: Sequence[float | None]) -> list[str]:
        return ["-" if value is None else _time(value) for value in values]

    def total(name: str, cells: list[str]) -> list[Cell]:
        return [*(Text(cell, "strong") for cell in (name, *cells)), ""]

    rows = []
    legend = Markup('<span class="legend"><span class="c{}">{}</span></span>')
    for colour, stage in enumerate(STAGES):
        if stage == AFTER_ACTIVE:
            rows.append(total("until ACTIVE", times([e.mean_seconds or None for e in levels])))
            rows.append(total("95th percentile", times([e.p95_seconds or None for e in levels])))
        if any(stage in level.stages for level in levels):
            name, meaning = WORDS[stage]
            cells = times([level.stages.get(stage) for level in levels])
            rows.append([Ready(legend.format(colour, name), name), *cells, Ready(meaning)])
    rows.append(total("ports", [f"{level.ports:,}" for level in levels]))
    if any(level.unfinished for level in levels):
        rows.append(total("not seen ACTIVE", [f"{level.unfinished:,}" for level in levels]))
    headings = ["concurrency", *(str(level.concurrency) for level in levels), ""]
    return Table(headings, rows, words=(0, len(levels) + 1))


def _timeline(level: ProvisioningLevel) -> Card:
    title = f"The slowest of {counted(level.ports, 'port')} at concurrency {level.concurrency}"
    rows = [[_time(each.seconds), each.name, each.service, each.trace_id] for each in level.slowest]
    table = Table(("time", "milestone", "process", "trace"), rows, words=(1, 2))
    return Card(title, [table], note=level.slowest_port_id, folded=True)


def _until_active(level: ProvisioningLevel) -> dict[str, float]:
    return {s: level.stages[s] for s in STAGES if s in level.stages and s != AFTER_ACTIVE}


def _time(seconds: float) -> str:
    return ("-" if seconds < 0 else "") + duration(abs(seconds) * 1e6)
