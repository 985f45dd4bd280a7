"""Ports that are really stuck, on real Neutron with default options and the simulated agents."""

import contextlib
import time
import uuid

import psutil
import pytest

from neutron_perf.lab.bodies import boot_fields
from tests.lab.client import Api
from tests.lab.traces import eventually
from tests.ports.asking import answer_after, ask, explain, missing


@contextlib.contextmanager
def new_port(lab, **fields):
    """The agents ignore it."""
    api = Api(lab)
    network = api.port_on_new_network()["network_id"]
    lab.agent.wait_until_idle()
    lab.agent.pause()
    try:
        yield api, api.create("port", network_id=network, **fields)["id"]
    finally:
        lab.agent.wait_until_idle()
        lab.agent.resume()


@pytest.mark.releases
def test_each_step_is_missed_in_its_turn(clean_lab):
    lab, host = clean_lab, clean_lab.agent.host
    with new_port(lab, device_owner="compute:nova") as (api, port):
        assert missing(answer_after(lab, port, "created")) == "host_named"

        api.update("port", port, **boot_fields("s3cret-host"))
        answer = answer_after(lab, port, "binding_failed")
        assert (answer["last"]["did"], missing(answer)) == ("binding_failed", "bound")

        api.update("port", port, **boot_fields(host))
        answer = answer_after(lab, port, "bound")
        assert (answer["last"]["did"], missing(answer)) == ("bound", "reported_up")
        [block] = [
            s for s in answer["steps"] if (s["did"], s.get("detail")) == ("block_added", "L2")
        ]
        assert block["code"].startswith("neutron/plugins/ml2/drivers/mech_agent.py:")
        assert (block["operation"], block["request"][:4]) == ("PUT /v2.0/ports/{id}", "req-")

        lab.agent.tell("get_device_details", device=port)
        assert (
            "had the port's details"
            in answer_after(lab, port, "details_fetched")["missing"]["words"]
        )

        lab.agent.tell("update_device_list", devices_up=[port], devices_down=[], host="other")
        assert "on other did" in answer_after(lab, port, "reported_up:other")["missing"]["words"]

        lab.agent.tell("update_device_list", devices_up=[port], devices_down=[])
        answer = answer_after(lab, port, "block_lifted:L2")
        assert (missing(answer), answer["missing"]["detail"]) == ("block_lifted", "DHCP")
        assert api.show("port", port)["status"] == answer["state"]["status"] != "ACTIVE"
        stuck_at = time.time()

        lab.agent.tell("dhcp_ready_on_ports", port_ids=[port])
        answer_after(lab, port, "block_lifted:DHCP", "nova_told")
        answer = eventually(lambda: not missing(found := ask(lab.counters_folder, port)) and found)
        assert api.show("port", port)["status"] == answer["state"]["status"] == "ACTIVE"
        assert (
            ask(lab.counters_folder, port, "--until", f"@{stuck_at}")["missing"]["detail"] == "DHCP"
        )

        lab.agent.tell("update_device_list", devices_up=[], devices_down=[port])
        eventually(lambda: missing(ask(lab.counters_folder, port)) == "reported_up")
        api.update("port", port, admin_state_up=False)
        assert missing(answer_after(lab, port, "disabled")) == "enabled"
    assert b"s3cret" not in (lab.counters_folder / "ports/latest.steps").read_bytes()


def test_a_port_that_nova_gave_up_is_judged_as_it_was(clean_lab):
    with new_port(clean_lab, **boot_fields(clean_lab.agent.host)) as (api, port):
        api.update("port", port, **{"binding:host_id": None, "device_owner": "", "device_id": ""})
        api.succeed("DELETE", f"ports/{port}")
        answer_after(clean_lab, port, "deleted")
    text = " ".join(explain(clean_lab.counters_folder, port.upper()).split())
    assert f"Port {port} was DOWN when it was unbound" in text
    assert f"Last step: bound to {clean_lab.agent.host} as ovs" in text
    assert f"Did not happen: The agent on {clean_lab.agent.host} did not report it up" in text


def test_without_ids_no_port_is_recorded_and_the_answer_says_why(clean_lab, capsys):
    lab, api = clean_lab, Api(clean_lab)
    network = api.port_on_new_network()["network_id"]
    lab.agent.wait_until_idle()
    steps = lab.counters_folder / "ports/latest.steps"

    def create_until_off():
        api.create("port", network_id=network)
        time.sleep(1)
        return steps.exists() and b"ids_off" in steps.read_bytes()

    lab.configure({"neutron_perf": {"resource_ids": False}})
    try:
        eventually(create_until_off)
        port = api.create("port", network_id=network)["id"]
        api.boot(port)
        api.succeed("DELETE", f"ports/{port}")
        # Nova's events go in batches, and this is the port's last.
        last = port, "network-vif-deleted"
        eventually(lambda: last in [(each["tag"], each["name"]) for each in lab.nova_events()])
        lab.agent.wait_until_idle()
    finally:
        lab.configure({})

    def create_until_on():
        later = api.create("port", network_id=network)["id"]
        time.sleep(2)
        return later.encode() in steps.read_bytes()

    eventually(create_until_on)  # Any step of the earlier port would have been written before.
    assert port.encode() not in steps.read_bytes()
    assert explain(lab.counters_folder, port) is None
    assert "resource_ids = false" in capsys.readouterr().err.splitlines()[-1]


def test_a_story_spans_the_api_and_the_rpc_server_and_nova_is_missed(real_lab):
    api, nova = Api(real_lab), psutil.Process(real_lab.pids["nova"][0])
    port = api.port_on_new_network()["id"]
    nova.suspend()
    try:
        api.boot(port)
        answer = answer_after(real_lab, port, "created", "bound", "status_set")
    finally:
        nova.resume()
    assert (answer["state"]["status"], missing(answer)) == ("ACTIVE", "nova_told")
    answer = answer_after(real_lab, port, "nova_told")
    assert not missing(answer)
    assert len({step["pid"] for step in answer["steps"]}) > 1


def test_an_unknown_id_says_what_the_folders_cover(clean_lab, capsys):
    answer_after(clean_lab, Api(clean_lab).port_on_new_network()["id"], "created")
    assert explain(clean_lab.counters_folder, uuid.uuid4()) is None
    assert " since 20" in capsys.readouterr().err.splitlines()[-1]
