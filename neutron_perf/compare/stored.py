"""Finds and reads the runs that `compare`, `trend` and `elastic` are given."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.outputs import RESULT_FILE, TRACES
from neutron_perf.compare.comparison import Comparison, Run, compare
from neutron_perf.compare.folders import compare_folders
from neutron_perf.compare.traffic import Traffic
from neutron_perf.results.model import Result
from neutron_perf.results.result_file import read_result
from neutron_perf.traces.model import Trace
from neutron_perf.traces.trace_reader import read_parts, read_traces

MAX_RERUNS = 100
MAX_BUILDS = 500


def result_files(path: Path) -> list[Path]:
    """The file itself, a run folder's, or those of the run folders in a folder."""
    if not path.is_dir():
        return [path]
    try:  # Path.glob would pass over a run that may not be read.
        places = [] if (path / RESULT_FILE).exists() else sorted(path.iterdir())
        inner = [file for place in places if (file := place / RESULT_FILE).exists()]
    except OSError as error:
        folder = Path(error.filename.removesuffix(RESULT_FILE))
        raise UserError(f"{folder}: the folder cannot be read: {error.strerror}") from error
    return inner or [path / RESULT_FILE]


def is_traces(path: Path) -> bool:
    """A folder that holds no run, or a file of traces."""
    if path.is_dir():
        return not any(map(os.path.lexists, result_files(path)))
    is_other = path.name != RESULT_FILE and path.is_file()
    return is_other and any(read_parts([path], lambda problem: None))


def compare_paths(before: Path, after: Path, *, of_traces: bool) -> Comparison:
    problems: list[str] = []
    if of_traces:
        found = compare_folders(*(_read_traffic(path, problems.append) for path in (before, after)))
    else:
        found = compare(*(_read_run(path, problems.append) for path in (before, after)))
    found.warnings.extend(problems)
    return found


def _read_traffic(path: Path, on_problem: Callable[[str], None]) -> Traffic:
    problems: list[str] = []
    place = path.parent if path.name == RESULT_FILE else path
    if not (traces := read_traces([place], problems.append)):
        cause = f" ({problems[0]})" if problems else ""
        wanted = "traces" if place.joinpath(RESULT_FILE).exists() else f"{RESULT_FILE} or traces"
        raise UserError(f"{path} has no {wanted} to compare{cause}")
    for problem in problems:
        on_problem(problem)
    return Traffic(str(path), traces)


def builds(paths: Iterable[Path]) -> dict[Path, str]:
    """Each result once, named by its folder, and by those above where that tells them apart."""
    files = {file.resolve(): file for path in paths for file in result_files(path)}
    if len(files) > MAX_BUILDS:
        raise UserError(f"that is {len(files):,} runs, and the limit is {MAX_BUILDS}")
    places = [file.parent if file.name == RESULT_FILE else file for file in files]
    depth = 1
    while len({place.parts[-depth:] for place in places}) < len(places):
        depth += 1
    names = (str(Path(*place.parts[-depth:])) for place in places)
    return dict(zip(files.values(), names, strict=True))


def by_start(names: dict[Path, str]) -> Iterator[tuple[str, Result]]:
    """Each is read twice, as all of them together may not fit in memory."""
    for file in sorted(names, key=lambda file: read_result(file).started):
        yield names[file], read_result(file)


def _read_run(path: Path, on_problem: Callable[[str], None]) -> Run:
    """The results there, as reruns of one run. Traces are read when they are wanted."""
    name, files = str(path), result_files(path)
    if len(files) > MAX_RERUNS:
        raise UserError(f"{name} holds {len(files)} runs, and the limit is {MAX_RERUNS}")

    @functools.lru_cache(maxsize=2)
    def trace(trace_id: str) -> Trace | None:
        places = (file.with_name(TRACES) / f"{trace_id}.json" for file in files)
        return next(iter(read_traces(filter(Path.exists, places), on_problem)), None)

    if not any(file.with_name(TRACES).is_dir() for file in files):
        on_problem(f"{name} has no traces, so no statement or line can be named.")
    return Run(name, _as_reruns(name, [read_result(file) for file in files]), trace)


def _as_reruns(name: str, results: list[Result]) -> Result:
    first, *others = results
    samples = list(first.samples)
    for result in others:
        if (result.workload, result.settings) != (first.workload, first.settings):
            raise UserError(f"the runs in {name} are no reruns: their workloads or settings differ")
        offset = 1 + max((sample.rerun for sample in samples), default=0)
        samples += [dataclasses.replace(s, rerun=s.rerun + offset) for s in result.samples]
    stopped = next((result.stopped for result in results if result.stopped), None)
    return dataclasses.replace(first, samples=samples, stopped=stopped)
