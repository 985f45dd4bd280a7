"""Whose work a request is, behind a real Keystone."""

import dataclasses
import uuid

import openstack
import pytest
from keystoneauth1 import session, token_endpoint

from neutron_perf.counters.store.reader import CounterFolder
from neutron_perf.lab import Lab
from neutron_perf.probes.neutron.identity import program_of
from tests.lab.client import Api
from tests.probes.traces import eventually

pytestmark = pytest.mark.releases

LIBRARY = "python-neutronclient"
TERRAFORM = (
    "HashiCorp Terraform/1.4.4 (+https://www.terraform.io) Terraform Plugin SDK/2.30.0 "
    "Terraform Provider OpenStack/2.0.0 gophercloud/v1.13.0"
)


@pytest.mark.parametrize(
    ("agent", "name"),
    [
        (TERRAFORM, "terraform"),
        ("openstack-cloud-controller-manager/v1.31.0 gophercloud/v2.0.0", None),
        ("cluster-api-provider-openstack/v0.12.0 gophercloud/v2.0.0", None),
        ("gophercloud/v2.0.0", None),
        ("magnum-conductor keystoneauth1/5.20.0 python-requests/2.34.2", "magnum-conductor"),
        ("osc-lib/1.9.0 keystoneauth1/3.4.0", "openstack-cli"),
        ("openstack keystoneauth1/5.20.0", "openstacksdk"),
        ("nova/1", "nova/"),
    ],
)
def test_programs(agent, name):
    assert program_of({"HTTP_USER_AGENT": agent}) == (name or agent.partition("/")[0])


class Cloud:
    def __init__(self, lab, counters):
        self.lab, self.counters = lab, counters
        self.projects = {user: lab.project_id(user) for user in ("admin", "member", "service")}

    def user(self, name, project, *roles):
        """The token of a new user."""
        keystone = self.lab.keystone
        identity = openstack.connect(**keystone.login("admin"), load_yaml_config=False).identity
        user = identity.create_user(name=name, password=name, domain_id="default")
        for role in roles:
            identity.assign_project_role_to_user(
                self.projects[project], user, identity.find_role(role)
            )
        login = keystone.login(project)
        login["auth"] |= {"username": name, "password": name}
        return openstack.connect(**login, load_yaml_config=False).auth_token

    def booked(self, calls):
        """The project and client of each call. Each has its own operation or filters."""

        def rows():
            found = CounterFolder(self.counters).totals().tables["requests"]
            return {key[:2]: key[2:] for key in found if key[:2] in calls}

        eventually(lambda: rows().keys() == set(calls))
        names = {project: name for name, project in self.projects.items()}
        return {call: (names.get(project), client) for call, (project, client) in rows().items()}


@pytest.fixture(scope="module")
def cloud(lab_settings, tmp_path_factory):
    counters = tmp_path_factory.mktemp("counters")
    # As in older releases, any valid token passes for a service token.
    lax = {"keystone_authtoken": {"service_token_roles_required": False}}
    with Lab(
        dataclasses.replace(lab_settings, keystone=True, counters=counters, config=lax)
    ) as lab:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("no_proxy", "127.0.0.1")
            yield Cloud(lab, counters)
        assert "probe off" not in lab.logs["api"].read_text()


def test_services_are_named_and_their_calls_credited_only_where_that_is_certain(cloud):
    lab, expected = cloud.lab, {}
    member, admin = Api(lab, "member"), Api(lab)
    port = member.port_on_new_network()
    network, one = port["network_id"], f"ports/{port['id']}"
    admin.create("port", network_id=network, device_id="theirs")
    member.create("port", network_id=network, device_owner="network:dhcp", device_id="dhcp")
    router = member.create("router")["id"]
    nova = cloud.user("nova", "service", "service", "admin")
    lent = cloud.user("neutron", "service", "service", "admin")
    old = cloud.user("octavia", "service", "admin")
    impostor = cloud.user("ironic", "member", "member")
    theirs = member.headers["X-Auth-Token"]

    def call(request, project, client, token, service_token=None, body=None, headers=None):
        api = Api(lab)
        api.headers = {"X-Auth-Token": token, "User-Agent": LIBRARY, **(headers or {})}
        api.headers |= {"X-Service-Token": service_token} if service_token else {}
        method, path = request.split()
        api.succeed(method, path, body)
        path, _, query = path.partition("?")
        route = "/".join("{id}" if len(part) == 36 else part for part in path.split("/"))
        filters = ",".join(sorted(pair.partition("=")[0] for pair in query.split("&")))
        key = f"{method} /v2.0/{route}", filters
        assert key not in expected
        expected[key] = project, client

    call(f"GET {one}", "member", "nova", lent, nova)
    call(f"PUT {one}", "member", "nova", nova, body={"port": {"device_id": "vm"}})
    call("GET ports?device_id=vm&fields=id", "member", "octavia", old)
    call("GET ports?device_id=vm", "member", LIBRARY, lent)
    call(f"DELETE routers/{router}", "member", "nova", nova)
    body = {"security_group": {"project_id": cloud.projects["admin"]}}
    call("POST security-groups", "admin", "nova", nova, body=body)
    call("GET subnets", "member", "nova", theirs, nova)
    # Two projects' ports, none, and what others may use too.
    call(f"GET ports?network_id={network}", "service", "nova", nova)
    call("GET ports?name=none", "service", "nova", nova)
    call("GET ports?device_owner=network:dhcp", "service", "nova", nova)
    call(f"GET networks/{network}", "service", "nova", nova)
    # No name, header or token of a member's makes it a service. Nor is an admin one.
    claims = {"User-Agent": "nova", "X-Roles": "service", "X-Service-Roles": "service"}
    call("GET ports?device_id=theirs&fields=id&limit=9", "member", "nova/", theirs, headers=claims)
    call("GET ports?device_id=theirs&limit=9", "member", LIBRARY, impostor, impostor)
    call(f"GET ports?id={port['id']}", "admin", LIBRARY, admin.headers["X-Auth-Token"])
    call(f"DELETE {one}", "member", "nova", nova)
    rally = cloud.user("c_rally_1234abcd_secret00", "member", "member")
    call("GET floatingips", "member", "rally", rally)
    call("GET routers", "member", "tempest", cloud.user("tempest-Secret-1", "member", "member"))
    assert cloud.booked(expected) == expected


def test_the_sdk_as_a_script_and_as_horizon_calls_it(cloud):
    script = openstack.connect(**cloud.lab.keystone.login("member"), load_yaml_config=False)
    list(script.network.subnet_pools())
    token = token_endpoint.Token(cloud.lab.url, script.auth_token)
    horizon = openstack.connection.Connection(session=session.Session(token, original_ip="::1"))
    list(horizon.network.address_scopes())
    expected = {
        ("GET /v2.0/subnetpools", ""): ("member", "openstacksdk"),
        ("GET /v2.0/address-scopes", ""): ("member", "horizon"),
    }
    assert cloud.booked(expected) == expected


def test_resource_ids_turns_the_names_off(cloud):
    lab, token = cloud.lab, cloud.user(uuid.uuid4().hex, "service", "service", "admin")
    port = Api(lab, "member").port_on_new_network()
    lab.configure({"neutron_perf": {"resource_ids": False}})
    api = Api(lab)
    api.headers = {"X-Auth-Token": token}
    eventually(lambda: api.request("GET", "agents") and "changed" in lab.logs["api"].read_text())
    assert api.succeed("GET", f"ports?mac_address={port['mac_address']}")["ports"]
    call = "GET /v2.0/ports", "mac_address"
    assert cloud.booked([call]) == {call: (None, "")}
