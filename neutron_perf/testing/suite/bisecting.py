"""Turns a run of the suite into the verdict that `git bisect run` expects."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from unittest import mock

from pytest import ExitCode

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.messages import warn
from neutron_perf.lab.client import ApiError, ServerGone
from neutron_perf.lab.process.processes import ProcessFailed
from neutron_perf.lab.releases import cache_folder
from neutron_perf.testing.suite.runner import SuiteRun

GOOD, BAD, SKIP = 0, 1, 125


def verdict(suite: SuiteRun, source: Path, run: Callable[[], int]) -> int:
    """Only a cost over its limit is bad. UserError for what is not the commit's doing."""
    if (source / ".git").exists() and not (source / "neutron" / "__init__.py").is_file():
        return _skip("it has no neutron/")
    # Python takes old bytecode for a file of the same size and second. So Neutron is compiled
    # anew, away from the checkout, where its libraries can stay compiled.
    bytecode = cache_folder() / "bytecode"
    compiled = bytecode.joinpath(*source.absolute().parts[1:], "neutron")
    shutil.rmtree(compiled, ignore_errors=True)
    try:
        with mock.patch.dict(os.environ, PYTHONPYCACHEPREFIX=str(bytecode)):
            status = run()
    except (ProcessFailed, ApiError, ServerGone) as error:
        return BAD if suite.is_dearer else _skip(str(error))
    finally:
        shutil.rmtree(compiled, ignore_errors=True)
    if suite.lacks_baseline:
        raise UserError("a baseline is missing; record it at the good commit, without --bisect")
    if suite.is_dearer:
        return BAD
    if status == ExitCode.TESTS_FAILED:
        return _skip("a test broke before it could compare costs")
    if status != ExitCode.OK or not suite.has_judged:
        raise UserError("no test compared costs")
    return GOOD


def _skip(reason: str) -> int:
    warn(f"this commit cannot be tested: {reason}")
    return SKIP
