"""Many subports at once: stock and patched Neutron store, refuse and show the same."""

import pytest

from tests.patches.many_subports import ManySubports, subport
from tests.patches.trunk_faults import planted
from tests.patches.twins import Twins


def test_many_subports_and_the_first_fault_among_them(stock_lab, patched_lab):
    with Twins(stock_lab, patched_lab) as twins:
        many = ManySubports(twins, 4, "vxlan")
        *others, good = many.subports
        used = many.trunk(others)
        path = f"trunks/{used['id']}"
        for name, shown in (("hooked", 2), ("plain", 3)):
            assert twins.request("member", "PUT", path, {"trunk": {"name": name}})
            assert len(twins.request("member", "GET", path)["trunk"]["sub_ports"]) == shown
        with planted(patched_lab, "blind extender"), pytest.raises(AssertionError) as failure:
            twins.request("member", "GET", path)
        differences = [line for line in str(failure.value).splitlines() if ": stock " in line]
        assert differences and all("/dict/sub_ports/" in line for line in differences)

        faults = many.faults(used)
        empty, parent = many.trunk([]), many.port()
        for fault, later in zip(faults, faults[1:] + faults[:1], strict=True):
            assert many.change(empty, "add", [good, fault, later]) is None
        for fault in faults[::2]:
            body = {"trunk": {"port_id": parent, "sub_ports": [good, fault]}}
            assert twins.request("member", "POST", "trunks", body) is None
        narrow = many.trunk([], many.network(mtu=1300))
        assert many.change(narrow, "add", [faults[4], good]) is None
        assert many.change(narrow, "add", [good, faults[4]]) is None
        assert many.change(used, "add", [good, subport(parent, 3)]) is None

        assert many.change(used, "remove", [*others, good]) is None
        assert many.change(used, "remove", others[:2])["sub_ports"] == others[2:]
        assert len(many.change(used, "add", [good, *others[:2]])["sub_ports"]) == 4
        for trunk in (used, empty, narrow):
            many.delete(trunk)
    assert twins.seen["extender", "trunks"]
