"""Cuts traces into requests: the units that are explained one by one."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter

from neutron_perf.basics.groups import group_by
from neutron_perf.basics.words import counted
from neutron_perf.explaining.finding import Which
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Costs, Span, Trace
from neutron_perf.traces.tags import Layer, Reason

SLOW_US, SLOW_START_US = 1_000_000, 30_000_000
STARVED_SHARE = 0.2
_CORE_WAIT = re.compile(r"\bcore=(\d{1,15})")

# The time of these goes to waiting for something outside the thread.
OUTSIDE = frozenset(
    {
        Layer.SQL,
        Layer.COMMIT,
        Layer.WAIT,
        Layer.RPC_CLIENT,
        Layer.HTTP_CLIENT,
        Layer.OVSDB,
        Layer.COMMAND,
    }
)
# These only bracket the code of the layer around them.
BRACKETS = frozenset({Layer.TRANSACTION, Layer.OSPROFILER})
_OWN_REQUEST = frozenset({Layer.API, Layer.RPC_HANDLER, Layer.TASK})
# Other services' spans are left out, and a queue's wait belongs to its handler.
_LEFT_OUT = frozenset({None, Layer.RPC_QUEUE})
_NOT_IN_OTHERS_TRACES = frozenset({"rows", "objects", "cpu_us"})


@dataclass
class Request:
    """An API request, RPC handler, task or block, with the threads that it started."""

    trace_id: str
    spans: list[Span]  # the root first; every parent before its children
    threads: list[Span]  # the root, and the first span of each thread
    children: dict[str | None, list[Span]]  # by span id, in the whole trace
    inner_us: dict[str, int]  # by span id: its inline children, with the loading of their rows
    costs: Costs
    time_us: int  # of the root and of each thread
    items: int  # how many resources it returned or was given
    unknown: frozenset[str]  # the fields of its costs that were not counted, or not all the time
    sender: Span | None = None  # the span of another request that set it off
    receivers: "list[Request]" = field(default_factory=list)  # directly

    @property
    def root(self) -> Span:
        return self.spans[0]

    @property
    def operation(self) -> str:
        return self.root.name

    @property
    def queue_us(self) -> int:
        return self.root.count(tag.QUEUE_WAIT_US)

    @property
    def waited_us(self) -> int:
        """How long its caller had to wait."""
        return self.root.duration_us + self.queue_us

    @property
    def is_slow(self) -> bool:
        """The server also keeps one that is far above its operation's usual time."""
        if self.is_start_up:
            return self.waited_us >= SLOW_START_US
        return self.waited_us >= SLOW_US or self.root.tags.get(tag.REASON) == Reason.SLOW

    @property
    def is_start_up(self) -> bool:
        return self.root.tags.get(tag.REASON) == Reason.START_UP

    @property
    def is_warm(self) -> bool:
        """Whether its worker is known to have served its operation before."""
        return self.root.count(tag.EARLIER_CALLS) > 0

    @property
    def is_brief(self) -> bool:
        """For some of its time, only what repeated, was slow or was large got a stack."""
        return tag.BRIEF_US in self.root.tags

    @property
    def which(self) -> Which:
        root = self.root
        core_us = int(match[1]) if (match := _CORE_WAIT.search(root.text(tag.WAITS_US))) else 0
        core_us *= core_us >= STARVED_SHARE * root.duration_us
        return Which(root.text(tag.REQUEST_ID), root.start_us, root.count(tag.USUAL_US), core_us)

    @cached_property
    def loose_gc_share(self) -> float:
        """The share of its Python's time that went to collections which no span has as its own."""
        loose_us, python_us = sum(each.count(tag.GC_US) for each in self.threads), self.time_us
        for span in self.spans if loose_us else ():
            placed_us, tags = 0, span.tags
            if tag.OWN_GC_US in tags or tag.LOAD_GC_US in tags:
                placed_us = span.count(tag.OWN_GC_US) + span.count(tag.LOAD_GC_US)
                loose_us -= placed_us
            python_us -= self.own_us(span) if tags[tag.LAYER] in OUTSIDE else placed_us
        return min(max(loose_us, 0) / max(python_us, 1), 1.0)

    @property
    def gc_cpu_share(self) -> float:
        """The share of its collections' time in which they ran. See `knows_gc_cpu`."""
        clock_us = cpu_us = 0
        for thread in self.threads:
            clock_us += (its_us := thread.count(tag.GC_US))
            bounds = (
                thread.count(key) for key in (tag.GC_CPU_US, tag.CPU_US) if key in thread.tags
            )
            cpu_us += max(min([its_us, *bounds]), 0)
        return cpu_us / clock_us if clock_us > 0 else 1.0

    @property
    def knows_gc_cpu(self) -> bool:
        """An older trace has only their time by the clock. Its thread's CPU time is the limit."""
        return all(tag.GC_CPU_US in each.tags for each in self.threads if each.count(tag.GC_US))

    @property
    def probes_off(self) -> frozenset[str]:
        return frozenset().union(*(s.probes_off for s in self.threads if tag.PROBES_OFF in s.tags))

    def knows(self, count: str) -> bool:
        """`count` is a field of Costs."""
        return count not in self.unknown

    @property
    def knows_cpu(self) -> bool:
        return tag.CPU_US in self.root.tags and self.knows("cpu_us")

    def counted(self, number: int, noun: str) -> str:
        """Some of its statements, rows or objects, in words."""
        if self.knows(f"{noun}s"):
            return counted(number, noun)
        return f"at least {counted(number, noun)}" if number else f"an unknown number of {noun}s"

    @property
    def is_empty_list(self) -> bool:
        """It has 1 item all the same, so that there is something to divide by."""
        return self.root.tags.get(tag.ITEMS) == 0 and not self.root.count(tag.ITEMS_IN)

    @property
    def answer_bytes(self) -> int:
        return self.root.count(tag.HTTP_RESPONSE_SIZE)

    @property
    def has_only_counts(self) -> bool:
        """It was not traced, and was reported by itself as one span."""
        return bool(self.root.tags.get(tag.COUNTS_ONLY))

    def inline(self, span: Span) -> list[Span]:
        """The children that ran in the span's own thread, and so within its time."""
        return [
            child
            for child in self.children.get(span.span_id, ())
            if child.tags.get(tag.LAYER) not in _LEFT_OUT and not child.tags.get(tag.ENTRY)
        ]

    def is_answered(self, span: Span) -> bool:
        """Whether it is a call that waits for a receiver which is in the trace."""
        return (
            span.layer in (Layer.RPC_CLIENT, Layer.HTTP_CLIENT)
            and span.name.startswith(("call ", "HTTP "))
            and span.span_id in self.children
        )

    def own_us(self, span: Span) -> int:
        """The span's time outside its children and the loading of their rows."""
        own_us = span.duration_us - self.inner_us.get(span.span_id, 0)
        return own_us if own_us > 0 else 0


def split_requests(traces: Iterable[Trace]) -> Iterator[Request]:
    for trace in traces:
        ours = {span.span_id for span in trace.spans if tag.LAYER in span.tags}
        children: dict[str | None, list[Span]] = defaultdict(list)
        members: dict[str | None, list[Span]] = defaultdict(list)  # children in the same request
        inner_us: dict[str, int] = defaultdict(int)
        roots = []
        for span in sorted(trace.spans, key=attrgetter("start_us")):
            parent_id, tags = span.parent_id, span.tags
            children[parent_id].append(span)
            if (layer := tags.get(tag.LAYER)) in _LEFT_OUT:
                continue
            is_entry = tags.get(tag.ENTRY)
            if parent_id and not is_entry:
                inner_us[parent_id] += span.duration_us
                if tag.LOAD_US in tags:
                    inner_us[parent_id] += span.count(tag.LOAD_US)
            if (
                parent_id not in ours
                or layer in _OWN_REQUEST
                or (is_entry and layer == Layer.BLOCK)
            ):
                roots.append(span)
            else:
                members[parent_id].append(span)
        requests = []
        for root in roots:
            spans = depth_first([root], members)
            threads = [root, *(span for span in spans[1:] if span.tags.get(tag.ENTRY))]
            costs = Costs(*map(sum, zip(*(thread.costs for thread in threads), strict=True)))
            time_us = sum(thread.duration_us for thread in threads)
            items = _items(root, children)
            parts = spans, threads, children, inner_us, costs, time_us, items, _unknown(threads)
            requests.append(Request(trace.trace_id, *parts))
        if len(requests) > 1:
            _link(requests, ours)
        yield from requests


def _unknown(threads: list[Span]) -> frozenset[str]:
    if tag.SOURCE in threads[0].process.tags:
        return _NOT_IN_OTHERS_TRACES
    return frozenset().union(*(s.unknown_counts for s in threads if tag.PROBES_OFF in s.tags))


def _link(requests: list[Request], ours: set[str]) -> None:
    """From the top down, so that parents that go round in a circle stay unlinked."""
    sent = [
        span for each in requests for span in each.spans if span.tags[tag.LAYER] == Layer.RPC_CLIENT
    ]
    messages = {span.span_id for span in sent}
    casts = sorted((s.start_us, s.span_id) for s in sent if s.name.startswith(("cast ", "fanout ")))

    def sender_id(request: Request) -> str | None:
        """An agent without our probes passes the trace on, but not which message woke it."""
        root = request.root
        if root.layer == Layer.RPC_HANDLER and root.parent_id not in messages:
            before = bisect_left(casts, (root.start_us,))
            return casts[before - 1][1] if before else root.parent_id
        return root.parent_id

    receivers = group_by(requests, sender_id)
    senders = [each for key, group in receivers.items() if key not in ours for each in group]
    for request in senders:
        for span in request.spans:
            for receiver in receivers.pop(span.span_id, ()):
                receiver.sender = span
                request.receivers.append(receiver)
        senders += request.receivers


def depth_first(roots: list[Span], children: dict[str | None, list[Span]]) -> list[Span]:
    spans, pending = [], roots[::-1]
    while pending:
        span = pending.pop()
        spans.append(span)
        if span.span_id in children:
            pending += children[span.span_id][::-1]
    return spans


def _items(root: Span, children: dict[str | None, list[Span]]) -> int:
    """Where the root did not count its answer, the plugin call that made the answer did."""
    counters = [root] if tag.ITEMS in root.tags else children.get(root.span_id, [])
    answered = (span.count(tag.ITEMS) for span in counters if span.layer != Layer.SQL)
    return max(1, root.count(tag.ITEMS_IN), *answered)
