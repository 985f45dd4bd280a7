"""Reads a lab's traces, which arrive a moment after the work."""

import time

from neutron_perf.traces.trace_reader import read_traces


def eventually(find, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := find()):
        assert time.monotonic() < deadline, f"nothing came of {find} in {seconds} s"
        time.sleep(0.1)
    return found


def whole_trace(lab, trace_id, *span_names):
    """The trace, once it has one root and these spans."""

    def read():
        for trace in read_traces(lab.trace_folder.glob(f"{trace_id}-*.json")):
            if len(trace.roots) == 1 and {span.name for span in trace.spans} >= set(span_names):
                return trace
        return None

    return eventually(read)


def in_layer(trace, layer):
    return sorted((s for s in trace.spans if s.layer == layer), key=lambda span: span.start_us)
