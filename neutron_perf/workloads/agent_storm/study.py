"""Runs the storm, and asks the API a few questions before it and all the way through."""

import dataclasses
import itertools
import json
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

import psutil

from neutron_perf.basics.errors import UserError
from neutron_perf.counters.model import Usage, Window
from neutron_perf.counters.store.layout import SLOTS
from neutron_perf.counters.store.reader import CounterFolder
from neutron_perf.lab import Lab
from neutron_perf.lab.bodies import AGENT_STATE
from neutron_perf.lab.client import ServerGone, TimedOut
from neutron_perf.results.model import Result, Sample
from neutron_perf.results.storm import RpcCost, Storm
from neutron_perf.traces.model import Trace
from neutron_perf.workloads.agent_storm import ALONE, BEFORE, MEANWHILE, RPC
from neutron_perf.workloads.agent_storm.journal import AGENTS_FILE, GO_FILE, Call, Journal
from neutron_perf.workloads.agent_storm.plan import Plan
from neutron_perf.workloads.driver.measuring import cpu_seconds_of, sample_of
from neutron_perf.workloads.driver.workload import BaseStudy

PROGRAM = "simulated-agents"
PAUSE_SECONDS = 0.5  # between two requests to the API
# They also keep the rehearsal's calls out of the counters' slot in which the storm begins.
REQUESTS_BEFORE = 18
REHEARSAL_SECONDS = 600
COUNTER_SECONDS = 3 * SLOTS.seconds  # by then a worker has written what it counted


class Study(BaseStudy[Plan]):
    plan_type = Plan
    target = "lab"

    def drive(self) -> None:
        assert self.server.lab
        lab = self._lab = self.server.lab
        agents = self._agents(lab)
        (lab.folder / AGENTS_FILE).write_text(json.dumps(agents))
        self._types = Counter(agent["state"]["agent_type"] for agent in agents)
        self._journal = Journal(lab.folder)
        self._requests = itertools.cycle(requests := self._api_requests(lab))
        with lab.running(PROGRAM, f"{__package__}.inside"):
            self._rehearse()
            self.progress.begin("timing the API before the storm")
            for _, client, *request in requests * lab.settings.api_workers:  # to warm them up
                client.request(*request)
            for _ in range(REQUESTS_BEFORE):
                self._ask_api(BEFORE)
            since = time.time()
            try:
                self._storm()
            except BaseException:
                self._read_costs(since)
                raise
        self.progress.begin("reading the server's counters")
        deadline = time.monotonic() + COUNTER_SECONDS
        while not self._read_costs(since) and time.monotonic() < deadline:
            time.sleep(PAUSE_SECONDS)

    def conclude(self, traces: Sequence[Trace]) -> Result:
        samples = list(map(self.store.describe, self.result.samples))
        return dataclasses.replace(self.result, samples=samples)

    def _agents(self, lab: Lab) -> list[dict[str, Any]]:
        """Each reports the state that the server has for it. The busiest compute host is last."""
        known = {agent["id"]: agent for agent in self.server.client.list("agents")}
        return [
            {"port_ids": host.port_ids, "state": {key: known[agent_id][key] for key in AGENT_STATE}}
            for host in sorted(lab.cloud.hosts, key=lambda h: (-len(h.agents), len(h.port_ids)))
            for agent_id in host.agents.values()
        ]

    def _api_requests(self, lab: Lab) -> list[tuple[Any, ...]]:
        admin = self.server.client
        member = admin.acting_as(lab.headers(f"member:{lab.cloud.projects[0]}"))
        port = next(f"ports/{port}" for host in lab.cloud.hosts for port in host.port_ids)
        return [
            ("show port", admin, "GET", port),
            ("list a project's ports", member, "GET", "ports"),
            ("update port", admin, "PUT", port, {"port": {"description": "in a storm"}}),
        ]

    def _rehearse(self) -> None:
        """Keeps the trace of the largest call of each kind, as one agent made it alone."""
        self.progress.begin("restarting one simulated agent of each type")
        deadline = time.monotonic() + REHEARSAL_SECONDS
        while not self._journal.ready:
            time.sleep(PAUSE_SECONDS)
            self._lab.check()
            self._journal.catch_up()
            refused = [call for call in self._journal.rehearsed if call.outcome == "error"]
            if refused or time.monotonic() > deadline:
                reason = f"Neutron failed {refused[0].method}" if refused else "it took too long"
                raise UserError(
                    f"one simulated agent could not restart by itself: {reason}; "
                    "--lab-folder keeps the logs"
                )
        by_size = sorted(self._journal.rehearsed, key=lambda call: call.items)
        for call in {(call.method, call.subject): call for call in by_size}.values():
            name = f"{call.method} {call.subject}".strip()
            self.result.samples.append(self._sample(f"{ALONE}{name}", call))
            if call.trace_id:
                self.store.keep(call.trace_id)

    def _storm(self) -> None:
        journal, total = self._journal, self._types.total()
        workers, agents = (
            [psutil.Process(pid) for pid in self._lab.pids[name]] for name in ("rpc", PROGRAM)
        )
        workers_before, agents_before = cpu_seconds_of(workers), cpu_seconds_of(agents)
        (self._lab.folder / GO_FILE).touch()
        deadline, shown = time.monotonic() + self.plan.time_limit, 0
        try:
            while len(journal.settled) < total and time.monotonic() < deadline:
                self.progress.begin(
                    f"{len(journal.settled):,} of {total:,} simulated agents in step, "
                    f"after {len(journal.calls):,} calls"
                )
                self._ask_api(MEANWHILE)
                self._lab.check()
                journal.catch_up()
                done = self.plan.work * len(journal.settled) // total
                self.progress.advance(done - shown)
                shown = done
        finally:
            journal.catch_up()
            if (began := journal.began) is not None:
                ended = max(journal.settled) if len(journal.settled) == total else time.monotonic()
                waits = (call.seconds / call.timeout for call in journal.calls)
                self.result.samples += [self._sample(RPC + c.method, c) for c in journal.calls]
                self.result.storm = Storm(
                    agents=dict(self._types),
                    settled_after=sorted(round(each - began, 3) for each in journal.settled),
                    seconds=round(ended - began, 3),
                    worst_wait=round(max(waits, default=0), 4),
                    workers_cpu_seconds=round(cpu_seconds_of(workers) - workers_before, 2),
                    agents_cpu_seconds=round(cpu_seconds_of(agents) - agents_before, 2),
                    errors=dict(Counter(call.error for call in journal.calls if call.error)),
                )
                self.progress.checkpoint()

    def _ask_api(self, phase: str) -> None:
        name, client, *request = next(self._requests)
        operation, size, started = phase + name, self._types.total(), time.perf_counter()
        try:
            sample = sample_of(client.request(*request, check=False), operation, size)
        except ServerGone as error:
            sample = Sample(
                operation=operation,
                size=size,
                seconds=round(time.perf_counter() - started, 6),
                outcome="timeout" if isinstance(error, TimedOut) else "error",
            )
        self.result.samples.append(sample)
        time.sleep(PAUSE_SECONDS)

    def _sample(self, operation: str, call: Call) -> Sample:
        return Sample(
            operation=operation,
            size=self._types.total() if operation.startswith(RPC) else 1,
            seconds=round(call.seconds, 6),
            outcome=call.outcome,
            items=call.items,
            trace_id=call.trace_id,
        )

    def _read_costs(self, since: float) -> bool:
        """Says whether the counters hold every call that was answered."""
        if not self.result.storm:
            return True
        counters = CounterFolder(self._lab.counters_folder)
        costs = []
        for (name, _), row in counters.read(
            "operations", Window(since, time.time()), {}
        ).rows.items():
            if name.startswith(RPC):
                used = Usage.from_row(row)
                method, cpu = name.removeprefix(RPC), used.cpu_us / 1e6
                known = used.statements if used.calls_with("statements") == used.calls else None
                costs.append(
                    RpcCost(method=method, calls=used.calls, cpu_seconds=cpu, statements=known)
                )
        costs.sort(key=lambda cost: -cost.cpu_seconds)
        self.result.storm = dataclasses.replace(self.result.storm, costs=costs)
        answered = Counter(call.method for call in self._journal.calls if call.outcome == "ok")
        return answered <= Counter({cost.method: cost.calls for cost in costs})
