"""Writes a regression test for a finding.

A trace holds no bodies and no values. So the test makes many of each resource that the finding
mentions, and then a request of the same kind.
"""

import re
from textwrap import indent
from typing import NamedTuple

from neutron_perf.explaining.claims import Level
from neutron_perf.explaining.detectors import DETECTORS
from neutron_perf.explaining.finding import NOWHERE, Finding
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Span

SIZE = 20
FILL = 2000

# The kinds that one request shows on any machine.
_COUNTED = {each.KIND.name for each in DETECTORS if Level.WAIT < each.KIND.level < Level.SIZE}
_COUNTED.remove("slow-statement")
_NEED_A_CLOUD = ("scan", "cloud-growth")
_CLOUD = f"""\
@pytest.fixture
def neutron_lab_settings():
    return LabSettings(fill={FILL})  # add source=Path(...) for a checkout


"""

_NETWORKS = """\
networks = admin.create_many("networks", [{{"shared": True{qos}}}]{count})
ranges = [{{"network_id": n["id"], "cidr": f"10.{{i}}.0.0/16"}} for i, n in enumerate(networks)]
subnets = admin.create_many("subnets", [{{"ip_version": 4, **each}} for each in ranges])
ports = member.create_many("ports", [{{"network_id": n["id"]}} for n in networks{more}])
network, subnet, port = networks[0], subnets[0], ports[0]"""
_POLICY = 'policy = admin.create("qos/policies", name="shared", shared=True)'
# What else to make, by the words that call for it.
_PARTS = {
    "security.?group": """\
groups = [member.create("security-groups") for _ in range(5)]
security_group = groups[0]
rule = {"security_group_id": security_group["id"], "direction": "ingress", "protocol": "tcp"}
rules = [{**rule, "port_range_min": n, "port_range_max": n} for n in range(1, 5 * size)]
security_group_rule = member.create_many("security-group-rules", rules)[0]
for each in ports:
    member.update("ports", each["id"], security_groups=[group["id"] for group in groups])""",
    r"\btags?\b": """\
for each in ports:
    member.request("PUT", f"ports/{each['id']}/tags", {"tags": [f"t{n}" for n in range(size)]})""",
    "router": """\
router = admin.create("routers")
for each in subnets:
    interface = {"subnet_id": each["id"]}
    admin.request("PUT", f"routers/{router['id']}/add_router_interface", interface)""",
    "trunk|subport": """\
spare, *subports = (
    {"port_id": each["id"], "segmentation_type": "vlan", "segmentation_id": vlan}
    for vlan, each in enumerate(ports[1:], 1)
)
trunk = member.create("trunks", port_id=port["id"], sub_ports=subports)
lab.agent.pause()  # or it would bind every subport""",
}
_BOOT_ONE = 'port = lab.boot(port["id"])'
_BOOT_ALL = 'ports = [lab.boot(each["id"]) for each in ports]'

_RESOURCES = re.compile("network|subnet|port|router|trunk|security_group(_rule)?")
_FILTERS = ("id", "name", "network_id", "device_id", "mac_address", "project_id", "tenant_id")
_IDS = '[each["id"] for each in ports]'
_ON_TRUNK = '{client}.request("PUT", f"trunks/{trunk[\'id\']}/%s", {"sub_ports": %s})'
_WRITES = {
    "POST /v2.0/networks": '{client}.create("networks")',
    "POST /v2.0/ports": '{client}.create("ports", network_id=network["id"])',
    "POST /v2.0/routers": '{client}.create("routers")',
    "POST /v2.0/security-groups": '{client}.create("security-groups")',
    "POST /v2.0/security-group-rules": '{client}.create("security-group-rules", **rule)',
    "POST /v2.0/subnets": 'admin.create("subnets", **ranges[0] | {"cidr": "192.0.2.0/24"}, '
    "ip_version=4)",
    "PUT /v2.0/trunks/{id}/add_subports": _ON_TRUNK % ("add_subports", "[spare]"),
    "PUT /v2.0/trunks/{id}/remove_subports": _ON_TRUNK % ("remove_subports", "subports"),
}
_CALLS = {
    "bulk_pull": f'resource_type="Port", filter_kwargs={{"id": {_IDS}}}',
    "get_active_networks_info": "",
    "get_device_details": 'device=port["id"]',
    "get_devices_details_list": f"devices={_IDS}",
    "get_devices_details_list_and_failed_devices": f"devices={_IDS}",
    "get_network_info": 'network_id=network["id"]',
    "security_group_info_for_devices": f"devices={_IDS}",
    "security_group_rules_for_devices": f"devices={_IDS}",
    "sync_routers": 'router_ids=[router["id"]]',
    "update_device_list": f"devices_up={_IDS}, devices_down=[]",
    "update_subport_bindings": 'parent_port_id=port["id"]',
}
_REST = re.compile(r"(GET|PUT|DELETE) /v2\.0/([a-z-]+)(/\{id\})?")


class StarterTest(NamedTuple):
    code: str
    remark: str


def starter_test(finding: Finding, spans: list[Span]) -> StarterTest:
    """`spans` are those of its request, the root first."""
    remark = "A trace holds no request bodies, so the test guesses its data. Check that it fails."
    request = _request(finding.operation, spans)
    if request is None:
        remark = "A trace holds no request bodies. Put the request where the test says so."
        request = f"pytest.fail({f'make the request here: {finding.operation}'!r})"
    imports, check = _check(finding)
    if finding.kind not in _COUNTED and not finding.growth:
        remark += " This finding is about time, and a test can hold only a count behind it."
    if fixture := _CLOUD * (finding.kind in _NEED_A_CLOUD):
        imports = f"from neutron_perf.lab import LabSettings\n{imports}"
    if "pytest." in fixture + request:
        imports = f"import pytest\n\n{imports}"
    title = f"{finding.kind} in {finding.where.function or finding.operation.lower()}"
    name = "_".join(re.findall("[A-Za-z0-9]+", title))
    code = f"""\
{imports}


{fixture}def test_no_{name}(neutron_lab):
    lab, admin, member = neutron_lab, neutron_lab.admin, neutron_lab.member

    def build(size):
        lab.reset()
{indent(_data(finding, request), " " * 8)}
        lab.settle()
        return lambda: {request}

{indent(check, " " * 4)}"""
    return StarterTest(code, remark)


def _data(finding: Finding, request: str) -> str:
    places = (finding.where, *finding.also, *finding.stack[: len(finding.stack) // 2])
    joined = finding.statement if finding.kind == "row-explosion" else ""
    words = " ".join(map(str, [request, finding.subject, finding.declaration, joined, *places]))
    parts = [code for word, code in _PARTS.items() if re.search(word, words, re.IGNORECASE)]
    is_trunk = any("subports" in code for code in parts)
    has_policy = "qos" in words.lower()
    networks = _NETWORKS.format(
        qos=', "qos_policy_id": policy["id"]' * has_policy,
        count="" if is_trunk else " * size",
        more=" * (size + 2)" * is_trunk,
    )
    if "sync_routers" in request:
        parts.insert(0, 'lab.agent.register("L3 agent")')
    if is_trunk or "device_id" in request:
        parts.append(_BOOT_ONE)
    elif "agent.call" in request:
        parts.append(_BOOT_ALL)
    return "\n".join([*[_POLICY] * has_policy, networks, *parts])


def _request(operation: str, spans: list[Span]) -> str | None:
    if (method := operation.removeprefix("rpc ")) in _CALLS:
        return f'lab.agent.call("{method}", {_CALLS[method]})'.replace(", )", ")")
    # Neutron filters by project for all but an admin.
    texts = (span.text(tag.DB_STATEMENT) for span in spans)
    client = "member" if any("project_id = ?" in text for text in texts) else "admin"
    if operation in _WRITES:
        return _WRITES[operation].replace("{client}", client)
    if not (rest := _REST.fullmatch(operation)):
        return None
    method, collection, has_id = rest.groups()
    one = collection.replace("-", "_").removesuffix("s")
    if not _RESOURCES.fullmatch(one):
        return None
    if not has_id:
        keys = spans[0].text(tag.QUERY_KEYS).split(",")
        filters = [f', {key}={one}["{key}"]' for key in _FILTERS if key in keys]
        filters += [', fields="id"'] * ("fields" in keys)
        return f'{client}.list("{collection}"{"".join(filters)})' if method == "GET" else None
    client = "admin" if one == "router" or (method != "GET" and "net" in one) else client
    call = {"GET": "show", "PUT": "update", "DELETE": "delete"}[method]
    change = ', description="new"' * (method == "PUT")
    return f'{client}.{call}("{collection}", {one}["id"]{change})'


def _check(finding: Finding) -> tuple[str, str]:
    """Its imports, and its lines."""
    is_a_read = finding.kind == "n-plus-one" and finding.operation.startswith("GET ")
    if finding.kind not in _COUNTED or is_a_read:
        limits: dict[str, float | None] = {"statements": 0, "rows": None, "objects": None}
        if (growth := finding.growth) and not is_a_read:
            limits = {**limits, "statements": None, growth.measure: round(growth.per_item / 2, 2)}
        given = ", ".join(f"{name}={limit}" for name, limit in limits.items())
        check = f"assert_growth(build, lambda request: request(), {given})"
        return "from neutron_perf.testing import assert_growth", check
    is_it = f"each.operation == {finding.operation!r}"
    if finding.where != NOWHERE:
        is_it = f"{finding.where.function!r} in [at.function for at in each.stack]"
    return (
        "from neutron_perf import explain\nfrom neutron_perf.testing import measure",
        f"""\
request = build({SIZE})
with measure() as cost:
    request()
found = [each for each in explain(cost.trace) if each.kind == {finding.kind!r}]
found = [each for each in found if {is_it}]
assert not found, found[0].summary""",
    )
