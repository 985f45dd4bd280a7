import configparser
import dataclasses
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from oslo_config import cfg

from neutron_perf.basics.errors import UserError
from neutron_perf.lab import Lab, LabSettings, config
from tests.lab.client import Api


@pytest.mark.releases
def test_concurrent_writes_and_rpc_succeed(clean_lab):
    network_id = Api(clean_lab).port_on_new_network()["network_id"]

    def live_and_die(number):
        api = Api(clean_lab)
        port = api.create("port", network_id=network_id)
        api.boot(port["id"])
        status = api.show("port", port["id"])["status"]
        if number % 2:
            api.succeed("DELETE", f"ports/{port['id']}")
        return status

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(live_and_die, range(8))) == ["ACTIVE"] * 8
    clean_lab.agent.wait_until_idle()
    assert clean_lab.agent.failures() == []
    assert len(Api(clean_lab).succeed("GET", "ports")["ports"]) == 1 + 4


@pytest.mark.releases
@pytest.mark.parametrize(
    ("token", "network", "status"),
    [
        ("admin", {"shared": True}, 201),
        ("member", {"shared": True}, 403),
        ("member", {}, 201),
        ("reader", {}, 403),
        ("membre", {}, 401),
    ],
)
def test_a_token_has_the_rights_of_its_role(lab, token, network, status):
    assert Api(lab, token).request("POST", "networks", {"network": network}).status_code == status


def test_a_member_cannot_see_another_project(lab):
    network = Api(lab, "member:other").create("network")
    assert network["project_id"] == lab.project_id("member:other") == "other"
    assert Api(lab, "member").request("GET", f"networks/{network['id']}").status_code == 404


def test_only_the_token_gives_a_role(lab):
    member = Api(lab, "member")
    member.headers["X-Roles"] = "admin"
    assert member.request("POST", "networks", {"network": {"shared": True}}).status_code == 403


def test_a_member_may_ask_for_a_trace(lab):
    member = Api(lab, "member", traced=True)
    member.succeed("GET", "networks")
    assert len(member.trace_id) == 32


@pytest.mark.releases
def test_the_default_security_group_has_the_rules_that_migrations_add(lab):
    groups = Api(lab, "member:fresh").succeed("GET", "security-groups")["security_groups"]
    directions = sorted(rule["direction"] for rule in groups[0]["security_group_rules"])
    assert directions == ["egress", "egress", "ingress", "ingress"]


def test_reset_empties_the_database_and_ports_still_bind(lab):
    api = Api(lab)
    api.boot(api.port_on_new_network()["id"])
    pids = lab.pids
    lab.reset()
    assert api.succeed("GET", "networks") == {"networks": []}
    assert lab.pids == pids
    assert api.boot(api.port_on_new_network()["id"])["binding:vif_type"] == "ovs"


def test_reset_undoes_configure(lab):
    def max_spans():
        parser = configparser.RawConfigParser()
        parser.read(lab.config_files)
        return parser["neutron_perf"].get("max_spans")

    lab.configure({"neutron_perf": {"max_spans": 6000}})
    assert max_spans() == "6000"
    lab.reset()
    assert max_spans() == "5000"  # written out, or a running server could keep the change


@pytest.mark.parametrize("value", ["pa$word", "$state_path", "a = b # c", "'quoted'", " é "])
def test_neutron_reads_a_value_as_it_was_given(tmp_path, value):
    path = tmp_path / "neutron.conf"
    config.write_config(path, {"DEFAULT": {"name": "first"}}, {"default": {"name": value}})
    conf = cfg.ConfigOpts()
    conf.register_opt(cfg.StrOpt("name"))
    conf(["--config-file", str(path)])
    assert conf.name == value


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"release": "25"}, "no Neutron 25; choose 26, 27, 28, 29"),
        ({"release": "28.0.x"}, "a point release such as"),
        ({"release": "26", "python": Path("python")}, "not both"),
        ({"python": Path("no/such/python")}, "is not a program"),
        ({"source": Path(__file__).parent}, "not a Neutron checkout"),
        ({"folder": Path("latin-\udce9")}, "names in UTF-8"),
        ({"transport": "rabbit://127.0.0.1/"}, "needs --database"),
        ({"database": "localhost"}, "must look like mysql"),
        ({"database": "sqlite:///mine.db"}, "must be MariaDB or MySQL"),
        ({"database": "mysql://127.0.0.1/", "transport": "amqp://127.0.0.1"}, "one RabbitMQ"),
        ({"config": {"DEFAULT": {"host": "a\nb"}}}, "host must be one line"),
        ({"config": {"OVN": {"ovn_nb_connection": "unix:/none"}}}, "--allow-database-changes"),
        ({"config": {"database": {"connection": "localhost"}}}, "must look like mysql"),
        ({"config": {"database": {"connection": "sqlite:///mine.db"}}}, "needs a whole path"),
    ],
)
def test_bad_settings_are_refused(fields, message):
    with pytest.raises(UserError, match=message), Lab(LabSettings(**fields)):
        pass


@pytest.mark.parametrize("service", ["database", "transport"])
def test_a_service_that_is_down_is_named_without_its_password(service):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"me:secret@127.0.0.1:{unheard.getsockname()[1]}/"
        transport = f"rabbit://{address}" if service == "transport" else None
        settings = LabSettings(database=f"mysql://{address}", transport=transport)
        with pytest.raises(UserError, match=r"cannot be used.*refused") as raised, Lab(settings):
            pass
    assert "secret" not in str(raised.value)


def test_a_folder_with_files_is_left_alone(tmp_path):
    (tmp_path / "neutron.conf").write_text("mine")
    with pytest.raises(UserError, match="is not empty"), Lab(LabSettings(folder=tmp_path)):
        pass
    assert (tmp_path / "neutron.conf").read_text() == "mine"


def test_a_failed_start_names_its_cause(lab_settings):
    settings = dataclasses.replace(lab_settings, service_plugins=["trunc"])
    with pytest.raises(UserError, match="trunc") as raised, Lab(settings):
        pass
    assert "\n" not in str(raised.value)
