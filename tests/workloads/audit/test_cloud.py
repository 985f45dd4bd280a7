import contextlib

import pytest

from neutron_perf.lab import Lab
from neutron_perf.lab.client import Client
from neutron_perf.lab.data import tables
from neutron_perf.lab.data.parts import RECOUNTED
from neutron_perf.workloads.audit.cloud import Cloud


def contents(lab, admin, copy_rows):
    lab.agent.pause()
    cloud = Cloud(lab, admin, copy_rows=copy_rows)
    cloud.grow_to(3)
    with tables.opened(lab.database_url) as database:
        names = set(database.names()) - set(RECOUNTED)
        rows = {name: len(list(database.rows(name))) for name in names}
    hubs = cloud.hubs
    return {
        "rows": rows,
        "subnets": sorted(subnet["cidr"] for subnet in admin.list("subnets")),
        "servers": [sorted(admin.show("ports", port)["tags"]) for port in cloud.servers],
        "subports": sorted(
            port["segmentation_id"] for port in admin.show("trunks", hubs["trunks"])["sub_ports"]
        ),
        "interfaces": len(admin.list("ports", device_id=hubs["routers"])),
        "floating": sorted(each["floating_ip_address"] for each in admin.list("floatingips")),
        "shares": sorted(each["target_tenant"] for each in admin.list("rbac-policies")),
    }


@pytest.mark.slow
def test_copies_give_the_cloud_that_the_api_gives():
    with Lab() as lab, contextlib.closing(Client(lab.url, lab.headers())) as admin:
        made = contents(lab, admin, copy_rows=False)
        lab.reset()
        assert contents(lab, admin, copy_rows=True) == made
    assert made["subports"] == [1, 2, 250]
