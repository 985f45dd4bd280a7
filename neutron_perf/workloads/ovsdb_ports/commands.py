"""Times commands, and makes a trace of them. No Neutron runs here, so no probe does."""

import os
import secrets
import sys
import threading
import time
from collections.abc import Callable

from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame
from neutron_perf.traces.model import Process, Span, Tags, Trace
from neutron_perf.traces.tags import Layer

PROGRAM = "ovs-vsctl"


class Commands:
    """The calls of one loop, as the spans that the commands probe would record in an agent."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._root_id = secrets.token_hex(8)
        self._spans: list[Span] = []
        self._epoch_ns = time.time_ns() - time.perf_counter_ns()
        identity: Tags = {tag.FORMAT: tag.FORMAT_VERSION, tag.PID: os.getpid()}
        self._process = Process("neutron-perf", identity)

    def time(self, change: Callable[[str], None], port: str) -> float:
        cpu_started, started = time.thread_time_ns(), time.perf_counter_ns()
        change(port)
        duration_us = (time.perf_counter_ns() - started) // 1000
        cpu_us = (time.thread_time_ns() - cpu_started) // 1000
        caller = sys._getframe(1)
        line = Frame(f"{__name__.replace('.', '/')}.py", caller.f_lineno, caller.f_code.co_name)
        tags = _tags(Layer.COMMAND, cpu_us) | {tag.PROGRAM: PROGRAM, tag.STACK: str(line)}
        start_us = (self._epoch_ns + started) // 1000
        span_id, name = secrets.token_hex(8), f"exec {PROGRAM}"
        self._spans.append(
            Span(span_id, self._root_id, name, start_us, duration_us, tags, self._process)
        )
        return duration_us / 1e6

    def trace(self) -> Trace:
        spans = self._spans
        start_us, end_us = spans[0].start_us, spans[-1].end_us
        tags = _tags(Layer.BLOCK, sum(span.costs.cpu_us for span in spans))
        tags |= {tag.ENTRY: True, tag.ITEMS_IN: len(spans)}
        root = Span(
            self._root_id, None, self._name, start_us, end_us - start_us, tags, self._process
        )
        return Trace(secrets.token_hex(16), [root, *spans])


def _tags(layer: str, cpu_us: int) -> Tags:
    counts = dict.fromkeys((tag.STATEMENTS, tag.ROWS, tag.OBJECTS), 0)
    return {tag.LAYER: layer, tag.THREAD_ID: threading.get_ident(), tag.CPU_US: cpu_us, **counts}
