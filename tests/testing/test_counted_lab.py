import threading

import pytest
import requests
import testtools

from neutron_perf.counters.store.reader import CounterFolder
from neutron_perf.lab import LabSettings
from neutron_perf.lab.services import database
from neutron_perf.testing import LabFixture, budget, measure
from neutron_perf.testing.counted_lab import CountedLab, clean_lab, stop_labs


@pytest.fixture(scope="module", autouse=True)
def stopped_afterwards():
    yield
    stop_labs()


def test_the_first_test_gets_the_same_database_as_later_ones():
    stop_labs()
    lab = clean_lab()
    first = database.snapshot(lab.database_url)
    assert first["securitygroups"] == []
    assert database.snapshot(clean_lab().database_url) == first


def test_any_client_is_counted_as_the_server_counts_and_the_background_is_not(neutron_lab):
    lab = neutron_lab
    lab.admin.create("networks")
    asked = threading.Event()
    background = threading.Thread(target=lambda: asked.wait() and lab.admin.list("networks"))
    background.start()
    with measure() as both:
        with measure() as one:
            timing = lab.admin.request("GET", "networks", trace=True).timing
        asked.set()
        background.join()
        requests.get(f"{lab.url}/v2.0/networks", timeout=600).raise_for_status()
    assert one.counts.named == {name: timing[name] for name in ("statements", "rows", "objects")}
    assert one.objects > 0
    assert both.counts == one.counts.plus(one.counts)


def test_what_a_request_sets_off_in_the_agent_is_counted(neutron_lab):
    lab = neutron_lab
    port = lab.admin.create("ports", network_id=lab.admin.create("networks")["id"])
    with pytest.raises(AssertionError, match=r"neutron/\S+\.py:\d+"), budget(statements=9) as used:
        lab.boot(port["id"])
    handlers = {span.name: span.costs.statements for span in used.trace.spans}
    assert handlers["rpc update_device_list"] > 0
    assert used.statements > handlers["PUT /v2.0/ports/{id}"] + handlers["rpc update_device_list"]
    assert len(used.trace.roots) == 1

    with measure() as call:
        lab.agent.call("get_device_details", device=port["id"])
    assert call.statements > 0


def test_the_policy_cache_is_as_cold_for_each_request(neutron_lab):
    member = neutron_lab.member
    member.create("ports", network_id=member.create("networks")["id"])
    for _ in range(2):
        with measure() as used:
            member.list("ports")
        assert "networks" in {use.table for use in used.uses.values()}


def test_both_fixtures_share_one_boot_and_clean_the_database(neutron_lab):
    neutron_lab.admin.create("networks")

    class Case(testtools.TestCase):
        def test(self):
            lab = self.useFixture(LabFixture()).lab
            self.assertIs(neutron_lab, lab)
            self.assertEqual([], lab.admin.list("networks"))

    result = Case("test").run()
    assert result.wasSuccessful(), result.failures + result.errors


def test_counting_and_watching_every_request_change_no_count(tmp_path):
    def update(lab):
        network = lab.member.create("networks")["id"]
        lab.member.create("subnets", network_id=network, cidr="10.0.0.0/24", ip_version=4)
        port = lab.member.create("ports", network_id=network)["id"]
        with measure() as cost:
            lab.member.update("ports", port, name="renamed")
        return cost.counts

    # As if memory grew all the time, so that the watcher looks at every request.
    (tmp_path / "sitecustomize.py").write_text(
        "from neutron_perf.recording import watcher\n"
        "watcher.GROWING_BYTES, watcher.TICK_SECONDS = -1, 0.002\n"
    )
    settings = LabSettings(python_path=[tmp_path], counters=tmp_path / "counters")
    with CountedLab(settings) as watched:
        assert update(watched) == update(clean_lab(LabSettings()))
    assert CounterFolder(settings.counters).totals().tables["operations"]
