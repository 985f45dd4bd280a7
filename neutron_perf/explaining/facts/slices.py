"""A request's time in slices: what each call or statement spent on each activity."""

from collections.abc import Iterable
from enum import IntEnum, auto

from neutron_perf.explaining.facts.core import Facts, fact
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.stalls import database_us, is_stalled, split_load, split_own
from neutron_perf.explaining.requests import OUTSIDE
from neutron_perf.traces import tags as tag
from neutron_perf.traces.tags import Layer

# Short collections fall evenly on Python's time. A long call to something outside is not that.
LONG_WAIT_US = 100_000


class Activity(IntEnum):
    """What a call's or statement's own time went to."""

    DATABASE = 0
    PYTHON = auto()  # for a statement, reading its rows and building objects
    GC = auto()
    GIL = auto()
    GC_OFF_CPU = auto()  # a collection had begun, and the thread did not run


WORK = (Activity.DATABASE, Activity.PYTHON)
# These fall on whatever line is running.
STALLS = (Activity.GC, Activity.GIL, Activity.GC_OFF_CPU)

Slice = tuple[Node, Activity]


class Slices:
    """Each node's are worked out when they are first asked for."""

    def __init__(self, facts: Facts) -> None:
        self._request = request = facts.request
        self._gc_cpu_share = request.gc_cpu_share
        # Short collections are spread by an estimate, which may come out a little high.
        self._cpu_left_us = request.costs.cpu_us if request.knows_cpu else request.time_us
        self._times: dict[Node, tuple[int, ...]] = {}

    def of(
        self, nodes: Iterable[Node], activities: Iterable[Activity] = Activity
    ) -> dict[Slice, int]:
        """In microseconds. Those of all the nodes add up to the request's time."""
        activities, found = tuple(activities), {}
        for node in nodes:
            times = self._times.get(node) or self._times.setdefault(node, self._split(node))
            for activity in activities:
                if times[activity]:
                    found[node, activity] = times[activity]
        return found

    def _split(self, node: Node) -> tuple[int, ...]:
        request = self._request
        in_database = own_us = gc_us = gil_us = 0
        for span in (*node.spans, *node.within):
            if span.tags[tag.LAYER] == Layer.SQL:
                in_database += database_us(span)
                its_us = span.duration_us
                own_us += its_us + span.count(tag.LOAD_US)
            else:
                own_us += (its_us := request.own_us(span))
            for split in (split_own(span, its_us), split_load(span)) if is_stalled(span) else ():
                gc_us += split.gc_us
                gil_us += split.gil_us
        if request.has_only_counts:
            in_database = min(node.total(tag.SQL_US), own_us)
        python_us = max(own_us - in_database - gc_us - gil_us, 0)
        is_waiting = node.layer in OUTSIDE and not node.is_sql and python_us >= LONG_WAIT_US
        loose_us = 0 if is_waiting else int(python_us * request.loose_gc_share)
        gc_us += loose_us
        on_cpu_us = min(int(gc_us * self._gc_cpu_share), self._cpu_left_us)
        self._cpu_left_us -= on_cpu_us
        return in_database, python_us - loose_us, on_cpu_us, gil_us, gc_us - on_cpu_us


@fact
def slices_of(facts: Facts) -> Slices:
    return Slices(facts)
