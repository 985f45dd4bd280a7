"""Boots a Neutron, runs the suite on it, and keeps what was measured as a run."""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path

from pytest import ExitCode

from neutron_perf.basics.files import write_whole
from neutron_perf.basics.outputs import TRACES
from neutron_perf.compare.known import cpu_by_code
from neutron_perf.results.fitting import fit_curves
from neutron_perf.results.model import Result, Sample
from neutron_perf.results.result_file import write_result
from neutron_perf.testing.suite.runner import SuiteRun, Taken
from neutron_perf.traces.formats import jaeger_writer
from neutron_perf.workloads.runner.folder import claim
from neutron_perf.workloads.runner.settings import new_result, settings_of

WORKLOAD = "check"


def check(suite: SuiteRun, options: Sequence[str], repeats: int, out: Path | None) -> int:
    """Gives pytest's exit status. It stops at the first repeat that does not pass."""
    for file in suite.baseline_files():
        file.read()  # Refuses a damaged one before Neutron boots.
    is_private = bool(suite.running_lab.settings.from_dump)
    claimed = claim(out, WORKLOAD, private=is_private) if out else contextlib.nullcontext()
    with claimed as folder, suite.running_lab as lab:
        result = new_result(WORKLOAD, {"counts": "exact"})
        result.settings = settings_of(lab)
        for rerun in range(repeats):
            suite.taken.clear()
            status = suite.run(options)
            if folder and suite.taken:
                _add_to_folder(folder, result, suite.taken, rerun)
            if status != ExitCode.OK:
                break
            suite.update = False  # The repeats then show that the new baselines hold.
        lab.check()
    if status == ExitCode.INTERRUPTED:
        raise KeyboardInterrupt
    return status


def _add_to_folder(folder: Path, result: Result, taken: list[Taken], rerun: int) -> None:
    for operation, size, measurement in taken:
        trace = measurement.trace
        sample = Sample(
            operation=operation,
            size=size,
            seconds=round(measurement.seconds, 6),
            rerun=rerun,
            cpu_by_code=cpu_by_code(trace.spans),
            **measurement.counts.named,
        )
        if not rerun:
            file = folder / TRACES / f"{trace.trace_id}.json"
            write_whole(file, jaeger_writer.dumps(trace))
            sample = dataclasses.replace(sample, trace_id=trace.trace_id)
        result.samples.append(sample)
    result.curves = fit_curves(result.samples)
    write_result(result, folder)
