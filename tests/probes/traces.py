"""Reads back what the tests' Neutron has exported."""

import time

from neutron_perf.traces import tags as tag
from neutron_perf.traces.trace_reader import read_traces


def eventually(check, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.1)
    return result


def trace_of(lab, trace_id, *names):
    """The trace, once it is whole and has a span with each of these names."""

    def whole():
        files = list(lab.trace_folder.glob(f"{trace_id}*.json"))
        if not files:
            return None
        (trace,) = read_traces(files)
        finished = not any(span.tags.get(tag.PARTIAL) for span in trace.spans)
        complete = {span.name for span in trace.spans} >= set(names)
        return trace if finished and complete and len(trace.roots) == 1 else None

    return eventually(whole)


def named(spans, name):
    return [span for span in spans if span.name == name]


def beneath(trace, top):
    children = {}
    for span in trace.spans:
        children.setdefault(span.parent_id, []).append(span)
    found = list(children.get(top.span_id, ()))
    for span in found:
        found += children.get(span.span_id, ())
    return found


def assert_well_formed(trace):
    """Within a thread, children lie inside their parent and add up to its counts."""
    by_id = {span.span_id: span for span in trace.spans}
    assert len(by_id) == len(trace.spans)
    sums = {span.span_id: [0, 0, 0, 0] for span in trace.spans}
    for span in trace.spans:
        assert {tag.STATEMENTS, tag.ROWS, tag.OBJECTS, tag.CPU_US, tag.THREAD_ID} <= set(span.tags)
        if span.tags.get(tag.ENTRY) or span.layer == tag.Layer.RPC_QUEUE:
            continue
        parent = by_id[span.parent_id]
        assert parent.start_us <= span.start_us <= span.end_us <= parent.end_us, span.name
        assert parent.tags[tag.THREAD_ID] == span.tags[tag.THREAD_ID]
        sums[parent.span_id] = [
            a + b for a, b in zip(sums[parent.span_id], span.costs, strict=True)
        ]
    for span in trace.spans:
        if span.layer != tag.Layer.SQL:
            assert list(span.costs[:2]) == sums[span.span_id][:2], span.name
            assert span.costs.objects >= sums[span.span_id][2], span.name
            assert span.costs.cpu_us >= sums[span.span_id][3], span.name


class NewTraces:
    """The traces that appear from now on."""

    def __init__(self, lab):
        self.folder = lab.trace_folder
        self.earlier = set(self.folder.glob("*.json"))

    def files(self):
        return sorted(set(self.folder.glob("*.json")) - self.earlier)

    def all(self):
        files = self.files()
        return read_traces(files) if files else []

    def parts(self):
        """Every span as it was sent, also those that a later one replaces."""
        return [span for file in self.files() for span in read_traces([file])[0].spans]

    def entries(self, name):
        spans = [span for trace in self.all() for span in trace.spans]
        return [span for span in named(spans, name) if span.tags.get(tag.ENTRY)]
