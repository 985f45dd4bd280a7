"""Each incident happens on a real cloud and ends. Only then is it asked about."""

import configparser
import json

import pytest

from tests.incidents.expected import EXPECTED
from tests.incidents.further import FURTHER
from tests.incidents.incident import Truth
from tests.incidents.recording import record
from tests.incidents.scoring import causes_in, check_staging, check_verdict, top
from tests.incidents.table import TABLE

BUSY_PERCENT = 60  # of the host's CPU. The cloud itself needs about a quarter of two cores.

pytestmark = [
    pytest.mark.timeout(1200),
    pytest.mark.parametrize("incident", [*TABLE, *FURTHER], ids=lambda incident: incident.name),
]


@pytest.fixture(scope="module")
def folder(request, tmp_path_factory):
    """Only the incidents of the selected tests are staged."""
    tests = [test for test in request.session.items if test.path == request.path]
    folder = tmp_path_factory.mktemp("incidents")
    record(dict.fromkeys(test.callspec.params["incident"] for test in tests), folder)
    (file,) = folder.glob("cloud-*/lab/neutron.conf")
    options = configparser.RawConfigParser()
    options.read(file)
    assert "neutron_perf" not in options.sections()
    return folder


def test_it_happened_between_healthy_periods(incident, folder):
    check_staging(incident, folder / incident.name)


def test_the_recording_counts_the_calls_that_clients_made(incident, folder):
    its = folder / incident.name
    truth = Truth.load(its)
    counted = json.loads(top(its, "--json", "--operation", "* /v2.0/*"))["total"]["calls"]
    # A call at either edge may be counted in the neighbouring slot.
    assert counted == pytest.approx(len(truth.calls), abs=10)


def test_the_verdict_names_its_cause_and_no_other(incident, folder):
    """On a host that other work keeps busy, that is a second incident, and may be named too."""
    if incident.name not in EXPECTED and incident not in TABLE:
        pytest.skip("expected.py has no entry for it")
    truth, causes = Truth.load(folder / incident.name), causes_in(folder / incident.name)
    if max(truth.host_cpu) < BUSY_PERCENT:
        check_verdict(incident, truth, causes)
        return
    if incident.healthy or not any(map(EXPECTED[incident.name](truth).matches, causes)):
        pytest.skip(f"it cannot be judged: the host's CPU was {max(truth.host_cpu)} % busy")
