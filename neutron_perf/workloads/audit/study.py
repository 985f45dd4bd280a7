"""Runs the audit: fill, measure, fill further."""

import argparse
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from neutron_perf.basics import flags
from neutron_perf.basics.errors import UserError
from neutron_perf.basics.groups import group_by
from neutron_perf.compare.known import cpu_by_code, figures_of
from neutron_perf.lab.client import ApiError, Resource
from neutron_perf.lab.settings import MAX_FILL, OVN, SIMULATED
from neutron_perf.results.model import Result, Sample
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Trace
from neutron_perf.traces.tags import Layer
from neutron_perf.workloads.audit import declared
from neutron_perf.workloads.audit.cloud import MAX_SIZE, Cloud
from neutron_perf.workloads.audit.conclusions import WITH_INDEX
from neutron_perf.workloads.audit.operations import (
    RESOURCES,
    ROLES,
    VERBS,
    Call,
    RpcCall,
    agent_calls,
    exercise,
)
from neutron_perf.workloads.driver.workload import BasePlan, BaseStudy

DEFAULT_SIZES = "2,4,8"
# Neutron answers 404 where a 403 would tell that the resource exists.
_REFUSALS = (403, 404)
# These belong to no one resource or role.
_WHOLE = {"boot", "rpc", "maintenance"}
_NEED_FILLS = ("boot", "maintenance")
# Shares of the progress bar.
_UNIT_WORK, _READ_WORK, _WRITE_WORK, _RPC_WORK = 30, 1, 3, 100
FILL_WORK = 10
_FILL_RPC_TIMEOUT = 3600  # a call that loops over the whole cloud is a finding, not a failure


def chosen_verbs(given: "Plan | argparse.Namespace", backend: str) -> Sequence[str]:
    """Those of --only, or else all that suit the backend and the other flags."""
    unsuited = "rpc" if backend == OVN else "maintenance"
    if unsuited in (given.verbs or ()):
        why = "does not go with" if backend == OVN else "needs"
        raise UserError(f"--only {unsuited} {why} --backend ovn")
    left_out = {unsuited, *(_NEED_FILLS if len(given.fills or ()) < 2 else ())}
    if given.resources or given.roles:
        left_out |= _WHOLE
    return given.verbs or [verb for verb in VERBS if verb not in left_out]


@dataclass
class Plan(BasePlan):
    sizes: Sequence[int] = flags.numbers(
        MAX_SIZE, f"how many of each resource (default: {DEFAULT_SIZES})"
    )
    fills: Sequence[int] = flags.numbers(
        MAX_FILL,
        "ports of other projects; with two sizes or more, these grow in the place of --sizes",
        name="--fill",
    )
    verbs: Sequence[str] = flags.some_of(VERBS, name="--only")
    resources: Sequence[str] = flags.names(
        f"some of {', '.join(RESOURCES)}, or of the others that the loaded extensions declare "
        "(default: all)"
    )
    roles: Sequence[str] = flags.some_of(ROLES)

    def __post_init__(self) -> None:
        self.fills = self.fills or []
        if self.grows_the_cloud:
            if self.sizes:
                raise UserError("give several sizes to --sizes or to --fill, not to both")
            self.sizes = []
        else:
            self.sizes = self.sizes or list(map(int, DEFAULT_SIZES.split(",")))
            if len(self.sizes) < 2:
                raise UserError(f"--sizes: growth needs two sizes or more, such as {DEFAULT_SIZES}")
            for verb in (verb for verb in _NEED_FILLS if verb in (self.verbs or ())):
                raise UserError(f"--only {verb} needs two sizes of --fill, such as 2000,20000")
        self.verbs = self.verbs or chosen_verbs(self, SIMULATED)
        given = [] if set(self.verbs) <= _WHOLE else self.resources
        self.resources = [name for name in RESOURCES if given is None or name in given]
        # None stands for all.
        self.declared = given and [name for name in given if name not in RESOURCES]
        if self.declared and self.grows_the_cloud:
            raise UserError(
                f"--resources: with several sizes of --fill, {self.declared[0]!r} is not one of "
                f"{', '.join(RESOURCES)}"
            )
        self.roles = self.roles or list(ROLES)

    @property
    def grows_the_cloud(self) -> bool:
        return len(self.fills) > 1

    def lab_defaults(self, args: argparse.Namespace) -> dict[str, Any]:
        # One call is made at a time. Hundreds of idle RPC threads would only contend for the GIL.
        config = {"DEFAULT": {"executor_thread_pool_size": 2}}
        if self.grows_the_cloud:
            config["DEFAULT"]["rpc_response_timeout"] = _FILL_RPC_TIMEOUT
        fill = min(self.fills, default=0)
        return {"config": config, "fill": fill, "fixed_order": True, "follow_use": True}

    @property
    def resource_work(self) -> int:
        rest = (verb for verb in self.verbs if verb not in _WHOLE)
        return sum(_READ_WORK if verb in ("list", "show") else _WRITE_WORK for verb in rest)

    @property
    def work(self) -> int:
        rest = len(self.resources) * len(self.roles) * self.resource_work
        if self.grows_the_cloud:
            return len(self.fills) * (rest + 2 * FILL_WORK) + 2 * FILL_WORK
        rounds = len(self.sizes) + 1
        return self.sizes[-1] * _UNIT_WORK + rounds * (rest + _RPC_WORK * ("rpc" in self.verbs))


class Study(BaseStudy[Plan]):
    plan_type = Plan
    target = "lab"
    # By name, because importing it imports Neutron's server side.
    service_plugins = ("neutron_perf.server.cold_policy.ColdPolicyPlugin",)

    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self._refused: dict[str, None] = {}  # what policy denies, in the order tried
        self._failed: dict[str, str] = {}  # filters and sort keys that this Neutron cannot serve
        self._unfilled: list[str] = []
        self._size = 0

    def drive(self) -> None:
        assert self.server.lab
        kinds = declared.read_kinds(self.server.lab.folder)
        chosen = declared.choose(kinds, self.plan.declared)
        cloud = self._cloud = self._empty_cloud()
        for size in self.plan.sizes if self.plan.resources or "rpc" in self.plan.verbs else ():
            while cloud.size < size:
                self.progress.begin(f"filling to size {size}")
                cloud.grow_to(cloud.size + 1)
                self.progress.advance(_UNIT_WORK)
            self._size = size
            if size == self.plan.sizes[0]:
                self._round(measured=False)  # fills the server's caches
            self._round(measured=True)
        if chosen:  # last, because some change what the others cost
            cloud.grow_to(1)
            self._audit_declared(declared.DeclaredCloud(cloud, kinds), chosen)

    def _audit_declared(
        self, cloud: declared.DeclaredCloud, kinds: Sequence[declared.Kind]
    ) -> None:
        sizes, verbs = self.plan.sizes, set(self.plan.verbs)
        for self._size, measured in [(sizes[0], False), *((size, True) for size in sizes)]:
            self.progress.begin(f"filling the other resources to size {self._size}")
            filled = [kind for kind in kinds if cloud.grow(kind, self._size)]
            for kind, role in itertools.product(filled, self.plan.roles):
                self.progress.begin(f"size {self._size}: {kind.name} as {role}")
                cloud.exercise(kind, verbs, partial(self._send_or_note, role, measured))
        wanted = {kind.name for kind in kinds}
        unfilled = sorted(wanted & cloud.unfilled.keys())
        for why, names in group_by(unfilled, cloud.unfilled.__getitem__).items():
            self._unfilled.append(f"Could not fill {', '.join(names)}. {why}")

    def _send_or_note(self, role: str, measured: bool, call: Call) -> Resource | None:
        """The call was made up from an API definition, so Neutron may rightly refuse it."""
        try:
            return self._send(role, measured, call)
        except ApiError as error:
            self._failed[f"{call.label} as {role}"] = declared.briefly(error)
            return None

    def _empty_cloud(self) -> Cloud:
        lab = self.server.lab
        assert lab
        lab.agent.pause()  # only the server's work is measured
        if simulated := lab.settings.backend == SIMULATED:
            lab.agent.register("L3 agent")
        # Learning what to copy reads every row, which is quick only in an empty lab.
        return Cloud(lab, self.server.client, copy_rows=simulated and not self.plan.fills)

    def conclude(self, traces: Sequence[Trace]) -> Result:
        """The server's figures come from the traces."""
        measured = {sample.trace_id: sample for sample in self.result.samples}
        whole = {t.trace_id: _with_figures(measured[t.trace_id], t) for t in traces}
        self.result.samples = [
            whole.get(sample.trace_id or "") or replace(sample, trace_id=None)
            for sample in self.result.samples
        ]
        samples = self.result.samples
        operations = {sample.operation for sample in samples if WITH_INDEX not in sample.operation}
        sizes = ", ".join(map(str, sorted({sample.size for sample in samples})))
        self.notes.append(
            f"Measured {len(operations)} operations of "
            f"Neutron {self.result.settings.neutron_label} at sizes {sizes}."
        )
        if self._refused:
            self.notes.append(f"Refused by policy: {', '.join(self._refused)}.")
        for why, labels in group_by(self._failed, self._failed.__getitem__).items():
            self.notes.append(f"Not measured: {', '.join(labels)}. {why}")
        self.notes += self._unfilled
        if untraced := sum(sample.trace_id is None for sample in samples):
            self.notes.append(f"{untraced} measurements left no trace, and were not examined.")
        return super().conclude(traces)

    def _round(self, *, measured: bool) -> None:
        doing = f"size {self._size}" if measured else "warming up"
        self._exercise_resources(doing, set(self.plan.verbs), measured=measured)
        if "rpc" in self.plan.verbs:
            self._call_as_agent(doing, agent_calls(self._cloud) if measured else ())
            self.progress.advance(_RPC_WORK)

    def _exercise_resources(self, doing: str, verbs: set[str], *, measured: bool) -> None:
        for resource, role in itertools.product(self.plan.resources, self.plan.roles):
            self.progress.begin(f"{doing}: {resource} as {role}")
            send = partial(self._send, role, measured)
            self._measure(partial(exercise, self._cloud, resource, verbs, send))
            self.progress.advance(self.plan.resource_work)

    def _call_as_agent(self, doing: str, calls: Iterable[RpcCall]) -> None:
        for call in calls:
            self.progress.begin(f"{doing}: {call.label}")
            # The first call also schedules, binds, or changes a status.
            self._cloud.agent.tell(call.method, **call.arguments)
            self._measure(partial(self._call, call))

    def _measure(self, work: Callable[[], object]) -> None:
        work()

    def _call(self, call: RpcCall) -> None:
        self._cloud.agent.wait_until_idle()
        trace_id, seconds, _ = self._cloud.agent.call(call.method, **call.arguments)
        self._record(call.label, seconds, trace_id)

    def _send(self, role: str, measured: bool, call: Call) -> Resource | None:
        client = self._cloud.admin if role == "admin" else self._cloud.member
        measured = measured and call.verb in self.plan.verbs
        label = f"{call.label} as {role}"
        if measured:
            self._cloud.agent.wait_until_idle()
        try:
            response = client.request(
                call.method, call.path, call.body, query=call.query, trace=measured
            )
        except ApiError as error:
            if self.plan.grows_the_cloud and call.query and error.status not in _REFUSALS:
                self._failed[label] = str(error)
                return None
            if role == "admin" or error.status not in _REFUSALS:
                raise
            self._refused[label] = None
            return None
        if measured:
            self._record(label, response.seconds, response.trace_id)
        return response.body or {}

    def _record(self, label: str, seconds: float, trace_id: str | None) -> None:
        if trace_id:
            self.store.keep(trace_id)
        self.result.samples.append(
            Sample(operation=label, size=self._size, seconds=round(seconds, 6), trace_id=trace_id)
        )


def _with_figures(sample: Sample, trace: Trace) -> Sample:
    served = (Layer.API, Layer.RPC_HANDLER, Layer.TASK)
    roots = [span for span in trace.spans if span.layer in served]
    if not roots:
        return replace(sample, trace_id=None)
    root = min(roots, key=lambda span: span.start_us)
    return replace(
        sample,
        request=root.name,
        items=root.count(tag.ITEMS),
        gc_seconds=root.count(tag.GC_US) / 1e6,
        cpu_by_code=cpu_by_code(trace.spans),
        **figures_of(trace),
    )
