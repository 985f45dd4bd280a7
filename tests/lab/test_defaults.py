"""The lab runs Neutron as clouds do, but for what the table in docs/how-to/lab.md says."""

import fnmatch
import json
import re
import subprocess
from pathlib import Path

import pytest

from neutron_perf.lab import Lab
from tests.lab.client import Api
from tests.probes.traces import eventually

PAGE = Path(__file__).parents[2] / "docs/how-to/lab.md"


def documented():
    """The options in the table's first column. They may be patterns."""
    section = PAGE.read_text().partition("## How it differs from a cloud")[2].partition("\n#")[0]
    cells = re.findall(r"^\| (.*?) \|", section, re.MULTILINE)
    return re.findall(r"`(\w+\.[\w*]+)`", " ".join(cells))


def differing(lab):
    script = Path(__file__).with_name("option_differences.py")
    return set(json.loads(subprocess.check_output([lab.python, script, *lab.config_files])))


@pytest.fixture(scope="module")
def plain_lab():
    with Lab() as lab:
        yield lab


def test_the_table_has_exactly_the_options_that_differ_from_the_defaults(plain_lab):
    options, patterns = differing(plain_lab), documented()
    assert [each for each in options if not any(fnmatch.fnmatch(each, p) for p in patterns)] == []
    assert [pattern for pattern in patterns if not fnmatch.filter(options, pattern)] == []


def test_an_option_that_is_turned_off_would_be_noticed(plain_lab):
    before = differing(plain_lab)
    plain_lab.configure({"DEFAULT": {"dhcp_agent_notification": False, "allow_bulk": True}})
    after = differing(plain_lab)
    plain_lab.configure({})
    assert after - before == {"DEFAULT.dhcp_agent_notification"}


def test_nova_and_the_dhcp_agent_take_part_in_a_boot(plain_lab):
    api = Api(plain_lab)
    port = api.port_on_new_network()
    hosts = api.succeed("GET", f"networks/{port['network_id']}/dhcp-agents")["agents"]
    assert [agent["host"] for agent in hosts] == [plain_lab.agent.host]
    api.boot(port["id"])
    assert api.show("port", port["id"])["status"] == "ACTIVE"

    def told():
        return {event["name"] for event in plain_lab.nova_events() if event["tag"] == port["id"]}

    eventually(lambda: told() == {"network-changed", "network-vif-plugged"})


def test_every_quota_that_neutron_limits_by_default_has_a_high_limit(plain_lab):
    quota = Api(plain_lab).succeed("GET", "quotas/any/default")["quota"]
    assert {name for name, limit in quota.items() if limit != 1_000_000} == {"subnetpool", "trunk"}
    assert quota["subnetpool"] == quota["trunk"] == -1


def test_neutron_calls_none_of_the_options_deprecated(plain_lab):
    assert "Deprecated: Option" not in plain_lab.logs["api"].read_text()


@pytest.mark.parametrize("name", ["tenant_network_types", "project_network_types"])
def test_either_name_of_a_renamed_option_has_the_last_word(plain_lab, name):
    plain_lab.configure({"ml2": {name: "vlan"}})
    written = plain_lab.config_files[0].read_text()
    plain_lab.configure({})
    assert re.findall(r"_network_types = (.*)", written) == ["vlan"]
