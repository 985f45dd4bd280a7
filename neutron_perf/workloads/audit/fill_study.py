"""The audit's second axis: the caller's resources stay as they are, and everyone else's grow."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from sqlglot import exp

from neutron_perf.lab.config import ALIAS, IN_FULL, merge
from neutron_perf.lab.inside import MAINTENANCE
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Trace
from neutron_perf.traces.statement_text import MAX_LENGTH
from neutron_perf.traces.statement_tree import parse_statement
from neutron_perf.traces.tags import Layer
from neutron_perf.traces.trace_reader import read_traces
from neutron_perf.workloads.audit import declared, fill_operations, indexes
from neutron_perf.workloads.audit.conclusions import (
    WITH_INDEX,
    GrowingOperation,
    growing_operations,
)
from neutron_perf.workloads.audit.operations import RESOURCES, Call, agent_calls
from neutron_perf.workloads.audit.study import FILL_WORK, Study

TRACE_WAIT_SECONDS = 30
TRIALS_PER_INDEX = 2
TRACE_TASKS = merge(IN_FULL, {ALIAS: {"sample_rate": 1.0, "include": ["task *", "start-up *"]}})


class FillStudy(Study):
    _only: tuple[str, str] | None = None  # during a trial: the operation, and its name there

    def drive(self) -> None:
        lab = self.server.lab
        assert lab
        cloud = self._cloud = self._empty_cloud()
        self._repeats: dict[str, Callable[[], object]] = {}  # by operation
        self.progress.begin("making the caller's own resources")
        cloud.grow_to(1)
        # Neutron's first network delete adds callbacks, which would look like growth.
        cloud.admin.delete("networks", cloud.admin.create("networks")["id"])
        fill_operations.name_what_is_sought(cloud)
        # Made once, so that every size is asked the same.
        self._lists: dict[tuple[str, str], list[Call]] = {}
        for resource in self.plan.resources if "list" in self.plan.verbs else ():
            own = cloud.admin.show(RESOURCES[resource], cloud.hubs[RESOURCES[resource]])
            for role in self.plan.roles:
                self._lists[resource, role] = list(fill_operations.lists(resource, own, role))
        self.progress.advance(FILL_WORK)
        for ports in self.plan.fills:
            self.progress.begin(f"filling to {ports:,} ports")
            lab.fill(ports)
            self.progress.advance(FILL_WORK)
            self._size = ports
            self._measure_all()
            self.store.collect()
        if self.plan.declared is None:
            names = ", ".join(kind.name for kind in declared.read_kinds(lab.folder))
            self._unfilled.append(f"Only an audit with --sizes covers {names}.")
        self._try_indexes(lab.database_url)
        self.progress.advance(FILL_WORK)

    def _measure_all(self) -> None:
        plan, cloud, doing = self.plan, self._cloud, f"{self._size:,} ports"
        send = {role: partial(self._send, role, True) for role in ("admin", "member")}
        for (resource, role), calls in self._lists.items():
            self.progress.begin(f"{doing}: lists of {resource} as {role}")
            for call in calls:
                self._measure(partial(send[role], call))
        self._exercise_resources(doing, set(plan.verbs) - {"list"}, measured=True)
        if "update" in plan.verbs:  # which changed what the filters look for
            fill_operations.name_what_is_sought(cloud)
        if "boot" in plan.verbs:
            self.progress.begin(f"{doing}: a boot")
            self._measure(
                partial(fill_operations.boot_server, cloud, send["member"], send["admin"])
            )
        if "rpc" in plan.verbs:
            # Unfiltered, bulk_pull answers with the whole cloud.
            self._call_as_agent(doing, (c for c in agent_calls(cloud) if c.method != "bulk_pull"))
            self._call_as_agent(doing, fill_operations.agent_calls(cloud))
        if "maintenance" in plan.verbs:
            self.progress.begin(f"{doing}: the maintenance worker")
            self._run_maintenance()
        self.progress.advance(FILL_WORK)

    def _run_maintenance(self) -> None:
        """Its start, and the first run of each task."""
        lab = self.server.lab
        assert lab
        lab.agent.wait_until_idle()
        self.store.collect()
        seen: set[str] = set()
        api = {process.pid for process in self.server.processes}
        lab.configure(TRACE_TASKS)
        with lab.running_background(MAINTENANCE):
            pass
        lab.configure({})
        traces = read_traces(self.store.inbox.glob("[!.]*.json"))
        for trace in sorted(traces, key=lambda trace: trace.roots[0].start_us):
            root = trace.roots[0]
            is_its_own = root.process.tags.get(tag.PID) not in api
            if root.layer == Layer.TASK and is_its_own and root.name not in seen:
                seen.add(root.name)
                self._record(root.name, root.duration_us / 1e6, trace.trace_id)

    def _measure(self, work: Callable[[], object]) -> None:
        """Remembers how to repeat each operation, for the trials."""
        known = len(self.result.samples)
        work()
        self._repeats |= {sample.operation: work for sample in self.result.samples[known:]}

    def _try_indexes(self, database_url: str) -> None:
        """Each alone, on the operations for which it is most likely the cure."""
        missing = indexes.missing(database_url)
        dialect = "sqlite" if database_url.startswith("sqlite") else "mysql"
        hopes = defaultdict(list)
        for growing in growing_operations(self.result, self._traces_so_far()):
            if growing.operation not in self._repeats:  # a task
                continue
            trees = self._read_scans(growing, dialect)
            filtered = {index for tree in trees for index in indexes.filtered_in(tree)}
            sorted_by = {index for tree in trees for index in indexes.sorted_in(tree)}
            candidates = (filtered | sorted_by) & missing
            for index in candidates:
                doubt = index not in filtered, len(candidates)
                hopes[index].append((doubt, growing.operation))
        for index, operations in sorted(hopes.items()):
            self.progress.begin(f"trying an index on {index}")
            operations.sort(key=lambda pair: pair[0])
            with indexes.trial(database_url, index):
                for _, operation in operations[:TRIALS_PER_INDEX]:
                    self._only = operation, f"{operation}{WITH_INDEX}{index}"
                    self._repeats[operation]()

    def _read_scans(self, growing: GrowingOperation, dialect: str) -> list[exp.Expr]:
        """The statements whose rows examined grew."""
        scans = (f for f in growing.findings if f.growth and f.growth.measure == "examined")
        trees = [parse_statement(scan.statement or "", dialect) for scan in scans]
        if None in trees:
            self.notes.append(
                f"No index was tried for a statement of {growing.operation}: its text could not "
                f"be read, as when it is cut at {MAX_LENGTH:,} characters."
            )
        return list(filter(None, trees))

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
