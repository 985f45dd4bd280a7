"""Makes what the suite's operations work on."""

from neutron_perf.lab.client import Client, Resource


def networks(client: Client, count: int, **fields: object) -> list[Resource]:
    """Each with a subnet."""
    made = client.create_many("networks", [{"name": f"n{n}", **fields} for n in range(count)])
    client.create_many("subnets", [subnet_fields(network, n) for n, network in enumerate(made)])
    return made


def subnet_fields(network: Resource, number: int) -> Resource:
    return {"network_id": network["id"], "cidr": f"10.0.{number}.0/24", "ip_version": 4}


def ports(client: Client, on: list[Resource], **fields: object) -> list[Resource]:
    """One on each of these networks."""
    return client.create_many("ports", [{"network_id": net["id"], **fields} for net in on])
