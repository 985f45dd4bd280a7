"""Each incident happens on a real cloud and ends. Only then is it asked about."""

import configparser
import json

import pytest

from tests.incidents.expected import EXPECTED
from tests.incidents.further import FURTHER
from tests.incidents.incident import Truth
from tests.incidents.recording import record
from tests.incidents.scoring import causes_in, check_cause, check_staging, check_verdict, top
from tests.incidents.table import TABLE

# These are told by counts or by stalls of many seconds, so the machine's speed does not matter.
AT_ANY_SPEED = ("callback-stalls", "row-lock", "memcached-down", "debug-logging")
BUSY_PERCENT = 60  # of the host's CPU. The cloud itself needs about a quarter of two cores.

pytestmark = pytest.mark.timeout(1200)


def each_of(incidents):
    return pytest.mark.parametrize("incident", incidents, ids=lambda incident: incident.name)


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


@each_of([incident for incident in TABLE if incident.name in AT_ANY_SPEED])
def test_its_cause_is_named_on_any_machine(incident, folder):
    """Other work on the host is a second incident, so other causes may be named too."""
    its = folder / incident.name
    check_staging(incident, its)
    truth, causes = Truth.load(its), causes_in(its)
    right = list(filter(EXPECTED[incident.name](truth).matches, causes))
    assert right, causes
    check_cause(incident, truth, right[0])


@pytest.mark.slow
@each_of([*TABLE, *FURTHER])
def test_its_cause_alone_is_named_on_a_quiet_machine(incident, folder):
    its = folder / incident.name
    truth = Truth.load(its)
    if max(truth.host_cpu) >= BUSY_PERCENT:
        pytest.skip(f"the host's CPU was {max(truth.host_cpu)} % busy in a healthy period")
    check_staging(incident, its)
    check_verdict(incident, truth, causes_in(its))
    counted = json.loads(top(its, "--json", "--operation", "* /v2.0/*"))["total"]["calls"]
    # A call at either edge may be counted in the neighbouring slot.
    assert counted == pytest.approx(len(truth.calls), abs=10)
