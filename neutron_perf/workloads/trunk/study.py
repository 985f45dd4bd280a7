"""Drives the trunk study's three workflows."""

import time
import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from neutron_perf.basics.errors import UserError
from neutron_perf.lab.client import Resource, Response
from neutron_perf.results.model import Outcome, Result
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Trace
from neutron_perf.workloads import trunk as op
from neutron_perf.workloads.driver.measuring import sample_of
from neutron_perf.workloads.driver.threads import for_each
from neutron_perf.workloads.driver.workload import BaseStudy
from neutron_perf.workloads.trunk.conclusions import conclude
from neutron_perf.workloads.trunk.measured_request import MeasuredRequest
from neutron_perf.workloads.trunk.plan import (
    BIND_WORK,
    PORT_WORK,
    REQUEST_WORK,
    WARM_UP_SUBPORTS,
    Plan,
)
from neutron_perf.workloads.trunk.ports import CopiedPorts, TrunkPorts

# Generous: the agent's work on one request, and a trunk that an idle agent leaves unfinished.
AGENT_SECONDS = 3600
STUCK_SECONDS = 60
CLOUD_STUCK_SECONDS = 900


class Study(BaseStudy[Plan]):
    plan_type = Plan

    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self._requests: list[MeasuredRequest] = []

    def drive(self) -> None:
        self._client, self._compute = self.server.client, self.server.compute
        self._patience = STUCK_SECONDS if self.server.lab else CLOUD_STUCK_SECONDS
        self._known_errors = len(self._agent_errors())
        self._ports = TrunkPorts(self._client, self._made_ports)
        workflows = {
            "one-by-one": self._one_by_one,
            "at-boot": self._at_boot,
            "batches": self._batches,
        }
        steps = [self._warm_up, *(workflows[name] for name in self.plan.workflows)]
        if self.server.lab:
            for step in steps:
                step()
        else:  # A request that a signal cut short could make something after the clean-up.
            for_each(steps, lambda step: step(), 1, self.server.owner.stopping)

    def conclude(self, traces: Sequence[Trace]) -> Result:
        self.result.samples = [
            s for measured in self._requests for s in measured.samples(self.store)
        ]
        return conclude(self.result, traces)

    def _warm_up(self) -> None:
        """Runs each operation once, so that no sample pays for imports or compiling SQL."""
        self.progress.begin("warming up")
        first, second = TrunkPorts(self._client, lambda count: None).subports(
            range(1, WARM_UP_SUBPORTS + 1)
        )
        parent = self._ports.parent()
        trunk = self._create_trunk(parent, [first], trace=True).body["trunk"]["id"]
        booted, device = self._compute.boot(parent, trace=True)
        # A cold server may well miss a short RPC timeout, and is warm all the same.
        if self._outcome(trunk) == "ok":
            self._put_subports(trunk, "add", [second], trace=True)
            self._outcome(trunk)
        else:
            self._wait_for_handler(booted.trace_id or "")
        for query in ({"device_id": device}, {}):
            self._client.whole_list("ports", query=query, trace=True)
        if (lab := self.server.lab) and CopiedPorts.suit(lab, self.plan.sizes[-1]):
            self._ports = CopiedPorts(self._client, self._made_ports, lab)

    def _made_ports(self, count: int) -> None:
        self.progress.advance(count * PORT_WORK)

    def _one_by_one(self) -> None:
        self.progress.begin("one by one: booting")
        trunk, device = self._booted_trunk()
        unrelated = self._unrelated_device()
        lists = {
            op.LIST_PARENT: {"device_id": device},
            op.LIST_UNRELATED: {"device_id": unrelated},
            op.LIST_UNKNOWN: {"device_id": str(uuid.uuid4())},
            op.LIST_ALL: {},
        }
        reached = 0
        for size in self.plan.sizes:
            for subport in self._subports("one by one", range(reached + 1, size + 1)):
                if self._add_one(trunk, subport, keep=subport["segmentation_id"] == size) != "ok":
                    return
            for _ in range(self.plan.repeats - 1):
                self._put_subports(trunk, "remove", [subport])
                self._require_active(trunk)
                self._client.delete("ports", subport["port_id"])
                [subport] = self._subports("one by one", range(size, size + 1))
                if self._add_one(trunk, subport, keep=False) != "ok":
                    return
            self.progress.begin(f"listing ports at {size:,} subports")
            for repeat in range(self.plan.repeats):
                for operation, query in lists.items():
                    response = self._client.whole_list("ports", query=query, trace=True)
                    items = len(response.body["ports"])
                    last = repeat == self.plan.repeats - 1
                    self._record(response, operation, size, keep=last, items=items)
            self.progress.checkpoint()
            reached = size

    def _add_one(self, trunk: str, subport: Resource, *, keep: bool) -> Outcome:
        size = subport["segmentation_id"]
        self.progress.begin(f"one by one: adding subport {size:,}")
        response = self._put_subports(trunk, "add", [subport], trace=True)
        measured = self._record(response, op.ADD_ONE, size, keep=keep)
        return self._settle(measured, trunk, 1, op.ADD_ONE_SETTLED)

    def _at_boot(self) -> None:
        for size in self.plan.sizes:
            parent = self._ports.parent()
            subports = self._subports("at boot", range(1, size + 1))
            self.progress.begin(f"at boot: binding {size:,} subports")
            created = self._create_trunk(parent, subports, trace=True)
            self._record(created, op.CREATE, size, keep=True)
            self._wait_for_agent()
            booted, _ = self._compute.boot(parent, trace=True)
            measured = self._record(booted, op.BOOT, size, keep=True)
            self._settle(measured, created.body["trunk"]["id"], size, op.BOOT_SETTLED, op.BOOT_BIND)
            self.progress.checkpoint()

    def _batches(self) -> None:
        self.progress.begin("in batches: booting")
        trunk, _ = self._booted_trunk()
        batch, ends = self.plan.batch, self.plan.batch_ends
        for size in ends:
            subports = self._subports("in batches", range(size - batch + 1, size + 1))
            self.progress.begin(f"in batches: adding up to subport {size:,}")
            response = self._put_subports(trunk, "add", subports, trace=True)
            keep = size in (ends[0], ends[-1])
            measured = self._record(response, op.ADD_BATCH, size, keep=keep)
            outcome = self._settle(measured, trunk, batch, op.BATCH_SETTLED, op.BATCH_BIND)
            self.progress.checkpoint()
            if outcome != "ok":
                return  # Later batches would meet a trunk that is only partly wired.

    def _subports(self, workflow: str, vlans: range) -> list[Resource]:
        self.progress.begin(f"{workflow}: creating ports up to {vlans[-1]:,}")
        subports = self._ports.subports(vlans)
        self._wait_for_agent()
        return subports

    def _booted_trunk(self) -> tuple[str, str]:
        """The ids of a new, empty, ACTIVE trunk and of its server."""
        parent = self._ports.parent()
        trunk = self._create_trunk(parent, [], trace=False).body["trunk"]["id"]
        _, device = self._compute.boot(parent, trace=False)
        self._require_active(trunk)
        return trunk, device

    def _create_trunk(self, parent: str, subports: list[Resource], *, trace: bool) -> Response:
        body = {"trunk": {"port_id": parent, "sub_ports": subports}}
        return self._client.request("POST", "trunks", body, trace=trace)

    def _unrelated_device(self) -> str:
        _, device = self._compute.boot(self._ports.parent(), trace=False)
        deadline = time.monotonic() + self._patience
        while not self._client.list("ports", device_id=device, fields="id"):
            if time.monotonic() > deadline:
                raise UserError("a server of the set-up did not get its port")
            time.sleep(1)
        return device

    def _put_subports(
        self, trunk: str, verb: str, subports: list[Resource], *, trace: bool = False
    ) -> Response:
        path = f"trunks/{trunk}/{verb}_subports"
        return self._client.request("PUT", path, {"sub_ports": subports}, trace=trace)

    def _record(
        self, answer: Response, operation: str, size: int, keep: bool, **more: int
    ) -> MeasuredRequest:
        if keep and answer.trace_id:
            self.store.keep(answer.trace_id)
        sample = sample_of(answer, operation, size, memory_mb=self.server.memory_mb(), **more)
        self._requests.append(MeasuredRequest(sample))
        return self._requests[-1]

    def _settle(
        self, measured: MeasuredRequest, trunk: str, subports: int, whole: str, binding: str = ""
    ) -> Outcome:
        """Waits for all that a measured request set off, and records how it ended."""
        answered = time.perf_counter()
        outcome = measured.outcome = self._outcome(trunk)
        measured.waited = measured.request.seconds + time.perf_counter() - answered
        measured.request = replace(measured.request, memory_mb=self.server.memory_mb())
        measured.whole, measured.binding = whole, binding
        if outcome == "timeout":
            self._wait_for_handler(measured.request.trace_id or "")
        self.store.collect()
        self.progress.advance(subports * BIND_WORK + REQUEST_WORK)
        return outcome

    def _require_active(self, trunk: str) -> None:
        if (outcome := self._outcome(trunk)) != "ok":
            cause = "an RPC call timed out" if outcome == "timeout" else "the agent did not wire it"
            raise UserError(f"a trunk of the set-up did not become ACTIVE: {cause}")

    def _outcome(self, trunk: str) -> Outcome:
        """Waits until the trunk is ACTIVE, or until it is clear that it won't be."""
        deadline = None
        while True:
            self._wait_for_agent()
            errors = self._agent_errors()[self._known_errors :]
            self._known_errors += len(errors)
            if errors:
                return "timeout" if "MessagingTimeout" in errors else "error"
            shown = self._client.request("GET", f"trunks/{trunk}", query={"fields": "status"})
            status = shown.body["trunk"]["status"]
            if status == "ACTIVE":
                return "ok"
            deadline = deadline or time.monotonic() + self._patience
            if status in ("ERROR", "DEGRADED") or time.monotonic() > deadline:
                return "error"
            time.sleep(0.2)

    def _wait_for_handler(self, trace_id: str) -> None:
        """The server goes on binding after the agent gave up, which would slow the next step."""
        store, started = self.store, time.monotonic()
        while True:
            self._wait_for_agent()
            store.collect()
            handlers = [s for s in store.outline(trace_id).spans if s.name == op.BIND_HANDLER]
            # One that is still running shows itself by exporting a partial span.
            patience = AGENT_SECONDS if handlers else STUCK_SECONDS
            ended = handlers and not any(span.tags.get(tag.PARTIAL) for span in handlers)
            if ended or time.monotonic() - started > patience:
                return
            time.sleep(1)

    def _wait_for_agent(self) -> None:
        if lab := self.server.lab:
            lab.agent.wait_until_idle(AGENT_SECONDS)

    def _agent_errors(self) -> list[str]:
        """Of its failed RPC calls so far. A cloud's agents cannot be asked."""
        lab = self.server.lab
        return [failure["error"] for failure in lab.agent.failures()] if lab else []
