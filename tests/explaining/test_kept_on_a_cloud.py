"""A kept request names the service that held it up. Each service is real, behind a relay."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from neutron_perf.lab.client import Client
from tests.explaining.test_kept import explained, send
from tests.incidents.cloud import WORKERS, running_cloud
from tests.incidents.site.acme_inventory import STALLING_NAME

__all__ = ["explained"]
pytestmark = pytest.mark.slow

DELAY_SECONDS = 2


@pytest.fixture(scope="module")
def cloud(tmp_path_factory):
    with running_cloud(tmp_path_factory.mktemp("cloud")) as running:
        for _ in range(2 * WORKERS):
            send(running, "GET", "networks")
        yield running


@pytest.mark.parametrize(
    ("relay", "service"),
    [
        ("memcached", "the token cache, memcached"),
        ("keystone", "Keystone"),
        ("northbound", "OVN's northbound database"),
    ],
)
def test_a_slow_service(cloud, explained, relay, service):
    new_token = {"X-Auth-Token": cloud.log_in("admin").get_token()}
    with cloud.relays[relay].slowed(DELAY_SECONDS):
        request_id = send(cloud, "POST", "networks", {"network": {}}, new_token)
    findings = explained(cloud.state_folder / "traces", request_id)["findings"]
    assert findings[0]["evidence"].get("service") == service, findings[0]
    assert service in findings[0]["summary"]
    assert relay != "northbound" or "/ovn/" in findings[0]["where"]["file"]


def test_a_request_that_only_queued(cloud, explained):
    client = Client(cloud.url, cloud.headers())
    ports = client.create_many("ports", [{"network_id": client.create("networks")["id"]}] * WORKERS)
    with ThreadPoolExecutor(WORKERS) as pool:
        for port in ports:
            pool.submit(client.update, "ports", port["id"], name=STALLING_NAME)
        time.sleep(DELAY_SECONDS)
        request_id = send(cloud, "GET", "networks?name=none")
    findings = explained(cloud.state_folder / "traces", request_id)["findings"]
    # A busy machine can give its own short work a finding too.
    [found] = (each for each in findings if each["evidence"].get("queue") == "api")
    assert found["kind"] == "wait"
    assert "uWSGI" in found["suggestion"]
    assert found["evidence"]["holder_operation"] == "PUT /v2.0/ports/{id}"


def test_a_pool_that_is_too_small(cloud, explained):
    threads = 8
    cloud.restart_api({"database": {"max_pool_size": 2, "max_overflow": 0}}, threads=threads)
    since = str(time.time())
    with cloud.relays["database"].slowed(0.2), ThreadPoolExecutor(threads * WORKERS) as pool:
        list(pool.map(lambda _: send(cloud, "GET", "subnets"), range(threads * WORKERS)))
    choice = "--since", since, "--operation", "GET /v2.0/subnets"
    findings = explained(cloud.state_folder / "traces", *choice)["findings"]
    [found] = [each for each in findings if "pool" in each["evidence"].get("service", "")]
    assert found["where"]["file"].startswith("neutron/")
    assert "max_pool_size" in found["suggestion"]
