"""What others may not see or do, and what is wrong. A check that a change loses shows here."""

from collections.abc import Iterator
from functools import partial

from neutron_perf.lab.bodies import rule_fields, subport_fields
from neutron_perf.lab.client import member_key
from neutron_perf.trial.requests.model import Request
from neutron_perf.trial.requests.shapes import BOOTED, NEIGHBOUR, STRANGER, Shape, create
from neutron_perf.workloads.audit.operations import RESOURCES

UNKNOWN = "00000000-0000-4000-8000-000000000000"


def refusals(shape: Shape) -> Iterator[list[Request]]:
    reader = f"reader:{shape.project}"
    for resource, collection in RESOURCES.items():
        key, many = member_key(collection), resource.replace("-", " ")
        path, change = f"{collection}/${key}", {key: {"description": "not allowed"}}
        yield [
            Request(NEIGHBOUR, "GET", collection, operation=f"list {many}"),
            Request(STRANGER, "GET", collection),
            Request(STRANGER, "GET", path, may_fail=True),
            *(
                []
                if key == "security_group_rule"
                else [Request(reader, "PUT", path, change, may_fail=True)]
            ),
            Request(NEIGHBOUR, "DELETE", path, may_fail=True),
        ]

    ask = partial(Request, shape.member, operation="refuse request", may_fail=True)
    make = partial(create, shape.member, operation="refuse request", may_fail=True, keeps="")
    taken = {"network_id": "$network", "fixed_ips": [{"ip_address": "$port_address"}]}
    in_use = ("networks", "subnets", "ports", "routers", "security-groups", "subnetpools")
    yield [
        *(ask("DELETE", f"{collection}/${member_key(collection)}") for collection in in_use),
        ask("GET", f"ports/{UNKNOWN}"),
        ask("GET", "ports?no_such_filter=1"),
        ask("PUT", "ports/$spare", {"port": BOOTED}),
        ask("PUT", "ports/$spare", {"port": {"port_security_enabled": False}}),
        ask("PUT", "trunks/$trunk/add_subports", {"sub_ports": [subport_fields("$spare", 1)]}),
        ask("PUT", "routers/$router/add_router_interface", {"subnet_id": "$subnet"}),
        ask("PUT", "routers/$router/remove_router_interface", {"subnet_id": "$subnet"}),
        make("ports", taken),
        make("ports", {"network_id": UNKNOWN}),
        make("subnets", shape.subnet_fields(100) | {"gateway_ip": shape.address(100, 0)}),
        make("networks", {"shared": True}),
        make("trunks", {"port_id": "$port"}),
        make("security-group-rules", rule_fields("$security_group", 22)),
        make("floatingips", {"floating_network_id": "$network"}),
        make("qos/policies", {}),
    ]
