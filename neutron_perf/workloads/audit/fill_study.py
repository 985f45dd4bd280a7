"""The audit's second axis: the caller's resources stay as they are, and everyone else's grow."""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from neutron_perf.lab.backends.agent import Agent
from neutron_perf.traces.model import Trace
from neutron_perf.workloads.audit import indexes, requests
from neutron_perf.workloads.audit.cloud import Cloud
from neutron_perf.workloads.audit.followers import WITH_INDEX, followers
from neutron_perf.workloads.audit.operations import RESOURCES, agent_calls, exercise
from neutron_perf.workloads.audit.study import Plan, Study

RPC_TIMEOUT = 3600  # a call that loops over the whole cloud is a finding, not a failure
TRACE_WAIT_SECONDS = 30
TRIALS_PER_INDEX = 2
_FILL_WORK = 10  # its share of the progress bar


@dataclass
class FillPlan(Plan):
    def lab_defaults(self, args: argparse.Namespace) -> dict[str, Any]:
        defaults = super().lab_defaults(args)
        defaults["config"]["DEFAULT"]["rpc_response_timeout"] = RPC_TIMEOUT
        return defaults

    @property
    def work(self) -> int:
        one_round = len(self.resources) * len(self.roles) * self.resource_work + 2 * _FILL_WORK
        return len(self.fills) * one_round + 2 * _FILL_WORK


class FillStudy(Study):
    plan_type = FillPlan
    _only: tuple[str, str] | None = None  # during a trial: the operation, and its name there

    def drive(self) -> None:
        lab = self.server.lab
        assert lab
        cloud = self._empty_cloud()
        self._repeats: dict[str, Callable[[], object]] = {}  # by operation
        self.progress.begin("making the caller's own resources")
        cloud.grow_to(1)
        # Neutron's first network delete adds callbacks, which would look like growth.
        cloud.actors.admin.delete("networks", cloud.actors.admin.create("networks")["id"])
        requests.name_what_is_sought(cloud)
        # Made once, so that every size is asked the same.
        self._lists = {
            (resource, role): list(requests.lists(resource, own, role))
            for resource in self.plan.resources
            for own in [
                cloud.actors.admin.show(RESOURCES[resource], cloud.hubs[RESOURCES[resource]])
            ]
            for role in self.plan.roles
            if "list" in self.plan.verbs
        }
        self.progress.advance(_FILL_WORK)
        for ports in self.plan.fills:
            self.progress.begin(f"filling to {ports:,} ports")
            lab.fill(ports)
            self.progress.advance(_FILL_WORK)
            self._size = ports
            self._measure_all(cloud, lab.agent)
            self.store.collect()
        self._try_indexes(lab.database_url)
        self.progress.advance(_FILL_WORK)

    def _measure_all(self, cloud: Cloud, agent: Agent) -> None:
        plan = self.plan
        send = {role: partial(self._send, cloud, agent, role, True) for role in ("admin", "member")}
        for (resource, role), calls in self._lists.items():
            self.progress.begin(f"{self._size:,} ports: lists of {resource} as {role}")
            for call in calls:
                self._measure(partial(send[role], call))
        verbs = set(plan.verbs) - {"list"}
        for resource in plan.resources:
            for role in plan.roles:
                self.progress.begin(f"{self._size:,} ports: {resource} as {role}")
                self._measure(partial(exercise, cloud, resource, verbs, send[role]))
                self.progress.advance(plan.resource_work)
        if "update" in plan.verbs:  # which changed what the filters look for
            requests.name_what_is_sought(cloud)
        if "boot" in plan.verbs:
            self.progress.begin(f"{self._size:,} ports: a boot")
            self._measure(
                partial(requests.boot_server, cloud, agent, send["member"], send["admin"])
            )
        for label, method, arguments in self._agent_calls(cloud, agent):
            self.progress.begin(f"{self._size:,} ports: {label}")
            agent.tell(method, **arguments)  # also schedules, binds, or changes a status
            self._measure(partial(self._call, agent, label, method, arguments))
        self.progress.advance(_FILL_WORK)

    def _agent_calls(self, cloud: Cloud, agent: Agent) -> Iterator[tuple[str, str, dict[str, Any]]]:
        if "rpc" in self.plan.verbs:
            # Unfiltered, bulk_pull answers with the whole cloud.
            yield from (call for call in agent_calls(cloud) if call[1] != "bulk_pull")
            yield from requests.agent_calls(cloud, agent)

    def _measure(self, work: Callable[[], object]) -> None:
        known = len(self.result.samples)
        work()
        self._repeats |= {sample.operation: work for sample in self.result.samples[known:]}

    def _try_indexes(self, database_url: str) -> None:
        """Each alone, on the operations for which it is most likely the cure."""
        existing, possible = indexes.existing_and_possible(database_url)
        hopes = defaultdict(list)
        for follower in followers(self.result, self._traces_so_far()):
            scans = [f for f in follower.findings if f.growth and f.growth.measure == "examined"]
            statements = "\n".join(finding.statement or "" for finding in scans)
            filtered = indexes.filtered_in(statements)
            candidates = (filtered | indexes.sorted_in(statements)) & possible - existing
            for index in candidates:
                doubt = index not in filtered, len(candidates)
                hopes[index].append((doubt, follower.operation))
        for index, operations in sorted(hopes.items()):
            self.progress.begin(f"trying an index on {index}")
            operations.sort(key=lambda pair: pair[0])
            with indexes.trial(database_url, index):
                for _, operation in operations[:TRIALS_PER_INDEX]:
                    self._only = operation, f"{operation}{WITH_INDEX}{index}"
                    self._repeats[operation]()

    def _record(self, label: str, seconds: float, trace_id: str | None) -> None:
        if not self._only:
            super()._record(label, seconds, trace_id)
        elif label == self._only[0]:
            super()._record(self._only[1], seconds, trace_id)

    def _traces_so_far(self) -> Sequence[Trace]:
        """A trace reaches its file a moment after its answer."""
        last = self.result.samples[-1]
        deadline = time.monotonic() + TRACE_WAIT_SECONDS
        while not self.store.describe(last).trace_id and time.monotonic() < deadline:
            time.sleep(0.1)
            self.store.collect()
        return self.store.so_far()
