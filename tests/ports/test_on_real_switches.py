"""Ports that are really stuck, on real OVN and with the real Open vSwitch agent."""

import contextlib
import os
import time

import psutil
import pytest
import sqlalchemy

from neutron_perf.lab import Lab, LabSettings
from neutron_perf.lab.bodies import boot_fields
from tests.lab.backends import skip_unless_it_can_run, tool
from tests.lab.client import Api
from tests.lab.traces import eventually
from tests.ports.asking import answer_after, ask, missing

RING_CACHE_SECONDS = 60


@pytest.fixture(scope="module")
def ovn():
    settings = LabSettings(
        backend="ovn", load_first=True, release=os.environ.get("NEUTRON_PERF_TEST_RELEASE") or None
    )
    skip_unless_it_can_run(settings)
    with Lab(settings) as lab:
        yield lab


@contextlib.contextmanager
def frozen(lab, program):
    process = psutil.Process(lab.pids[program][0])
    process.suspend()
    try:
        yield
    finally:
        process.resume()


def known_to_ovn(lab):
    port = Api(lab).port_on_new_network()["id"]
    answer_after(lab, port, "ovn_port_created", "reported_down", "block_added:L2")
    return port


def settled(lab, port, status):
    def find():
        answer = ask(lab.counters_folder, port)
        return answer["state"]["status"] == status and answer

    return eventually(find, seconds=120)


def test_ovn_never_sets_it_up_then_does_then_takes_it_down(ovn):
    api, port = Api(ovn), known_to_ovn(ovn)
    with frozen(ovn, "ovn-controller"):
        api.update("port", port, **boot_fields(ovn.agent.host))
        answer = answer_after(ovn, port, "bound")
        assert (answer["state"]["status"], missing(answer)) == ("DOWN", "ovn_up_seen")
    answer_after(ovn, port, "ovn_up_seen:here", "reported_up", "block_lifted:L2", "nova_told")
    assert not missing(settled(ovn, port, "ACTIVE"))
    tool(ovn, "ovs-vsctl", "del-port", f"tap{port}"[:14])
    assert settled(ovn, port, "DOWN")["missing"]["words"].startswith("OVN took it down")


@pytest.mark.slow
def test_the_hash_ring_loses_the_event(ovn):
    """The ring is left with one node that no worker is, and then with none. That ends its use."""
    api, ports = Api(ovn), [known_to_ovn(ovn), known_to_ovn(ovn)]
    cases = [("node_uuid", "gone", "to node gone"), ("group_name", "nobody", "to nobody")]
    engine = sqlalchemy.create_engine(ovn.database_url, poolclass=sqlalchemy.NullPool)
    for port, (column, taker, words) in zip(ports, cases, strict=True):
        with engine.begin() as database:
            database.exec_driver_sql(
                f"UPDATE ovn_hash_ring SET {column} = 'gone', updated_at = datetime('now', '1 day')"
            )
        time.sleep(RING_CACHE_SECONDS + 1)
        api.update("port", port, **boot_fields(ovn.agent.host))
        answer = answer_after(ovn, port, "bound", f"ovn_up_seen:{taker}")
        assert api.show("port", port)["status"] == "DOWN"
        assert missing(answer) == "reported_up"
        assert words in answer["missing"]["words"]


@pytest.mark.slow
def test_the_real_agent_is_frozen(database_url, transport_url):
    settings = LabSettings(backend="ovs", database=database_url, transport=transport_url)
    skip_unless_it_can_run(settings)
    with Lab(settings) as lab:
        api = Api(lab)
        port = api.port_on_new_network()["id"]
        with frozen(lab, "agent"):
            api.update("port", port, **boot_fields(lab.agent.host))
            assert missing(answer_after(lab, port, "created", "bound")) == "reported_up"
        answer_after(lab, port, "details_fetched", f"reported_up:{lab.agent.host}", "nova_told")
        assert not missing(settled(lab, port, "ACTIVE"))
