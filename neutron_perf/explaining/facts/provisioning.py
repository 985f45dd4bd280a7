"""Each port's timeline across traces and processes, and the stage that holds its time."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from neutron_perf.basics.groups import group_by
from neutron_perf.results.provisioning import STAGES, Milestone, ProvisioningLevel
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Span, Trace
from neutron_perf.traces.tags import Layer, PortEvent

CREATED, REQUESTED = "created", "binding requested"
BOUND, DETAILS, REPORTED, TAKEN, L2, DHCP, ACTIVE, NOVA = STAGES.values()

_MILESTONES = {
    PortEvent.CREATED: CREATED,
    PortEvent.BOUND: BOUND,
    PortEvent.DETAILS_FETCHED: DETAILS,
    PortEvent.L2_LIFTED: L2,
    PortEvent.DHCP_LIFTED: DHCP,
    PortEvent.ACTIVE: ACTIVE,
    PortEvent.NOVA_NOTIFIED: NOVA,
}


class Event(NamedTuple):
    time_us: int
    name: str
    port_id: str
    service: str
    trace_id: str


@dataclass(frozen=True)
class Timeline:
    """One binding of one port."""

    port_id: str
    events: dict[str, Event]  # by milestone

    @property
    def start_us(self) -> int:
        return self.events[REQUESTED].time_us

    @property
    def total_us(self) -> int | None:
        """From the binding request to ACTIVE, if it got there."""
        return self.events[ACTIVE].time_us - self.start_us if ACTIVE in self.events else None

    @property
    def stages(self) -> dict[str, int]:
        """Microseconds on the critical path: a stage that ended within an earlier one has none."""
        stages, reached = {}, self.start_us
        for stage, milestone in STAGES.items():
            if event := self.events.get(milestone):
                stages[stage] = max(event.time_us - reached, 0)
                reached += stages[stage]
        return stages


def port_events(trace: Trace) -> list[Event]:
    """Those of a trace, or of any part of one that a process exported."""
    marked = [span for span in trace.spans if tag.PORT_EVENT in span.tags]
    by_id = {span.span_id: span for span in trace.spans} if marked else {}
    return [
        Event(time_us, name, str(span.tags[tag.PORT_ID]), span.process.service, trace.trace_id)
        for span in marked
        if tag.PORT_ID in span.tags
        for name, time_us in _milestones(span, _entry(span, by_id))
    ]


def _entry(span: Span, by_id: Mapping[str, Span]) -> Span:
    """The first span of its thread of control. The count of steps survives a loop of parents."""
    for _ in by_id:
        parent = by_id.get(span.parent_id or "")
        if span.tags.get(tag.ENTRY) or parent is None:
            break
        span = parent
    return span


def _milestones(span: Span, entry: Span) -> Iterator[tuple[str, int]]:
    for value in str(span.tags[tag.PORT_EVENT]).split(","):
        if name := _MILESTONES.get(value):
            yield name, span.start_us
        # Subports and DHCP ports are bound through RPC, and no server waits for them to boot.
        if name == BOUND and entry.layer == Layer.API:
            yield REQUESTED, entry.start_us
        if name == L2 and entry.layer in (Layer.RPC_HANDLER, Layer.OVSDB_EVENT):
            yield REPORTED, entry.start_us - entry.count(tag.QUEUE_WAIT_US)
            yield TAKEN, entry.start_us


def timelines(events: Iterable[Event]) -> list[Timeline]:
    """One for each time that an API request bound a port, earliest first."""
    by_port = group_by(sorted(set(events)), lambda event: event.port_id)
    found = []
    for port_id, story in by_port.items():
        created = {event.name: event for event in story if event.name == CREATED}
        starts = [index for index, event in enumerate(story) if event.name == REQUESTED]
        for start, end in zip(starts, [*starts[1:], len(story)], strict=False):
            found.append(Timeline(port_id, created | _chosen(story[start:end])))
    return sorted(found, key=lambda timeline: timeline.start_us)


def _chosen(story: Sequence[Event]) -> dict[str, Event]:
    """A block can come back before ACTIVE, so its last lifting counts; of the rest, the first."""
    chosen: dict[str, Event] = {}
    for event in story:
        if ACTIVE in chosen and event.name != NOVA:
            continue
        if event.name not in chosen or event.name in (REPORTED, TAKEN, L2, DHCP):
            chosen[event.name] = event
    return chosen


def summarize(
    found: Sequence[Timeline], concurrency: Mapping[str, int] | None = None
) -> list[ProvisioningLevel]:
    """By rising concurrency, which is given by port id; other ports are then left out.

    Without it, a port's concurrency is the number of ports under way when its binding was
    requested, rounded up to a power of two.
    """
    groups = defaultdict(list)
    if concurrency is None:
        for timeline, count in zip(found, _under_way(found), strict=True):
            groups[2 ** (count - 1).bit_length()].append(timeline)
    else:
        for timeline in found:
            if timeline.port_id in concurrency:
                groups[concurrency[timeline.port_id]].append(timeline)
    return [_level(level, groups[level]) for level in sorted(groups)]


def provisioning_of(traces: Iterable[Trace]) -> list[ProvisioningLevel]:
    """Empty unless the traces follow at least one port from its binding to ACTIVE."""
    levels = summarize(timelines(event for trace in traces for event in port_events(trace)))
    return levels if any(level.stages for level in levels) else []


def _under_way(found: Sequence[Timeline]) -> Iterator[int]:
    finished = [(each.start_us, total) for each in found if (total := each.total_us)]
    starts = sorted(start for start, _ in finished)
    ends = sorted(start + total for start, total in finished)
    for each in found:
        others = bisect_right(starts, each.start_us) - bisect_right(ends, each.start_us)
        yield others if each.total_us else others + 1


def _level(concurrency: int, found: Sequence[Timeline]) -> ProvisioningLevel:
    active = [each for each in found if each.total_us is not None]
    level = ProvisioningLevel(concurrency, len(found), len(found) - len(active), 0.0, 0.0)
    if not active:
        return level
    totals = sorted(each.total_us or 0 for each in active)
    level.mean_seconds = _seconds(fmean(totals))
    level.p95_seconds = _seconds(totals[math.ceil(0.95 * len(totals)) - 1])
    all_stages = [each.stages for each in active]
    for stage, milestone in STAGES.items():
        if times := [stages[stage] for stages in all_stages if stage in stages]:
            # A port with no DHCP block waited for none; one deleted before Nova heard says nothing.
            count = len(times if milestone == NOVA else active)
            level.stages[stage] = _seconds(sum(times) / count)
    slowest = max(active, key=lambda each: each.total_us or 0)
    level.slowest_port_id = slowest.port_id
    level.slowest = [
        Milestone(name, _seconds(time_us - slowest.start_us), service, trace_id)
        for time_us, name, _, service, trace_id in sorted(slowest.events.values())
    ]
    return level


def _seconds(time_us: float) -> float:
    return round(time_us / 1e6, 6)
