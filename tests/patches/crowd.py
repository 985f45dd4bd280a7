"""Thousands of networks that one project can see, and lists that give only a few of them."""

import collections
import uuid

from neutron_perf.lab import identity
from tests.patches.ownership import SHARED, Rows

NETWORKS = 4900
OWNERS = {"shared": "f" * 32, "own": identity.DEMO_PROJECT}


def numbered(kind, number):
    return str(uuid.uuid5(uuid.NAMESPACE_OID, f"{kind} {number}"))


BY_MAC = "ports?mac_address=fa:16:3e:00:00:07"
SMALL_LISTS = (
    *("networks?name=7", "networks?limit=1", "subnets?name=7", "subnets?limit=1"),
    *("ports?name=7", "ports?limit=1", f"ports?network_id={numbered('networks', 7)}"),
    *(BY_MAC, "segments?name=7"),
    *("security-groups?name=7", "security-groups?limit=1"),
    f"security-group-rules?remote_group_id={numbered('securitygroups', 7)}",
)


class Crowd(Rows):
    """Each network has a subnet, a port and a segment, and there are as many security groups."""

    def __init__(self, owner, networks=NETWORKS):
        self.rows = collections.defaultdict(list)
        self._project = {"project_id": OWNERS[owner]}
        for number in range(networks):
            network = self._add("networks", number, status="ACTIVE", admin_state_up=True)
            group = self._add("securitygroups", number)
            self._add("subnets", number, network_id=network, ip_version=4, cidr="10.0.0.0/24")
            port = {"mac_address": f"fa:16:3e:00:{number >> 8:02x}:{number & 255:02x}"}
            port |= {"status": "DOWN", "admin_state_up": True, "device_id": "", "device_owner": ""}
            self._add("ports", number, network_id=network, **port)
            self._add("networksegments", number, network_id=network, network_type="local")
            del self.rows["networksegments"][-1]["project_id"]
            if owner == "shared":
                for table, shared in (("networkrbacs", network), ("securitygrouprbacs", group)):
                    entry = {"id": numbered(table, number), "object_id": shared, "action": SHARED}
                    self.rows[table].append(entry | self._project | {"target_project": "*"})
        default = {"project_id": identity.DEMO_PROJECT, "security_group_id": group}
        self.rows["default_security_group"].append(default)

    def _add(self, table, number, **columns):
        attributes = 1_000_000 + len(self.rows["standardattributes"])
        self.rows["standardattributes"].append({"id": attributes, "resource_type": table})
        row = {"id": numbered(table, number), "name": str(number), "standard_attr_id": attributes}
        self.rows[table].append(row | self._project | columns)
        return row["id"]
