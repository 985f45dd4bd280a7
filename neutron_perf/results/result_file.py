"""A run's result.json."""

import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Final

import msgspec

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.files import read_at_most, write_whole
from neutron_perf.basics.outputs import RESULT_FILE, TRACES
from neutron_perf.results.model import FORMAT_VERSION, Result

MAX_MEGABYTES: Final = 256  # about 800,000 samples


def read_result(path: Path) -> Result:
    """Reads a result.json, or the one in a run's folder."""
    file = path / RESULT_FILE if path.is_dir() else path
    try:
        data = read_at_most(file, MAX_MEGABYTES)
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}; `neutron-perf run` writes one") from error
    try:
        document = json.loads(data, parse_float=_finite, parse_constant=_finite)
    except RecursionError as error:
        raise UserError(f"{file}: too deeply nested to be a result") from error
    except ValueError as error:
        raise UserError(f"{file}: not valid JSON, or cut short: {error}") from error

    version = document.get("format") if isinstance(document, dict) else None
    if not isinstance(version, int) or version < 1:
        raise UserError(f'{file}: not a result of `neutron-perf run`: it has no "format" number')
    if version > FORMAT_VERSION:
        raise UserError(
            f"{file}: format {version} is newer than this neutron-perf reads "
            f"({FORMAT_VERSION}); upgrade neutron-perf"
        )
    try:
        return msgspec.convert(document, Result)
    except msgspec.ValidationError as error:
        raise UserError(f"{file}: damaged result: {error}") from error


def write_result(result: Result, folder: Path) -> Path:
    file = folder / RESULT_FILE
    write_whole(file, msgspec.json.format(msgspec.json.encode(result), indent=1) + b"\n")
    return file


def _finite(text: str) -> float:
    number = float(text)
    if not abs(number) < float("inf"):
        raise ValueError(f"{text[:20]} is not a finite number")
    return number


def read_runs(paths: Iterable[Path], on_problem: Callable[[str], None]) -> list[Result]:
    """The results of the runs that these paths are in. They know each trace's size."""
    folders = (path if os.path.isdir(path) else path.parent for path in paths)
    results = []
    for run in dict.fromkeys(each.parent if each.name == TRACES else each for each in folders):
        if os.path.isfile(run / RESULT_FILE):
            try:
                results.append(read_result(run))
            except UserError as error:
                on_problem(f"{error}; sizes are taken from the traces")
    return results
