"""Runs the suite's tests under pytest, on a lab that is already up."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import pytest

from neutron_perf.testing.baseline_file import SUFFIX, BaselineFile
from neutron_perf.testing.baselines import BaselineWarning, NoBaseline, Perf
from neutron_perf.testing.counted_lab import CountedLab
from neutron_perf.testing.growth import judge_growth, measure_sizes
from neutron_perf.testing.measurement import CannotCount, Measurement
from neutron_perf.testing.measuring import measure

FOLDER = Path(__file__).parent
SIZES = (2, 4)

Operations = dict[str, Callable[[], object]]  # by name


class Taken(NamedTuple):
    operation: str
    size: int
    measurement: Measurement


class SuitePerf(Perf):
    """Names each baseline after its operation, and keeps the measurements for a run folder."""

    def __init__(self, file: BaselineFile, run: "SuiteRun") -> None:
        super().__init__(
            file, "", update=run.update, how_to_update=run.how_to_update, record_missing=False
        )
        self._taken = run.taken
        self._limits_only = run.limits_only
        self.faults: list[str] = []
        self.judged = False
        self.unjudged: list[AssertionError] = []  # the faults that say nothing about costs

    def check(self, measurement: Measurement, name: str = "") -> None:
        self._taken.append(Taken(name, 1, measurement))
        self._hold_to_baseline(measurement, name)

    def growth(
        self, name: str, build: Callable[[int], Any], operation: Callable[[Any], Any], **limits: int
    ) -> None:
        """Limits per item, which hold on any release, and a baseline for the largest size."""
        self.judge(name, measure_sizes(build, operation, SIZES), limits)

    def limit_growth(
        self,
        build: Callable[[int], object],
        operations: Operations,
        limits: Mapping[str, float],
        sizes: Sequence[int] = SIZES,
        exceptions: Mapping[str, Mapping[str, float]] | None = None,  # other limits, by operation
    ) -> None:
        """Several operations on one build. They have only limits per item, and no baselines."""
        measured: dict[str, dict[int, Measurement]] = {name: {} for name in operations}
        for size in sizes:
            build(size)
            for name, operation in operations.items():
                if size == sizes[0]:
                    operation()  # to warm up
                with measure(name) as measured[name][size]:
                    operation()
        for name, by_size in measured.items():
            self._taken += [Taken(name, *pair) for pair in by_size.items()]
            own = {**limits, **(exceptions or {}).get(name, {})}
            if not self._go_on_after(judge_growth, by_size, own):
                self.faults[-1] = f"{name}: {self.faults[-1]}"

    def judge(self, name: str, measured: dict[int, Measurement], limits: dict[str, int]) -> None:
        self._taken += [Taken(name, *pair) for pair in measured.items()]
        if self._go_on_after(judge_growth, measured, limits) or self._update:
            self._hold_to_baseline(measured[SIZES[-1]], name)

    def _hold_to_baseline(self, measurement: Measurement, name: str) -> None:
        if not self._limits_only:
            self._go_on_after(super().check, measurement, name)

    def _go_on_after(self, check: Callable[..., None], *arguments: object) -> bool:
        """One dear operation must not hide the test's others."""
        self.judged = True
        try:
            check(*arguments)
        except (AssertionError, BaselineWarning) as error:
            self.faults.append(str(error))
            if isinstance(error, NoBaseline | CannotCount):
                self.unjudged.append(error)
            return False
        return True


@dataclass(eq=False)
class SuiteRun:
    """Also the pytest plugin that gives the tests their fixtures."""

    running_lab: CountedLab
    baselines: Path
    update: bool
    how_to_update: str
    taken: list[Taken] = field(default_factory=list)
    limits_only: bool = False  # there are no baselines for this lab
    _perfs: list[SuitePerf] = field(default_factory=list)

    @property
    def has_judged(self) -> bool:
        return any(perf.judged for perf in self._perfs)

    @property
    def is_dearer(self) -> bool:
        return any(len(perf.faults) > len(perf.unjudged) for perf in self._perfs)

    @property
    def lacks_baseline(self) -> bool:
        return any(isinstance(e, NoBaseline) for perf in self._perfs for e in perf.unjudged)

    def run(self, options: Sequence[str]) -> int:
        alone = ["-c", os.devnull, f"--rootdir={FOLDER}", "--noconftest", "-p", "no:cacheprovider"]
        # Neither the user's pytest settings nor other plugins are meant for this suite.
        environment = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
        with mock.patch.dict(os.environ, environment):
            return pytest.main([*alone, "--no-header", "-rN", *options, str(FOLDER)], [self])

    def baseline_files(self) -> list[BaselineFile]:
        return [self._file_of(module) for module in sorted(FOLDER.glob("test_*.py"))]

    def _file_of(self, module: Path) -> BaselineFile:
        return BaselineFile(self.baselines / module.with_suffix(SUFFIX).name)

    @pytest.fixture
    def lab(self) -> CountedLab:
        self.running_lab.check()
        self.running_lab.reset()
        return self.running_lab

    @pytest.fixture
    def perf(self, request: pytest.FixtureRequest) -> SuitePerf:
        self._perfs.append(SuitePerf(self._file_of(request.path), self))
        return self._perfs[-1]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Function) -> Iterator[None]:
        yield
        perf = item.funcargs["perf"]
        if isinstance(perf, SuitePerf) and perf.faults:
            pytest.fail("\n\n".join(perf.faults), pytrace=False)
        if isinstance(perf, SuitePerf) and self.limits_only and not perf.judged:
            pytest.skip("it needs baselines")
