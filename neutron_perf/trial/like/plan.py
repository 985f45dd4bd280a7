"""Chooses the requests that could stand for each of a cloud's operations."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import NamedTuple

from neutron_perf.counters.model import OTHER, worker_kind
from neutron_perf.probes.neutron import routes
from neutron_perf.trial.like import lists
from neutron_perf.trial.like.demand import LISTS, Demand
from neutron_perf.trial.requests import agents, standard
from neutron_perf.trial.requests.model import OVN_EVENT, RPC, Request, Scene

USUAL_SHAPES = ("bare", "usual")
MAX_DEMANDS = 80
LEAST_SHARE = 0.0005  # of the time
LEAST_FILL, MOST_FILL = 300, 5000
OF_CLOUD = "the cloud's"  # the shape of the lists
OVN_EVENTS = {
    "set_port_status_up": "ovsdb event LogicalSwitchPortUpdateUpEvent",
    "set_port_status_down": "ovsdb event LogicalSwitchPortUpdateDownEvent",
}
HEARTBEAT = agents.call(
    "report_state",
    time="2100-01-01T00:00:00.000000",  # Neutron drops a report from before its own start.
    agent_state={
        "agent_state": {
            "agent_type": "Metadata agent",
            "binary": "neutron-metadata-agent",
            "host": "like",
            "topic": "N/A",
            "configurations": {},
        }
    },
)


class Plan(NamedTuple):
    scenes: list[Scene]  # A request's operation is the name of its demand.
    left_out: dict[str, str]  # why, by the name of the demand


def usual_fill(demands: Sequence[Demand]) -> int:
    """Enough for the longest list of ports."""
    longest = max((d.items for d in demands if LISTS.get(d.operation) == "ports"), default=0)
    return min(max(round(longest), LEAST_FILL), MOST_FILL)


def make(demands: Sequence[Demand], shapes: Collection[str], *, has_agents: bool) -> Plan:
    offered = standard.scenes(shapes, has_agents=has_agents)
    if has_agents:
        first_report = dataclasses.replace(HEARTBEAT, operation="")
        offered.append(Scene(offered[-1].shape, [first_report, HEARTBEAT]))
    known = {counted_as(each) for scene in offered for each in scene.requests if each.operation}
    whole = sum(demand.usage.time_us for demand in demands)
    left_out: dict[str, str] = {}
    wanted: set[str] = set()
    listing: list[tuple[Request, Request]] = []
    for number, demand in enumerate(demands):
        try:
            _require_known(demand, known)
            if number - len(left_out) >= MAX_DEMANDS or demand.usage.time_us < LEAST_SHARE * whole:
                raise lists.Cannot("it takes too little time")
            if demand.operation in LISTS:
                listing += lists.variants(demand, f"list{number}")
            else:
                wanted.add(demand.name)
        except lists.Cannot as reason:
            left_out[demand.name] = str(reason)

    def renamed(request: Request) -> Request:
        name = counted_as(request) if request.operation else ""
        return dataclasses.replace(request, operation=name if name in wanted else "")

    scenes = [scene._replace(requests=[*map(renamed, scene.requests)]) for scene in offered]
    used = {scene.shape for scene in scenes if any(each.operation for each in scene.requests)}
    used = used or {offered[0].shape}  # It has the kinds of resource that a fill lacks.
    scenes = [
        scene
        for scene in scenes
        if (scene.builds and scene.shape in used) or any(r.operation for r in scene.requests)
    ]
    if listing:
        lookups, requests = zip(*listing, strict=True)
        scenes += [Scene(OF_CLOUD, lookups, builds=True), Scene(OF_CLOUD, requests)]
    return Plan(scenes, left_out)


def counted_as(request: Request) -> str:
    """The operation under which a server counts it."""
    if request.method == RPC:
        return f"rpc {request.path}"
    if request.method == OVN_EVENT:
        return OVN_EVENTS[request.path]
    path = request.path.partition("?")[0]
    words = routes.Vocabulary(routes.ROOTS | {"qos"}, frozenset(path.split("/")), frozenset())
    return routes.route_of(request.method, f"/v2.0/{path}", words).operation


def _require_known(demand: Demand, known: Collection[str]) -> None:
    usage = demand.usage
    if OTHER in (demand.operation, demand.filters):
        raise lists.Cannot("the counters no longer tell these calls apart")
    if demand.operation not in known:
        in_background = not worker_kind(demand.operation)
        raise lists.Cannot("it runs in the background" if in_background else "try has no such call")
    if 2 * (usage.errors + usage.client_errors) > usage.calls:
        raise lists.Cannot("most of these calls failed")
