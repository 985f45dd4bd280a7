"""The pytest plugin. Every pytest run loads it, so it imports nothing until a test asks."""

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from neutron_perf.lab import LabSettings
    from neutron_perf.testing.baselines import Perf
    from neutron_perf.testing.counted_lab import CountedLab

UPDATE_FLAG = "--neutron-perf-update"


def pytest_addoption(parser: "pytest.Parser") -> None:
    parser.getgroup("neutron-perf").addoption(
        UPDATE_FLAG, action="store_true", help="record the baselines of the tests that run"
    )


@pytest.fixture
def perf(request: "pytest.FixtureRequest") -> "Perf":
    """The test's baselines, as in `with perf.baseline(): ...`."""
    from neutron_perf.testing.baselines import Perf, file_beside

    classes = [node.name for node in request.node.listchain() if isinstance(node, pytest.Class)]
    return Perf(
        file_beside(request.path),
        ".".join([*classes, request.node.name]),
        update=request.config.getoption(UPDATE_FLAG),
        how_to_update=f"run pytest {UPDATE_FLAG}",
    )


@pytest.fixture
def neutron_lab_settings() -> "LabSettings | None":
    """Override this to choose the lab's plugins or options."""
    return None


@pytest.fixture
def neutron_lab(neutron_lab_settings: "LabSettings | None") -> "CountedLab":
    """A real Neutron with REST clients, a simulated agent and a clean database."""
    from neutron_perf.testing.counted_lab import clean_lab

    return clean_lab(neutron_lab_settings)
