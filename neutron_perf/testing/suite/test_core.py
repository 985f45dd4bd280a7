"""Create, show, list, update and delete of the core resources, as a project member."""

from neutron_perf.lab.client import Resource, member_key
from neutron_perf.testing.counted_lab import CountedLab
from neutron_perf.testing.suite import building
from neutron_perf.testing.suite.runner import SuitePerf


def test_life_cycles(lab: CountedLab, perf: SuitePerf) -> None:
    # A lost filter or a bad join shows only where there are other rows to fetch.
    client = lab.member
    for owner in (lab.admin, client):
        [network] = building.networks(owner, 1)
        building.ports(owner, [network, network])
        owner.create("routers")

    fields: dict[str, Resource] = {
        "ports": {"network_id": network["id"]},
        "subnets": building.subnet_fields(network, 10),
        "networks": {},
        "routers": {},
        "security-groups": {"name": "new"},
    }
    for collection in fields:
        kind = member_key(collection).replace("_", " ")
        with perf.baseline(f"create {kind}"):
            made = client.create(collection, **fields[collection])
        with perf.baseline(f"show {kind}"):
            client.show(collection, made["id"])
        with perf.baseline(f"list {kind}s"):
            client.list(collection)
        with perf.baseline(f"update {kind}"):
            client.update(collection, made["id"], name="renamed")
        with perf.baseline(f"delete {kind}"):
            client.delete(collection, made["id"])
