"""A port's answer, for the terminal and as JSON."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby
from typing import Any

from neutron_perf.basics.times import format_duration, format_time
from neutron_perf.basics.words import counted
from neutron_perf.ports.diagnosis import Diagnosis
from neutron_perf.ports.reader import Record
from neutron_perf.ports.steps import HERE, NOBODY, Did, State, Step
from neutron_perf.render.sections import Block, Section, Table, Text

MOST_ROWS = 25
FRESH_SECONDS = 10
IDS_OFF = "a server there ran with resource_ids = false, and so recorded no port"
_WORDS: dict[str, str] = {
    Did.CREATED: "created",
    Did.HOST_NAMED: "given a host",
    Did.BOUND: "bound to {state.host} as {state.vif_type}",
    Did.BINDING_FAILED: "binding failed",
    Did.UNBOUND: "unbound",
    Did.ENABLED: "enabled",
    Did.DISABLED: "disabled",
    Did.OWNER_CHANGED: "given another owner",
    Did.STATUS_SET: "status set to {state.status}",
    Did.DELETED: "deleted",
    Did.BLOCK_ADDED: "{detail} block added",
    Did.BLOCK_LIFTED: "{detail} block lifted",
    Did.OVN_PORT_CREATED: "created in OVN",
    Did.OVN_UP_SEEN: "seen up in OVN",
    Did.OVN_DOWN_SEEN: "seen down in OVN",
    Did.DETAILS_FETCHED: "details fetched by the agent",
    Did.REPORTED_UP: "reported up by {reporter}",
    Did.REPORTED_DOWN: "reported down by {reporter}",
    Did.NOVA_TOLD: "Nova told",
    Did.NOVA_FAILED: "telling Nova failed with {detail}",
    Did.FAILED: "{code} raised {detail}",
}


def words_of(step: Step) -> str:
    reporter = f"the agent on {step.detail}" if step.detail else "OVN"
    fields = step._asdict() | {"state": step.state or State(), "reporter": reporter}
    return _WORDS[step.did].format(**fields) if step.did in _WORDS else step.did


def cautions(record: Record, now: float) -> Iterator[str]:
    """Why a step that is missing may have happened all the same."""
    first, last = record.steps[0].time, record.steps[-1].time
    yield from record.problems
    if not any(step.did == Did.CREATED for step in record.steps):
        yield (
            "Its creation is not in these folders. That was on another host, or before their "
            "oldest step, and a block from then would not be known."
        )
    for host, begins in sorted(record.begins.items()):
        if begins > first and all(step.host != host for step in record.steps):
            yield f"The steps from {host} begin only at {format_time(begins)}."
    notices = [step for step in record.notices if step.time > first]
    if lost := [step for step in notices if step.did == Did.LOST]:
        hosts = ", ".join(sorted({step.host for step in lost}))
        yield f"Workers on {hosts} could not write some steps, of any ports."
    for host in sorted({step.host for step in notices if step.did == Did.IDS_OFF}):
        yield f"On {host}, {IDS_OFF}."
    if 0 <= now - last < FRESH_SECONDS:
        yield f"Its last step was {format_duration(now - last)} ago, so more may be on the way."


def nothing_known(record: Record) -> str:
    if not (record.begins or record.problems):
        return f"if {record.port} is a port, name the servers' counters_folder, as Neutron's user"
    begins = sorted(record.begins.items())
    hosts = ", ".join(f"{host} since {format_time(first)}" for host, first in begins)
    known = [f"which have {hosts or 'no host'}", *record.problems]
    if off := [step for step in record.notices if step.did == Did.IDS_OFF]:
        known.append(f"at {format_time(off[-1].time)}, {IDS_OFF}")
    return f"no step of a port {record.port} is in these folders, {'; '.join(known)}"


def port_section(
    record: Record, found: Diagnosis, warnings: Sequence[str], *, every: bool
) -> Section:
    verb, status = "was" if found.ended else "is", found.state and found.state.status
    title = f"Port {record.port} {verb} {status or 'in an unknown state'}"
    if found.ended:
        title += f" when it was {found.ended.did}, at {format_time(found.ended.time)}"
    blocks: list[Block] = [
        Text(f"Last step: {words_of(found.last)}, at {format_time(found.last.time)}.")
    ]
    if found.missing:
        blocks.append(Text(f"Did not happen: {found.missing.words}", "bad"))
    # Every worker sees each change in OVN.
    groups = [list(same) for _, same in groupby(record.steps, lambda step: words_of(step))]
    shown = groups if every else groups[-MOST_ROWS:]
    if left_out := len(groups) - len(shown):
        blocks.append(Text(f"--all shows {counted(left_out, 'earlier step')}."))
    blocks.append(Table(["Time", "Step", "In", "Where"], list(map(_row, shown)), words=range(4)))
    hosts = ", ".join(sorted(record.begins))
    blocks.append(Text(f"These are the steps on {hosts}. Any other server's folder may hold more."))
    return Section("port", title, [*blocks, *(Text(warning, "warn") for warning in warnings)])


def port_document(record: Record, found: Diagnosis, warnings: Sequence[str]) -> dict[str, Any]:
    return {
        "id": record.port,
        "state": found.state and found.state._asdict(),
        "last": found.last.document(),
        "missing": found.missing and found.missing._asdict(),
        "ended": found.ended and found.ended.document(),
        "steps": [step.document() for step in record.steps],
        "hosts": sorted(record.begins),
        "warnings": list(warnings),
    }


def _row(same: Sequence[Step]) -> list[str]:
    step = next((step for step in same if step.detail == HERE), same[0])
    words = words_of(step)
    if step.did in (Did.OVN_UP_SEEN, Did.OVN_DOWN_SEEN):
        taker = {HERE: "this one", NOBODY: "nobody"}.get(step.detail, "another")
        workers = counted(len({(each.host, each.pid) for each in same}), "worker")
        words += f" by {workers}, and given to {taker}"
    elif len(same) > 1:
        words += f", {len(same):,} times"
    clock = datetime.fromtimestamp(same[0].time).strftime("%m-%d %H:%M:%S.%f")[:-3]
    return [clock, words, step.operation, f"{step.host} {step.pid}"]
