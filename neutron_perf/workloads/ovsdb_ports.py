"""Fills a bridge with ports and empties it again, timing each change."""

import os
import secrets
import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from neutron_perf.model import ovsdb_study as study
from neutron_perf.model import tags as tag
from neutron_perf.model.errors import UserError
from neutron_perf.model.frames import Frame
from neutron_perf.model.result import Sample
from neutron_perf.model.tags import Layer
from neutron_perf.model.trace import Process, Span, Tags, Trace
from neutron_perf.workloads.ovsdb_clients import PortClient, Vsctl

MAX_PORTS = 4000  # a command for each, and their trace still opens in Jaeger
PROGRAM = "ovs-vsctl"


@dataclass
class PortStudy:
    begin: Callable[[str], None]
    advance: Callable[[int], None]
    samples: list[Sample] = field(default_factory=list)
    # No Neutron runs, so no probe does: these are made from the samples' own timings.
    traces: list[Trace] = field(default_factory=list)

    def measure(self, method: str, client: PortClient, witness: Vsctl, ports: int) -> None:
        """Last in, first out, so that one pass holds the whole study for every smaller N."""
        client.add("warm-up")
        client.delete("warm-up")
        sizes = range(1, ports + 1)
        self._change_each(method, study.ADD_ONE, client.add, sizes)
        _expect(witness, ports, method)
        self._change_each(method, study.DELETE_ONE, client.delete, sizes[::-1])
        _expect(witness, 0, method)

    def _change_each(
        self, method: str, step: str, change: Callable[[str], None], sizes: Sequence[int]
    ) -> None:
        operation = study.operation(method, step)
        commands = Commands(operation.replace("one port", "ports"))
        for size in sizes:
            self.begin(f"{operation}, N = {size:,}")
            seconds = commands.time(change, f"port{size}")
            self.samples.append(Sample(operation=operation, size=size, seconds=seconds))
            self.advance(1)
        if method != study.NATIVE:
            self.traces.append(commands.trace())


def _expect(witness: Vsctl, ports: int, method: str) -> None:
    if (found := len(witness.ports())) != ports:
        raise UserError(f"{method} left {found:,} ports on the bridge instead of {ports:,}")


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
