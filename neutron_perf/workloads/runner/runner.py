"""Runs any workload: starts a lab or reaches a cloud, drives it, and writes the run's folder."""

import argparse
import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.files import FOLDER
from neutron_perf.basics.outputs import FLAMES, REPORT_FILE, TRACES
from neutron_perf.explaining.explanation import Explanation, explain
from neutron_perf.explaining.report.html import write_report
from neutron_perf.explaining.sizes import steps_of
from neutron_perf.lab import Jaeger, Lab, flags, identity
from neutron_perf.lab.client import Client
from neutron_perf.render.sections import Text
from neutron_perf.results.model import Result
from neutron_perf.results.report.tables import header_of, trace_labels
from neutron_perf.results.result_file import write_result
from neutron_perf.results.stopping import measure_then_publish
from neutron_perf.workloads.driver.compute import Binder
from neutron_perf.workloads.driver.ownership import Owner
from neutron_perf.workloads.driver.progress import RunProgress
from neutron_perf.workloads.driver.report import Report
from neutron_perf.workloads.driver.trace_store import TraceStore
from neutron_perf.workloads.driver.workload import BasePlan, BaseStudy, Server
from neutron_perf.workloads.runner import cloud, settings
from neutron_perf.workloads.runner.catalog import report_of
from neutron_perf.workloads.runner.flame_steps import StepFlames
from neutron_perf.workloads.runner.folder import claim


@dataclass(frozen=True)
class FinishedRun:
    result: Result
    explanation: Explanation
    report: Report
    notes: Sequence[str]
    page: Path
    jaeger: Jaeger | None


def add_arguments(parser: argparse.ArgumentParser, study: type[BaseStudy[Any]] | None) -> None:
    add = parser.add_argument
    add("--out", **FOLDER, help="where to write (default: a new folder under out/)")
    parser.set_defaults(study=study, cloud=None, jaeger=False, flame=False)
    if study is None:
        return
    own = parser.add_argument_group("what to measure")
    for field in dataclasses.fields(study.plan_type):
        if field.metadata:
            flag = field.metadata["name"] or f"--{field.name.replace('_', '-')}"
            own.add_argument(flag, dest=field.name, **field.metadata["keywords"])
    if study.target == "any":
        add(
            "--flame",
            action="store_true",
            help="record each step with py-spy, which slows the server",
        )
        cloud.add_arguments(parser)
    if study.target != "none":
        own_fill = any(field.name == "fills" for field in dataclasses.fields(study.plan_type))
        flags.add_arguments(parser, backends=study.target == "any", fill=not own_fill)


def plan_of(args: argparse.Namespace) -> BasePlan:
    plan: type[BasePlan] = args.study.plan_type
    return plan(**{f.name: getattr(args, f.name) for f in dataclasses.fields(plan) if f.init})


def run(
    args: argparse.Namespace,
    show: Callable[[FinishedRun], None],
    sift: Callable[[Explanation], None] = lambda explanation: None,
) -> int:
    """Gives the exit status. A run that is stopped still writes and shows what it measured.

    `sift` may take findings out before the page is written.
    """
    study, plan = args.study, plan_of(args)
    # Bad flags are refused before anything is made or started.
    if study.target == "any":
        cloud.check(args, boots="server" in plan.needs)
    private = study.target != "none" and identity.is_private(flags.settings(args))
    with (
        claim(args.out, plan.workload, private=private) as folder,
        flags.jaeger(args) as jaeger,
    ):
        runner = _Runner(plan, args, folder, jaeger)
        measure_then_publish(
            runner.study.result,
            folder,
            runner.measure,
            lambda: runner.publish(sift, show),
            runner.cloud.clean_up if runner.cloud else lambda: None,
        )
        if jaeger:
            jaeger.linger()
    return 0 if runner.passed else 1


class _Runner:
    def __init__(
        self, plan: BasePlan, args: argparse.Namespace, folder: Path, jaeger: Jaeger | None
    ) -> None:
        self._args, self._folder, self._jaeger = args, folder, jaeger
        progress = RunProgress(plan.work)
        self._flames = StepFlames(folder / FLAMES, progress.warn)
        self._processes: list[psutil.Process] = []
        progress.on_begin, progress.on_checkpoint = self._begin_step, self._save_so_far
        parameters = dataclasses.asdict(plan)
        result = settings.new_result(parameters.pop("workload"), parameters)
        store = TraceStore(folder / TRACES, progress.warn)
        self.study: BaseStudy[Any] = args.study(plan, result, progress, store)
        self.passed = True
        self.cloud = self._sign_in() if args.cloud else None

    def measure(self) -> None:
        with self.study.progress, contextlib.ExitStack() as stack:
            if self.study.target == "none":
                self.study.result.settings = settings.machine_settings()
            elif not self.cloud:
                self.study.server = stack.enter_context(self._in_lab())
            try:
                self.study.drive()
            except TimeoutError as error:
                raise UserError(str(error)) from error

    def publish(
        self, sift: Callable[[Explanation], None], show: Callable[[FinishedRun], None]
    ) -> None:
        """Writes the files, the cheapest to keep first."""
        traces = self.study.store.finish()
        result = self.study.conclude(traces)
        if not result.samples:
            return
        write_result(result, self._folder)
        explanation = explain(traces, steps_of(result))
        sift(explanation)
        report = report_of(result, traces, explanation.findings)
        self.passed = report.passed
        page = self._folder / REPORT_FILE
        write_report(
            page,
            title=report.title,
            explanation=explanation,
            traces=traces,
            header=[*header_of(result), *map(Text, self.study.notes), *report.verdict],
            warnings=self.study.progress.warnings,
            sections=report.sections,
            labels=trace_labels(result),
            flames=self._flames.publish(),
            jaeger_url=self._jaeger.url if self._jaeger else None,
        )
        show(FinishedRun(result, explanation, report, self.study.notes, page, self._jaeger))

    def _sign_in(self) -> cloud.CloudRun:
        args, study = self._args, self.study
        there = cloud.CloudRun(args.cloud, study.plan.request_timeout, servers=bool(args.image))
        owner = there.owner
        study.server = Server(owner.client, owner, there.compute(args))
        study.result.settings = settings.cloud_settings(args)
        if not args.ignore_quotas:
            there.require(study.plan.needs)
        there.announce()
        return there

    @contextlib.contextmanager
    def _in_lab(self) -> Iterator[Server]:
        study, args = self.study, self._args
        study.progress.begin("starting Neutron")
        # Most workloads measure time, to which following would add.
        defaults = {"follow_use": False} | study.plan.lab_defaults(args)
        given = flags.settings(args, self._jaeger, trace_folder=study.store.inbox, **defaults)
        plugins = (*given.service_plugins, *study.service_plugins)
        with Lab(dataclasses.replace(given, service_plugins=plugins)) as lab:
            lab.wait_for_background_workers()
            study.result.settings = settings.settings_of(lab, flame=args.flame)
            processes = self._processes = settings.server_processes(lab)
            client = Client(lab.url, lab.headers(), timeout=study.plan.request_timeout)
            owner = Owner(client)
            with (
                contextlib.closing(client),
                self._flames.watching(process.pid for process in processes if args.flame),
                lab.naming_deaths(),
            ):
                yield Server(client, owner, Binder(owner.client, lab.agent.host), lab, processes)
            study.progress.begin("stopping Neutron")

    def _begin_step(self, step: str) -> None:
        settings.require_same_workers(self._processes)
        self._flames.begin(step)

    def _save_so_far(self) -> None:
        """For a run that gets no chance to tidy up, as when the kernel runs out of memory."""
        result = self.study.result
        if not self.cloud:
            busy = result.settings.api_workers if result.is_load else 1
            settings.note_machine_load(result, own=busy or 1)
        so_far = dataclasses.replace(self.study.conclude(()), stopped="it was cut off")
        if not self.cloud:  # The traces' files are written at the end.
            so_far.samples = [dataclasses.replace(each, trace_id=None) for each in so_far.samples]
        write_result(so_far, self._folder)
