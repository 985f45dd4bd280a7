"""Runs the load workloads: rounds of iterations, so many at a time, each round on a clean slate."""

import dataclasses
import time
from collections.abc import Sequence
from functools import partial
from typing import Any, Final

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.groups import group_by
from neutron_perf.explaining.facts.provisioning import Event, port_events, summarize, timelines
from neutron_perf.lab.client import Response, ServerGone
from neutron_perf.results.calls import ITERATION, operation
from neutron_perf.results.model import Outcome, Result, Round, Sla
from neutron_perf.traces.model import Trace
from neutron_perf.workloads.driver.measuring import cpu_seconds_of, sample_of
from neutron_perf.workloads.driver.threads import for_each
from neutron_perf.workloads.driver.workload import BaseStudy
from neutron_perf.workloads.load.iteration import Iteration, elapsed, outcome_of
from neutron_perf.workloads.load.plan import Plan
from neutron_perf.workloads.load.port_watch import PortWatch
from neutron_perf.workloads.load.scenarios import SCENARIOS

# Beyond one for each client, this many iterations in a row without an answer end the run.
UNANSWERED_IN_A_ROW: Final = 10


class Study(BaseStudy[Plan]):
    plan_type = Plan

    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self.result.sla = Sla(
            seconds=self.plan.sla_seconds, failures_per_cent=self.plan.sla_failures
        )
        del self.result.parameters["sla_seconds"], self.result.parameters["sla_failures"]
        self._booted: dict[str, int] = {}  # the concurrency at which each port was booted
        self._events: list[Event] = []
        self.store.on_part = lambda part: self._events.extend(port_events(part))
        self._seen = 0  # samples whose traces have been chosen from
        self._unanswered = 0
        self._reported: set[str] = set()

    def drive(self) -> None:
        owner = self._owner = self.server.owner
        if lab := self.server.lab:
            # As in the studies, a member makes and lists the resources.
            owner.client = owner.client.acting_as(lab.headers("member"))
        watch = PortWatch(owner.client, owner.stopping)
        self._iteration = partial(Iteration, self.plan, self.server, watch)
        for workload in self.plan.workloads:
            self._warm_up(workload, self.result.settings.api_workers or 1)
        # Reruns go outermost, so that a machine's drift shows as noise between them.
        for rerun in range(self.plan.reruns):
            for workload in self.plan.workloads:
                for concurrency in self.plan.concurrency:
                    self.progress.begin("deleting")
                    owner.sweep()
                    try:
                        self._round(workload, concurrency, rerun)
                    finally:
                        self._choose_traces()
                    self.progress.checkpoint()
                    self._settle()
                    self.store.collect()

    def conclude(self, traces: Sequence[Trace]) -> Result:
        samples = self.result.samples
        # A cloud keeps its own traces, which `explain` can fetch by these ids.
        if not self.result.settings.cloud:
            samples = list(map(self.store.describe, samples))
        stages = summarize(timelines(self._events), self._booted)
        return dataclasses.replace(self.result, samples=samples, provisioning=stages)

    def _warm_up(self, workload: str, workers: int) -> None:
        """So that no sample pays for imports or compiling SQL. Here a failure ends the run."""
        self.progress.begin(f"{workload}: warming up")

        def iterate(_: int) -> None:
            iteration = self._iteration(lambda *sample: None, trace=self.plan.traced > 0)
            iteration.networks = 1
            SCENARIOS[workload](iteration)

        # One goes alone, since the project's first request makes its default security group.
        for_each(range(1), iterate, 1, self._owner.stopping)
        if workers > 1:
            for_each(range(workers), iterate, workers, self._owner.stopping)
        self._settle()

    def _round(self, workload: str, concurrency: int, rerun: int) -> None:
        plan = self.plan
        self.progress.begin(f"{workload}: concurrency {concurrency}, run {rerun + 1}")

        def record(call: str, response: Response, outcome: Outcome) -> None:
            place = {"concurrency": concurrency, "rerun": rerun, "outcome": outcome}
            status = response.status or None
            name = operation(workload, call)
            self.result.samples.append(
                sample_of(response, name, plan.times, status=status, **place)
            )

        def iterate(number: int) -> None:
            started = time.perf_counter()
            failure = None
            iteration = self._iteration(record, trace=plan.traces(number))
            try:
                SCENARIOS[workload](iteration)
            except UserError as error:
                failure = error
            self._booted.update(dict.fromkeys(iteration.booted, concurrency))
            record(ITERATION, elapsed(started), outcome_of(failure))
            self.progress.advance(1)
            self._note_failure(workload, concurrency, failure)

        server_before = cpu_seconds_of(self.server.processes)
        started, cpu_before = time.perf_counter(), time.process_time()
        for_each(range(plan.times), iterate, concurrency, self._owner.stopping)
        seconds, cpu = time.perf_counter() - started, time.process_time() - cpu_before
        server_cpu = max(cpu_seconds_of(self.server.processes) - server_before, 0)
        ended = Round(
            workload=workload,
            concurrency=concurrency,
            rerun=rerun,
            seconds=round(seconds, 6),
            client_cpu_seconds=round(cpu, 6),
            server_cpu_seconds=round(server_cpu, 2) if self.server.lab else None,
        )
        self.result.rounds.append(ended)

    def _note_failure(self, workload: str, concurrency: int, failure: UserError | None) -> None:
        self._unanswered = self._unanswered + 1 if isinstance(failure, ServerGone) else 0
        if failure and self._unanswered >= concurrency + UNANSWERED_IN_A_ROW:
            raise failure
        kind = f"{workload} {type(failure)} {getattr(failure, 'status', '')}"
        if failure and kind not in self._reported:
            self._reported.add(kind)
            self.progress.warn(f"{workload}: {failure}")

    def _settle(self) -> None:
        if lab := self.server.lab:
            lab.check()
            lab.agent.wait_until_idle()

    def _choose_traces(self) -> None:
        """Of each call in the first rerun, the slowest, and the last, whose lists are longest."""
        first = (s for s in self.result.samples[self._seen :] if s.trace_id and s.rerun == 0)
        traced = group_by(first, lambda sample: sample.operation)
        self._seen = len(self.result.samples)
        for samples in traced.values():
            slowest = max(samples, key=lambda sample: sample.server_seconds or 0)
            for sample in (slowest, samples[-1]):
                self.store.keep(sample.trace_id or "")
