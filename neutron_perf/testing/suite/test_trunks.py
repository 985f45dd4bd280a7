"""The three costs that grow with a trunk's subports."""

from neutron_perf.lab.bodies import subport_fields
from neutron_perf.lab.client import Resource
from neutron_perf.lab.settings import OVN
from neutron_perf.testing.counted_lab import CountedLab
from neutron_perf.testing.measurement import Measurement
from neutron_perf.testing.measuring import measure
from neutron_perf.testing.suite import building
from neutron_perf.testing.suite.runner import SIZES, SuitePerf

CASCADE = "bind all subports"
LIST = "list ports of the parent's device"
ADD = "add one subport"

# For each subport.
STOCK = {
    CASCADE: {"statements": 200},
    LIST: {"statements": 0, "objects": 9},
    ADD: {"statements": 0, "objects": 10},
}
PATCHED = {
    CASCADE: {"statements": 16},  # so few subports still share the cost of a chunk
    LIST: {"statements": 0, "objects": 1},
    ADD: {"statements": 0, "objects": 2},
}
# The subports come up in OVN's events, which belong to no request.
NO_OVSDB = {"statements": 0, "ovsdb_commands": 0, "idl_rows": 0}
ON_OVN = {CASCADE: NO_OVSDB, LIST: NO_OVSDB | {"objects": 9}, ADD: NO_OVSDB | {"objects": 11}}


def test_trunk_costs(lab: CountedLab, perf: SuitePerf) -> None:
    lab.agent.pause()  # Each step below is then the server's work alone.
    [network] = building.networks(lab.admin, 1)
    _measure_trunk(lab, network, 1)  # to warm up
    measured = {size: _measure_trunk(lab, network, size) for size in SIZES}
    with_agent = PATCHED if lab.settings.patched else STOCK
    for name, limits in (ON_OVN if lab.settings.backend == OVN else with_agent).items():
        perf.judge(name, {size: measured[size][name] for size in SIZES}, limits)


def _measure_trunk(lab: CountedLab, network: Resource, size: int) -> dict[str, Measurement]:
    parent, *others = building.ports(lab.admin, [network] * (size + 2))
    spare, *subports = (subport_fields(port["id"], vlan) for vlan, port in enumerate(others, 1))
    trunk = lab.admin.create("trunks", port_id=parent["id"], sub_ports=subports)

    measured = {}
    if lab.settings.backend == OVN:  # whose driver binds the subports together with the parent
        with measure(CASCADE) as measured[CASCADE]:
            device = lab.boot(parent["id"])["device_id"]
        assert lab.admin.show("trunks", trunk["id"])["status"] == "ACTIVE"
    else:
        device = lab.boot(parent["id"])["device_id"]
        with measure(CASCADE) as measured[CASCADE]:
            bound = lab.agent.call("update_subport_bindings", parent_port_id=parent["id"]).result
        assert len(bound[trunk["id"]]) == size
    with measure(LIST) as measured[LIST]:
        [listed] = lab.admin.list("ports", device_id=device)
    assert len(listed["trunk_details"]["sub_ports"]) == size
    with measure(ADD) as measured[ADD]:
        lab.admin.request("PUT", f"trunks/{trunk['id']}/add_subports", {"sub_ports": [spare]})
    return measured
