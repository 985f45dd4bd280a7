"""Finds what traces lack: lost spans, probes that were off, and what other tracers leave out."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby

from neutron_perf.basics.words import counted, duration
from neutron_perf.explaining.requests import Request
from neutron_perf.traces import tags as tag
from neutron_perf.traces.headers import TRACE_REQUEST, TRACE_REQUEST_VALUE
from neutron_perf.traces.model import Span, Trace
from neutron_perf.traces.probes_off import unseen_work
from neutron_perf.traces.tags import Layer

NAMED_TRACES = 5
# From this size on, the recorder leaves out the RPC handlers that made no span of their own.
THINNED_SPANS = 3000
# A thread numbers its spans one by one from a random start, so they share this many digits.
_SHARED_DIGITS = 11
_COUNT_NAMES = {
    "statements": "statements",
    "rows": "rows",
    "objects": "objects",
    "cpu_us": "CPU time",
}


class MissingData:
    def __init__(self) -> None:
        self.broken = 0  # how many traces have lost spans
        self._losses: list[str] = []
        self._sources: Counter[str] = Counter()
        self.probes_off: Counter[str] = Counter()  # in how many requests
        self.uncounted = 0  # requests with a count that is not known, because a probe was off
        self._outages: Counter[tuple[frozenset[str], frozenset[str]]] = Counter()
        self._untraced = self._brief = self._shared_sessions = 0
        self._starts: dict[str, Span] = {}  # each program's latest
        self.unfinished = 0  # requests that were still running when they were exported

    def add_request(self, request: Request) -> None:
        if tag.UNSEEN_US in request.root.tags:
            known = self._starts.get(request.operation, request.root)
            self._starts[request.operation] = max(known, request.root, key=lambda s: s.start_us)
        self._untraced += request.has_only_counts
        self._brief += request.is_brief
        self._shared_sessions += any(tag.SHARED_SESSIONS in each.tags for each in request.threads)
        self.unfinished += bool(request.root.tags.get(tag.PARTIAL))
        if off := request.probes_off:
            self.probes_off.update(off)
            self.uncounted += bool(request.unknown)
            self._outages[off, request.unknown] += 1

    def add(self, trace: Trace) -> None:
        explained = (span for span in trace.spans if tag.LAYER in span.tags)
        source = next((span.process.tags.get(tag.SOURCE) for span in explained), None)
        if source:
            self._sources[str(source)] += 1
        if losses := list(_losses(trace.spans, is_ours=not source)):
            self.broken += 1
            if self.broken <= NAMED_TRACES:
                self._losses.append(
                    f"spans are missing from trace {trace.trace_id}, so its findings may be "
                    f"wrong: {'; '.join(losses)}"
                )

    def warnings(self) -> list[str]:
        warnings = list(self._losses)
        if unnamed := self.broken - len(self._losses):
            warnings.append(f"spans are missing from {counted(unnamed, 'more trace')} too")
        for source, count in self._sources.items():
            warnings.append(
                f"{counted(count, 'trace')} came from {source}, which records no stacks, rows, "
                "objects or CPU time. The neutron_perf service plugin would add them, and so name "
                "the line to change and find needless loads, multiplying joins and scans"
            )
        for (off, unknown), count in self._outages.most_common():
            warning = f"{counted(count, 'request')} ran with {named_probes(off)} off"
            warning += ", so findings may be missing"
            if names := [name for key, name in _COUNT_NAMES.items() if key in unknown]:
                warning += f". Their counts are not known for: {', '.join(names)}"
            if work := unseen_work(off):
                warning += f". There may be no trace at all of: {', '.join(work)}"
            warnings.append(warning)
        warnings += map(_before_we_were_loaded, self._starts.values())
        if running := self.unfinished:
            warnings.append(f"{counted(running, 'request')} had not finished; figures are so far")
        if self._shared_sessions:
            warnings.append(
                f"rows examined are not known for {counted(self._shared_sessions, 'request')}. "
                "A proxy such as ProxySQL shares the database's sessions, so their counters hold "
                "other clients' work. Slow statements still have their plans"
            )
        if self._brief:
            warnings.append(
                f"{counted(self._brief, 'request')} had only a brief trace. Times and counts are "
                "whole, but a call or statement may lack its line, and rows examined and the "
                "origins of joins and filters may be missing. For those, make the request again "
                f"with the header `{TRACE_REQUEST}: {TRACE_REQUEST_VALUE}`"
            )
        return warnings

    def unseen(self) -> list[str]:
        """In a few words each, why a finding may be missing."""
        reasons = [
            self.broken and f"{counted(self.broken, 'trace')} lost spans",
            self._outages
            and f"{counted(self._outages.total(), 'request')} ran with "
            f"{named_probes(self.probes_off)} off",
            self._untraced and f"{counted(self._untraced, 'request')} had only totals recorded",
            self._brief and f"{counted(self._brief, 'request')} had only a brief trace",
            self._shared_sessions and "a proxy hid the rows examined",
            *(f"{counted(n, 'trace')} came from {source}" for source, n in self._sources.items()),
            self.unfinished and f"{counted(self.unfinished, 'request')} had not finished",
        ]
        return [reason for reason in reasons if isinstance(reason, str)]


def named_probes(names: Iterable[str]) -> str:
    *others, last = sorted(names)
    return f"the {', '.join(others)} and {last} probes" if others else f"the {last} probe"


def _before_we_were_loaded(start: Span) -> str:
    age, cpu = (duration(start.count(key)) for key in (tag.UNSEEN_US, tag.UNSEEN_CPU_US))
    warning = (
        f"the trace of {start.name} cannot see its first {age}, with {cpu} of CPU, "
        "before Neutron loaded neutron-perf"
    )
    if plugins := start.text(tag.UNSEEN_PLUGINS):
        warning += (
            f". {plugins.replace(',', ', ')} had started by then. To see the plugins start, add "
            "neutron_perf to ML2's mechanism_drivers"
        )
    return warning


def _losses(spans: list[Span], *, is_ours: bool) -> Iterator[str]:
    ids = {span.span_id for span in spans}
    if is_ours and (holes := _holes(sorted(ids))):
        yield f"at least {holes:,} of {len(spans) + holes:,} are lost"
    if orphans := [s for s in spans if s.parent_id not in ids and _needs_parent(s, is_ours)]:
        yield f"there is no parent for {_named(orphans)}"
    if cut := [span for span in spans if tag.CUT in span.tags]:
        yield f"its store had only a part of {_named(cut)}"
    if not is_ours:
        return

    by_layer: dict[object, list[Span]] = defaultdict(list)
    unseen: dict[str | None, int] = defaultdict(int)  # a span's statements, less its children's
    for span in spans:
        tags = span.tags
        by_layer[layer := tags.get(tag.LAYER)].append(span)
        if type(statements := tags.get(tag.STATEMENTS)) is int and statements:
            if layer != Layer.SQL and not tags.get(tag.COUNTS_ONLY):
                unseen[span.span_id] += statements
            if tag.ENTRY not in tags:
                unseen[span.parent_id] -= statements
    if lacking := {span_id: count for span_id, count in unseen.items() if count > 0}:
        parents = _named([span for span in spans if span.span_id in lacking])
        yield f"there is no span for {counted(sum(lacking.values()), 'statement')} of {parents}"
    if unanswered := _unanswered(by_layer, len(spans)):
        yield f"the process that handled {_named(unanswered)} has no part in it"


def _holes(ids: list[str]) -> int:
    holes = 0
    for start, group in groupby(ids, key=lambda span_id: span_id[:_SHARED_DIGITS]):
        run = list(group)
        if start.strip("0"):  # or else they were numbered by hand
            try:
                holes += max(int(run[-1], 16) - int(run[0], 16) + 1 - len(run), 0)
            except ValueError:
                continue
    return holes


def _needs_parent(span: Span, is_ours: bool) -> bool:
    """A request's parent may be a client's span. A thread or our own message has one of ours."""
    if span.parent_id is None or tag.LAYER not in span.tags or span.layer == Layer.RPC_QUEUE:
        return False
    if not span.tags.get(tag.ENTRY):
        return True
    return is_ours and (
        span.layer == Layer.THREAD
        or (span.layer == Layer.RPC_HANDLER and tag.QUEUE_WAIT_US in span.tags)
    )


def _unanswered(by_layer: dict[object, list[Span]], size: int) -> list[Span]:
    """Messages whose handler is known to have been recorded, and is not here."""
    handled = {span.parent_id for span in by_layer[Layer.RPC_HANDLER]}
    queued = {span.parent_id for span in by_layer[Layer.RPC_QUEUE]}
    is_thinned = bool(handled) and (
        size >= THINNED_SPANS or any(tag.CALLS in span.tags for span in by_layer[Layer.SQL])
    )

    def is_answered_call(span: Span) -> bool:
        """An agent calls only the server. The server may call an agent that lacks our extension."""
        is_over = not (span.failed or span.tags.get(tag.PARTIAL))
        return is_over and span.name.startswith("call ") and "agent" in span.process.service

    return [
        span
        for span in by_layer[Layer.RPC_CLIENT]
        if span.span_id not in handled
        and (span.span_id in queued or (is_answered_call(span) and not is_thinned))
    ]


def _named(spans: list[Span]) -> str:
    longest = max(spans, key=lambda span: span.duration_us)
    return longest.name + (f" and {counted(len(spans) - 1, 'other span')}" if spans[1:] else "")
