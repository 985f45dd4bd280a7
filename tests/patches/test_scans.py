"""On MariaDB, patched lists ignore the size of the cloud."""

import pytest

from neutron_perf.lab import Lab, LabSettings
from neutron_perf.lab.client import Client
from neutron_perf.workloads.audit import fill_operations
from neutron_perf.workloads.audit.cloud import NEIGHBOUR_PROJECT, Cloud
from neutron_perf.workloads.audit.operations import RESOURCES, Call

pytestmark = pytest.mark.slow

FILLS = (1000, 10_000)
REFUSED = "list ports by changed_since"
STILL_GROWING = {
    "list ports by fixed_ips ip_address_substr as admin",
    "list ports by revision_number, one page as admin",
}
# The database prefers a scan of a table of a few rows, whatever its indexes.
FEW_ROWS = 20
# The made-up cloud has none of these, so the test makes them.
SHAREABLE = {
    "address-scopes": ("address_scope", {"ip_version": 4}),
    "subnetpools": ("subnetpool", {"prefixes": ["10.0.0.0/16"]}),
    "address-groups": ("address_group", {"addresses": ["10.0.0.0/24"]}),
}


@pytest.fixture(scope="module")
def filled(database_url):
    settings = LabSettings(
        patched=True,
        database=database_url,
        fill=FILLS[0],
        service_plugins=(
            *LabSettings.service_plugins,
            "neutron_perf.server.cold_policy.ColdPolicyPlugin",
        ),
    )
    with Lab(settings) as lab:
        lab.agent.pause()
        yield lab


def the_audits_lists(lab):
    """All of a member's, and an admin's of ports."""
    admin = Client(lab.url, lab.headers())
    cloud = Cloud(lab, admin, copy_rows=False)
    cloud.grow_to(1)
    fill_operations.name_what_is_sought(cloud)
    ingress = {"direction": "ingress"}
    calls = [("member", Call("list", "list ingress", "GET", "security-group-rules", query=ingress))]
    for resource, collection in RESOURCES.items():
        own = admin.show(collection, cloud.hubs[collection])
        for role in ("member", "admin") if resource == "ports" else ("member",):
            calls += [(role, call) for call in fill_operations.lists(resource, own, role)]
    return {
        f"{call.label} as {role}": (getattr(cloud, role), call)
        for role, call in calls
        if call.label != REFUSED
    }


def examined(lists):
    return {
        name: client.request("GET", call.path, query=call.query, trace=True).timing["examined"]
        for name, (client, call) in lists.items()
    }


def grown(small, large):
    return {
        name: (small[name], large[name])
        for name in small
        if large[name] >= 1.5 * small[name] + FEW_ROWS
    }


def test_ten_times_the_other_projects_adds_less_than_half(filled):
    lists = the_audits_lists(filled)
    small = examined(lists)
    filled.fill(FILLS[1])
    found = grown(small, examined(lists))
    assert found.keys() == STILL_GROWING, found


def share_one_of_each(admin, project):
    for collection, (kind, fields) in SHAREABLE.items():
        made = admin.create(collection, project_id=project, name=kind, **fields)
        admin.create(
            "rbac-policies",
            project_id=project,
            object_type=kind,
            object_id=made["id"],
            action="access_as_shared",
            target_tenant=NEIGHBOUR_PROJECT,
        )


def shareable_lists_that_grow(lab):
    admin = Client(lab.url, lab.headers())
    member = admin.acting_as(lab.headers("member"))
    lists = {
        path: (member, Call("list", path, "GET", path)) for path in (*SHAREABLE, "rbac-policies")
    }
    share_one_of_each(admin, lab.project_id("member"))
    figures = []
    for others in (range(20), range(20, 200)):
        for number in others:
            share_one_of_each(admin, f"f{number:031x}")
        figures.append(examined(lists))
    print("patched" if lab.patches else "stock", *figures)
    return grown(*figures).keys()


def test_pools_scopes_and_address_groups_grow_only_on_stock(filled, database_url):
    assert not shareable_lists_that_grow(filled)
    with Lab(LabSettings(database=database_url)) as stock:
        assert shareable_lists_that_grow(stock) >= SHAREABLE.keys()
