"""neutron-perf run: measures a workload in the lab, and writes the result, traces and report."""

import argparse
import contextlib
import dataclasses
import os
import signal
from collections.abc import Callable, Iterator
from datetime import datetime, timezone
from pathlib import Path

from rich.console import Console

from neutron_perf.analysis.explain import explain
from neutron_perf.analysis.sizes import steps_of
from neutron_perf.analysis.trunk_study import conclude
from neutron_perf.cli import lab_options, run_folder, run_trunk
from neutron_perf.cli.flame_steps import StepFlames
from neutron_perf.cli.run_progress import RunProgress
from neutron_perf.cli.run_settings import server_memory_mb, server_processes, settings_of
from neutron_perf.lab import Jaeger, Lab, LabSettings
from neutron_perf.model import trunk_study
from neutron_perf.model.errors import UserError
from neutron_perf.model.result import Result, write_result
from neutron_perf.reports.html import write_report
from neutron_perf.reports.results import (
    print_effects,
    print_result,
    print_trace_links,
    print_warnings,
)
from neutron_perf.reports.trunk_effects import trunk_effects
from neutron_perf.workloads.client import Client
from neutron_perf.workloads.measuring import Journal
from neutron_perf.workloads.trace_store import TraceStore
from neutron_perf.workloads.trunk import Plan, TrunkStudy

WORKLOADS = (trunk_study.WORKLOAD,)
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__(f"interrupted by {signal.Signals(number).name}")
        self.exit_status = 128 + number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("workload", choices=WORKLOADS, help="what to run")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="where to write (default: a new folder under out/)"
    )
    parser.add_argument(
        "--flame", action="store_true", help="record each step with py-spy, which slows the server"
    )
    run_trunk.add_arguments(parser)
    lab_options.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    plan = run_trunk.plan(args)
    lab_options.settings(args)  # Refuses bad flags before anything is made or started.
    with run_folder.claim(args.out, args.workload) as folder, lab_options.jaeger(args) as jaeger:
        measurement = Measurement(args.workload, plan, folder, flame=args.flame)
        # A partial trace is how the workload sees a handler that outlives its caller's timeout.
        config = {"neutron_perf": {"partial_after_seconds": args.rpc_timeout}}
        inbox = measurement.store.inbox
        settings = lab_options.settings(args, jaeger, trace_folder=inbox, config=config)
        # Saving is never interrupted.
        with _on_stop_signal(lambda number, frame: None):
            stopped_by = measurement.take(settings)
            measurement.publish(jaeger)
        if stopped_by:
            kept = f"; {folder} has what was measured" if measurement.result.samples else ""
            error = UserError(f"{stopped_by}{kept}")
            error.exit_status = stopped_by.exit_status
            raise error
        if jaeger:
            jaeger.linger()
    return 0


class Measurement:
    """One run, from starting the lab to the files in its folder."""

    def __init__(self, workload: str, plan: Plan, folder: Path, *, flame: bool = False) -> None:
        self._plan = plan
        self._folder = folder
        self._progress = RunProgress(plan.work)
        self._flame = flame
        self._flames = StepFlames(folder / run_folder.FLAMES, self._progress.warn)
        self._progress.on_begin = self._flames.begin
        self.store = TraceStore(folder / run_folder.TRACES, self._progress.warn)
        self._journal = Journal(self.store, lambda: None)
        self.result = Result(
            workload=workload,
            started=datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ"),
            parameters=dataclasses.asdict(plan),
            samples=[],
        )

    def take(self, settings: LabSettings) -> UserError | Interrupted | None:
        """Runs the workload, and returns what stopped it early."""
        try:
            with _on_stop_signal(_interrupt), self._progress:
                self._progress.begin("starting Neutron")
                with Lab(settings) as lab:
                    self._drive(lab)
                    self._progress.begin("stopping Neutron")
        except Interrupted as interruption:
            self.result.stopped = str(interruption)
            return interruption
        except UserError as error:
            # Its own words may hold paths and addresses, which a result must not.
            self.result.stopped = "the server stopped or failed a request"
            return error
        return None

    def publish(self, jaeger: Jaeger | None) -> None:
        """Writes the files, the cheapest to keep first, and prints the tables."""
        self.store.collect()
        self.result.samples = self._journal.samples()
        traces = self.store.finish()
        if not self.result.samples:
            return
        result = conclude(self.result, traces)
        write_result(result, self._folder)
        explanation = explain(traces, steps_of(result))
        report = self._folder / run_folder.REPORT_FILE
        write_report(
            report,
            title="The cost of trunks in Neutron",
            explanation=explanation,
            traces=traces,
            result=result,
            flames=self._flames.publish(),
            jaeger_url=jaeger.url if jaeger else None,
        )

        console = Console(markup=False, highlight=False, emoji=False)
        print_result(console, result)
        if jaeger:
            print_trace_links(console, result, jaeger.link)
        print_effects(console, trunk_effects(result, traces, explanation.findings))
        print_warnings(console, result)
        console.print(f"\nCurves, findings and waterfalls: {report}", soft_wrap=True)

    def _drive(self, lab: Lab) -> None:
        self.result.settings = settings_of(lab, flame=self._flame)
        processes = server_processes(lab)
        self._journal = Journal(self.store, lambda: server_memory_mb(processes))
        self._progress.on_checkpoint = self._save_so_far
        with (
            contextlib.closing(Client(lab.url, lab.headers())) as client,
            self._flames.watching(process.pid for process in processes if self._flame),
        ):
            try:
                TrunkStudy(self._plan, client, lab.agent, self._journal, self._progress).run()
            except UserError:
                lab.check()  # A dead server's last words say more than a refused connection.
                raise

    def _save_so_far(self) -> None:
        """For a run that gets no chance to tidy up, as when the kernel runs out of memory."""
        load = os.getloadavg()[0] / (os.cpu_count() or 1)
        self.result.load = round(max(load, self.result.load or 0), 2)
        samples = [dataclasses.replace(s, trace_id=None) for s in self._journal.samples()]
        so_far = dataclasses.replace(self.result, samples=samples, stopped="it was cut off")
        write_result(conclude(so_far), self._folder)


def _interrupt(number: int, frame: object) -> None:
    """Only the first signal counts: another must not cut short the stopping of the lab."""
    for each in STOP_SIGNALS:
        signal.signal(each, signal.SIG_IGN)
    raise Interrupted(number)


@contextlib.contextmanager
def _on_stop_signal(handler: Callable[[int, object], None]) -> Iterator[None]:
    previous = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    for number, action in previous.items():
        if (number, action) != (signal.SIGHUP, signal.SIG_IGN):  # as under nohup
            signal.signal(number, handler)
    try:
        yield
    finally:
        for number, action in previous.items():
            signal.signal(number, action)
