import contextlib
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from neutron_perf.lab.client import ApiError, Client, ServerGone, member_key
from neutron_perf.workloads.driver.measuring import sample_of


@pytest.fixture
def client(lab):
    with contextlib.closing(Client(lab.url, lab.headers())) as client:
        yield client


@pytest.mark.parametrize(
    ("collection", "key"),
    [("ports", "port"), ("security-groups", "security_group"), ("qos/policies", "policy")],
)
def test_member_key(collection, key):
    assert member_key(collection) == key


def test_a_resource_through_its_life(client):
    network = client.create("networks", name="a&b=ü #1")
    assert client.list("networks", name="a&b=ü #1", fields="id") == [{"id": network["id"]}]
    client.update("networks", network["id"], name="renamed")
    assert client.show("networks", network["id"])["name"] == "renamed"
    client.delete("networks", network["id"])
    with pytest.raises(ApiError, match=r"404 to GET networks/.*could not be found"):
        client.show("networks", network["id"])


def test_a_member_is_refused_what_an_admin_may_do(client, lab):
    member = client.acting_as(lab.headers("member"))
    refused = member.request("POST", "networks", {"network": {"shared": True}}, check=False)
    assert (refused.status, sample_of(refused, "create", 1).outcome) == (403, "error")
    assert client.request("GET", "agents").body["agents"]


def test_a_token_and_a_versioned_endpoint(lab):
    with contextlib.closing(Client(f"{lab.url}/v2.0/", token=lambda: "member")) as client:
        assert client.create("networks")["project_id"] == lab.project_id("member")


def test_only_a_traced_request_has_the_servers_counts(client):
    client.create("networks")
    plain = sample_of(client.request("GET", "networks"), "list", 1)
    traced = sample_of(client.request("GET", "networks", trace=True), "list", 1)
    assert (plain.trace_id, plain.statements) == (None, None)
    assert len(traced.trace_id) == 32
    assert min(traced.statements, traced.rows, traced.objects, traced.cpu_seconds) > 0


def test_threads_get_their_own_answers(client):
    ids = [network["id"] for network in client.create_many("networks", [{}] * 8)]
    with ThreadPoolExecutor(8) as threads:
        shown = threads.map(lambda id: client.show("networks", id)["id"], ids * 2)
    assert list(shown) == ids * 2


def test_no_answer_is_one_line():
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        client = Client(f"http://127.0.0.1:{not_listening.getsockname()[1]}")
        with pytest.raises(ServerGone, match=r"^Neutron did not answer GET ports: .*refused$"):
            client.list("ports")
