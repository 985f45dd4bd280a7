"""Neutron answers alike with and without the plugin and the driver, in either load order."""

import dataclasses
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from neutron_perf.lab import Lab
from tests.lab.client import Api

pytestmark = pytest.mark.releases

OUR_HEADERS = {"x-neutron-perf-trace-id", "server-timing"}
# What Neutron draws at random or reads from the clock.
CHANCE = re.compile(
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|fa:16:3e(:[0-9a-f]{2}){3}|tbr-[0-9a-f-]+"
    r"|\d{4}-\d\d-\d\d[T ][\d:.]+|10\.0\.0\.\d+|127\.0\.0\.1:\d+"
)


def steady(value):
    if isinstance(value, dict):
        return {key: steady(item) for key, item in value.items()}
    if isinstance(value, list):
        kept = (item for item in value if "'alias': 'request-tracing'" not in str(item))
        return sorted(map(steady, kept), key=lambda item: json.dumps(item, sort_keys=True))
    return CHANCE.sub("*", value) if isinstance(value, str) else value


def converse(lab):
    """Each step's status, header names and body."""
    admin, member = Api(lab, traced=True), Api(lab, "member", traced=True)
    answers = {}

    def ask(step, method, path, body=None, api=admin):
        response = api.request(method, path, body)
        lab.agent.wait_until_idle()
        body = (response.content and response.json()) or {}
        names = {name.lower() for name in response.headers} - OUR_HEADERS
        answers[step] = response.status_code, names, steady(body)
        return next(iter(body.values()), None) if "id" not in body else body

    def network(step, vlan, physical_network="public", **fields):
        provider = {
            "provider:network_type": "vlan",
            "provider:physical_network": physical_network,
            "provider:segmentation_id": vlan,
        }
        return ask(step, "POST", "networks", {"network": provider | fields})

    def port(step, **fields):
        return ask(step, "POST", "ports", {"port": {"network_id": network_id, **fields}})

    ask("extensions", "GET", "extensions")
    network_id = network("network", 100)["id"]
    network("transparent", 101, vlan_transparent=True)
    network("qinq", 102, qinq=True)
    network("taken vlan", 100)
    subnet = {"network_id": network_id, "ip_version": 4, "cidr": "10.0.0.0/24"}
    ask("subnet", "POST", "subnets", {"subnet": subnet})

    parent, first, second = (port(name, name=name)["id"] for name in ("parent", "one", "two"))
    port("failed binding", **{"binding:host_id": "nowhere"})
    vlan = {"segmentation_type": "vlan", "segmentation_id": 1}
    body = {"trunk": {"port_id": parent, "sub_ports": [{"port_id": first, **vlan}]}}
    trunk = f"trunks/{ask('trunk', 'POST', 'trunks', body)['id']}"
    admin.boot(parent)
    subport = {"port_id": second, **vlan}
    ask("taken tag", "PUT", f"{trunk}/add_subports", {"sub_ports": [subport]})
    ask("add", "PUT", f"{trunk}/add_subports", {"sub_ports": [subport | {"segmentation_id": 2}]})
    ask("wired trunk", "GET", trunk)
    ask("ports", "GET", "ports")
    ask("page", "GET", "ports?limit=1&sort_key=name&sort_dir=desc&fields=name")

    ask("unknown filter", "GET", "ports?colour=red")
    ask("unknown field", "POST", "networks", {"network": {"colour": "red"}})
    ask("unknown port", "GET", "ports/none")
    ask("in use", "DELETE", f"networks/{network_id}")
    ask("forbidden", "POST", "networks", {"network": {"shared": True}}, member)
    ask("hidden", "GET", f"ports/{parent}", api=member)
    ask("member's list", "GET", "ports", api=member)

    # Neutron gives a network to a DHCP agent only if the drivers let its host reach a segment.
    for place in ("public", "elsewhere"):
        hosted = network(f"network {place}", 103, physical_network=place)["id"]
        ask(f"subnet {place}", "POST", "subnets", {"subnet": subnet | {"network_id": hosted}})
        ask(f"hosts {place}", "GET", f"networks/{hosted}/dhcp-agents")
    return answers


@pytest.fixture(scope="module")
def stock_answers(lab_settings):
    with Lab(dataclasses.replace(lab_settings, plugin=False)) as stock:
        return converse(stock)


def test_stock_neutron_makes_the_decisions_that_a_plugin_could_change(stock_answers):
    steps = ("unknown filter", "forbidden", "add")
    assert [stock_answers[step][0] for step in steps] == [400, 403, 200]
    hosts = [stock_answers[f"hosts {place}"][2]["agents"] for place in ("public", "elsewhere")]
    assert [len(agents) for agents in hosts] == [1, 0]
    assert stock_answers["wired trunk"][2]["trunk"]["status"] == "ACTIVE"


def assert_first_requests_may_come_together(lab):
    def create_and_delete(_):
        api = Api(lab, "member", False)
        made = api.succeed("POST", "address-scopes", {"address_scope": {"ip_version": 4}})
        api.succeed("DELETE", f"address-scopes/{made['address_scope']['id']}")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(create_and_delete, range(8)))


def test_loaded_last(stock_answers, lab_settings):
    with Lab(lab_settings) as lab:
        assert_first_requests_may_come_together(lab)
        assert converse(lab) == stock_answers
        assert Api(lab).request("GET", "extensions/request-tracing").ok


def test_loaded_first_and_tracing_everything(stock_answers, lab_settings):
    with Lab(dataclasses.replace(lab_settings, load_first=True, sample_rate=1)) as lab:
        assert converse(lab) == stock_answers
        assert any("/v2.0/" in file.read_text() for file in lab.trace_folder.glob("*.json"))
