"""Fixtures for testtools and stestr, as Neutron's own tests use."""

import inspect
import unittest
from pathlib import Path
from typing import TYPE_CHECKING

import fixtures

from neutron_perf.testing.baselines import Perf, file_beside

if TYPE_CHECKING:
    from neutron_perf.lab import LabSettings
    from neutron_perf.testing.counted_lab import CountedLab


class PerfFixture(Perf, fixtures.Fixture):  # type: ignore[misc]
    """Gives a test its baselines: `perf = self.useFixture(PerfFixture(self))`."""

    def __init__(self, test: unittest.TestCase) -> None:
        cls = type(test)
        name = test.id().removeprefix(f"{cls.__module__}.")
        super().__init__(file_beside(Path(inspect.getfile(cls))), name)


class LabFixture(fixtures.Fixture):  # type: ignore[misc]
    """A real Neutron with a clean database: `lab = self.useFixture(LabFixture()).lab`."""

    lab: "CountedLab"

    def __init__(self, settings: "LabSettings | None" = None) -> None:
        super().__init__()
        self._settings = settings

    def _setUp(self) -> None:
        # The lab extra is needed only from here on.
        from neutron_perf.testing.counted_lab import clean_lab

        self.lab = clean_lab(self._settings)
