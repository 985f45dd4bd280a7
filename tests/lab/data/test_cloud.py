"""A filled lab must be a cloud that Neutron could have made."""

import dataclasses
import ipaddress
from collections import Counter

import pytest
import sqlalchemy

from neutron_perf.basics.errors import UserError
from neutron_perf.lab import Lab, LabSettings
from neutron_perf.lab.data import samples, tables
from neutron_perf.lab.services import database
from neutron_perf.lab.settings import MAX_FILL
from neutron_perf.traces.trace_reader import read_traces
from neutron_perf.workloads.runner.settings import settings_of
from tests.lab.client import Api

PORTS = 40
CHANGE = {"description": "changed"}
# In an order in which they can be deleted.
COLLECTIONS = (
    *("floatingips", "trunks", "routers", "ports", "rbac-policies", "subnets", "networks"),
    *("qos/policies", "security-group-rules", "security-groups", "agents"),
)


@pytest.fixture(
    scope="module",
    params=[
        pytest.param("sqlite", marks=pytest.mark.releases),
        pytest.param("mariadb", marks=pytest.mark.slow),
    ],
)
def running(request, lab_settings):
    url = request.getfixturevalue("database_url") if request.param == "mariadb" else None
    with Lab(dataclasses.replace(lab_settings, fill=PORTS, database=url)) as lab:
        yield lab


@pytest.fixture
def filled(running):
    running.reset()
    return running


def listed(api, collection, query=""):
    answer = api.succeed("GET", f"{collection}?{query}")
    return answer[collection.rpartition("/")[2].replace("-", "_")]


def contents(lab):
    """But for the agents, whose heartbeats a reset renews."""
    found = database.snapshot(lab.database_url)
    return {table: Counter(rows) for table, rows in found.items() if table != "agents"}


def column(lab, query):
    with tables.opened(lab.database_url) as opened:
        return opened.column(query)


def require_consistent(lab):
    """What the database would have checked, and what Neutron keeps true by itself."""
    inspector = sqlalchemy.inspect(
        sqlalchemy.create_engine(lab.database_url, poolclass=sqlalchemy.NullPool)
    )
    with tables.opened(lab.database_url) as opened:
        read = opened.column
        for (_, table), keys in inspector.get_multi_foreign_keys().items():
            for key in keys:
                ours, theirs = key["constrained_columns"][0], key["referred_columns"][0]
                wanted = set(read(f"SELECT {ours} FROM {table}")) - {None}
                assert wanted <= set(read(f"SELECT {theirs} FROM {key['referred_table']}")), table
        for kind, number in (("vxlan", "vxlan_vni"), ("vlan", "vlan_id")):
            used = f"SELECT segmentation_id FROM networksegments WHERE network_type = '{kind}'"
            allocated = f"SELECT {number} FROM ml2_{kind}_allocations WHERE allocated"
            assert sorted(read(used)) == sorted(read(allocated))
        ipam = "ipamallocations JOIN ipamsubnets ON id = ipam_subnet_id"
        order = "ORDER BY ip_address,"
        for ours, theirs in (("ip_address", "ip_address"), ("subnet_id", "neutron_subnet_id")):
            assert read(f"SELECT {ours} FROM ipallocations {order} subnet_id") == read(
                f"SELECT {theirs} FROM {ipam} {order} neutron_subnet_id"
            )
        for unique in (
            "mac_address FROM ports",
            "floating_ip_address FROM floatingips",
            "ip_address FROM ml2_vxlan_endpoints",
            "device_id FROM ports WHERE device_owner = 'compute:nova'",
        ):
            assert max(Counter(read(f"SELECT {unique}")).values()) == 1, unique


def test_everything_is_listed_and_fits_together(filled):
    api = Api(filled)
    found = {collection: listed(api, collection) for collection in COLLECTIONS}
    assert [collection for collection in COLLECTIONS if not found[collection]] == []
    assert len(found["ports"]) == settings_of(filled).fill == filled.cloud.ports
    assert {port["device_owner"] for port in found["ports"]} == {
        *("compute:nova", "trunk:subport", "network:dhcp", "network:floatingip"),
        *("network:router_gateway", "network:router_interface"),
    }
    for feature in ("tags", "qos_policy_id", "allowed_address_pairs"):
        assert any(port[feature] for port in found["ports"]), feature
    assert any(port["fixed_ips"][1:] for port in found["ports"])

    ranges = {subnet["id"]: ipaddress.ip_network(subnet["cidr"]) for subnet in found["subnets"]}
    owners = {group["id"]: group["project_id"] for group in found["security-groups"]}
    hosts = {port: host.name for host in filled.cloud.hosts for port in host.port_ids}
    for port in found["ports"]:
        for fixed in port["fixed_ips"]:
            assert ipaddress.ip_address(fixed["ip_address"]) in ranges[fixed["subnet_id"]]
        assert {owners[group] for group in port["security_groups"]} <= {port["project_id"]}
        if port["device_owner"] != "network:floatingip":
            bound = (port["status"], port["binding:vif_type"], port["binding:host_id"])
            assert bound == ("ACTIVE", "ovs", hosts[port["id"]])
    assert {each["status"] for kind in ("trunks", "floatingips") for each in found[kind]} == {
        "ACTIVE"
    }
    require_consistent(filled)


def test_a_member_sees_only_what_is_shared_with_everyone(filled):
    member, cloud = Api(filled, "member"), filled.cloud
    assert listed(member, "ports") == []
    shared = {network["id"] for network in listed(member, "networks")}
    assert shared == {cloud.external_network_id, cloud.shared_network_id}
    assert listed(Api(filled, f"member:{cloud.projects[0]}"), "ports")


def test_a_lookup_by_foreign_key_uses_an_index_and_the_tables_are_analysed(filled):
    lookup = "SELECT * FROM securitygrouprules WHERE remote_group_id = 'none'"
    with sqlalchemy.create_engine(filled.database_url).connect() as connection:
        if connection.dialect.name == "sqlite":
            plan = connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {lookup}").one().detail
            assert "USING INDEX" in plan
            assert "ports" in column(filled, "SELECT tbl FROM sqlite_stat1")
        else:
            assert connection.exec_driver_sql(f"EXPLAIN {lookup}").one().key


def test_the_agents_get_what_is_scheduled_to_them(filled):
    agents = {agent["id"]: agent for agent in listed(Api(filled), "agents")}
    for host in filled.cloud.hosts:
        assert {(agents[each]["host"], agents[each]["alive"]) for each in host.agents.values()} == {
            (host.name, True)
        }
        configurations = agents[host.agents[samples.OVS_AGENT]]["configurations"]
        assert configurations["tunneling_ip"] == host.tunnel_ip
    node = max(filled.cloud.hosts, key=lambda host: len(host.router_ids))

    def ask(method, **arguments):
        return filled.agent.call(method, host=node.name, **arguments).result

    routers = ask("sync_routers", router_ids=node.router_ids)
    assert sorted(router["id"] for router in routers) == sorted(node.router_ids)
    assert all(router["gw_port"] for router in routers)
    assert {network["id"] for network in ask("get_active_networks_info")} >= {*node.network_ids}
    assert ask("get_device_details", device=node.port_ids[0])["network_type"] == "vlan"


def test_new_networks_and_addresses_can_be_allocated(filled):
    owner = Api(filled, f"member:{filled.cloud.projects[0]}")
    Api(filled).boot(owner.port_on_new_network()["id"])
    network = listed(owner, "networks", f"project_id={filled.cloud.projects[0]}&name=network-1")[0]
    port = owner.create("port", network_id=network["id"])
    owner.create("port", network_id=filled.cloud.shared_network_id)
    outside = filled.cloud.external_network_id
    owner.create("floatingip", floating_network_id=outside, port_id=port["id"])
    taken = {"network_id": network["id"], "fixed_ips": [{"ip_address": "10.128.1.2"}]}
    assert owner.request("POST", "ports", {"port": taken}).status_code == 409
    assert filled.agent.failures() == []
    require_consistent(filled)


def test_everything_can_be_changed_and_deleted_and_a_reset_brings_it_back(filled):
    before, api = contents(filled), Api(filled)
    for collection in COLLECTIONS:
        kind = collection.rpartition("/")[2].replace("-", "_").replace("ies", "y").removesuffix("s")
        found = listed(api, collection)
        # Copies of one part differ only in their values, so one of each kind is changed.
        for each in {each.get("device_owner"): each for each in found}.values():
            if collection not in ("rbac-policies", "security-group-rules"):  # which have none
                changed = api.succeed("PUT", f"{collection}/{each['id']}", {kind: CHANGE})
                assert changed[kind]["description"] == CHANGE["description"]
        if collection == "security-group-rules":
            found = found[-2:]  # the others go with their groups
        for each in found:
            if collection == "trunks":
                api.update("port", each["port_id"], **{"binding:host_id": ""})
            if collection == "routers":
                query = f"device_id={each['id']}&device_owner=network:router_interface"
                for port in listed(api, "ports", query):
                    path = f"routers/{each['id']}/remove_router_interface"
                    api.succeed("PUT", path, {"port_id": port["id"]})
            api.succeed("DELETE", f"{collection}/{each['id']}")

    left = {table for table, rows in contents(filled).items() if rows}
    assert left.isdisjoint({"ports", "networks", "ipamallocations", "ipamsubnets", "tags"})
    assert column(filled, "SELECT vxlan_vni FROM ml2_vxlan_allocations WHERE allocated") == []
    with pytest.raises(UserError, match="reset the lab first"):
        filled.fill(filled.cloud.ports + 1)
    filled.reset()
    assert contents(filled) == before


@pytest.mark.slow
def test_it_grows_round_what_others_made_into_the_cloud_that_a_new_lab_has(lab_settings):
    def cloud_of(lab):
        return {
            query: sorted(column(lab, f"SELECT {query}"))
            for query in ("id FROM ports", "mac_address FROM ports", "id FROM securitygrouprules")
        }

    with Lab(dataclasses.replace(lab_settings, fill=PORTS)) as lab:
        api = Api(lab)
        # The address that the cloud would take next.
        used = column(lab, "SELECT ip_address FROM ipallocations WHERE ip_address LIKE '198.%'")
        address = str(max(map(ipaddress.ip_address, used)) + 1)
        outside = lab.cloud.external_network_id
        own = api.create("port", network_id=outside, fixed_ips=[{"ip_address": address}])
        lab.fill(3000)
        assert api.show("port", own["id"]) == own
        assert column(lab, "SELECT COUNT(*) FROM ports") == [3001]
        require_consistent(lab)
        with pytest.raises(UserError, match="can only grow"):
            lab.fill(2999)
        lab.reset()
        grown = cloud_of(lab)
    with Lab(dataclasses.replace(lab_settings, fill=3000)) as lab:
        assert cloud_of(lab) == grown
        sizes = Counter(column(lab, "SELECT project_id FROM ports WHERE project_id != ''"))
    assert max(sizes.values()) > 20 * min(sizes.values())


def test_a_filled_cloud_grows(filled):
    """A little, because the other tests of this lab may come later."""
    ports = filled.cloud.ports + 1
    own = Api(filled, "member").create("network", name="own")
    filled.fill(ports)
    assert column(filled, "SELECT COUNT(*) FROM ports") == [ports]
    assert Api(filled, "member").show("network", own["id"])["name"] == "own"
    require_consistent(filled)


@pytest.mark.slow
def test_a_lab_with_no_service_plugins_is_filled_and_traces_only_its_user(lab_settings):
    bare = {"service_plugins": (), "extension_drivers": (), "sample_rate": 1.0}
    bare["config"] = {"neutron_perf": {"exclude": "start-up *"}}
    with Lab(dataclasses.replace(lab_settings, fill=PORTS, **bare)) as lab:
        assert len(listed(Api(lab), "ports")) == PORTS
        lab._supervisor.wait_until(lambda: any(lab.trace_folder.glob("*.json")), "a trace")
        names = [span.name for trace in read_traces([lab.trace_folder]) for span in trace.roots]
    assert names == ["GET /v2.0/ports"]


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"fill": 10, "backend": "ovs"}, "a real agent would know nothing"),
        ({"fill": 50_001, "backend": "ovn"}, "at most 50,000"),
        ({"fill": 10, "allow_database_changes": True}, "a database of the lab's own"),
        ({"fill": MAX_FILL + 1}, "at most 500,000"),
        ({"fill": -1}, "whole number"),
        ({"fill": "2000"}, "whole number"),
    ],
)
def test_what_cannot_be_filled_is_refused_before_anything_starts(settings, reason):
    with pytest.raises(UserError, match=reason), Lab(LabSettings(**settings)):
        pass


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"config": {"ml2": {"type_drivers": "vxlan"}}}, "400 to POST networks.*vlan"),
        ({"config": {"DEFAULT": {"agent_down_time": 1}}}, "could not bind a port"),
    ],
)
def test_settings_under_which_neutron_makes_no_sample_are_named(settings, reason):
    with pytest.raises(UserError, match=reason), Lab(LabSettings(fill=1, **settings)):
        pass


@pytest.mark.slow
def test_two_fills_on_mariadb_give_each_resource_the_same_id(database_url):
    def ids():
        with Lab(LabSettings(fill=60, database=database_url)) as lab:
            with database.reader(lab.database_url) as read:
                found = [
                    read(f"SELECT id FROM {table} ORDER BY standard_attr_id")
                    for table in ("networks", "subnets", "ports", "securitygrouprules")
                ]
            # Only the fill's samples had rising ids.
            assert not Api(lab).create("network")["id"].startswith("80000")
            return found

    assert ids() == ids()


def test_an_empty_lab_cannot_grow():
    with pytest.raises(UserError, match="started with a fill"):
        Lab().fill(10)
