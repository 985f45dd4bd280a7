"""A random cloud of a few projects that own and share things, and random lists of it.

Its rows are written directly. That is quick, and allows what only old clouds have.
"""

import collections
import itertools
import uuid

import sqlalchemy

PROJECTS = tuple(digit * 32 for digit in "123")
NAMES = ("a", "b", "c")
TAGS = ("red", "blue")
SHARED, EXTERNAL = "access_as_shared", "access_as_external"
# A list's path, its table, and its table of RBAC entries.
LISTS = {
    "networks": ("networks", "networkrbacs"),
    "subnets": ("subnets", None),
    "ports": ("ports", None),
    "segments": ("networksegments", None),
    "security-groups": ("securitygroups", "securitygrouprbacs"),
    "security-group-rules": ("securitygrouprules", None),
    "qos/policies": ("qos_policies", "qospolicyrbacs"),
    "address-scopes": ("address_scopes", "addressscoperbacs"),
    "address-groups": ("address_groups", "addressgrouprbacs"),
    "subnetpools": ("subnetpools", "subnetpoolrbacs"),
}
# Those that have filters of their own are asked for more often.
PATHS = (*LISTS, "networks", "subnets", "ports", "ports", "security-group-rules")


class Rows:
    rows: dict[str, list[dict]]  # by table

    def write(self, url):
        engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
        with engine.begin() as connection:
            if connection.dialect.name != "sqlite":
                connection.exec_driver_sql("SET foreign_key_checks = 0")
            for name, rows in self.rows.items():
                table = sqlalchemy.table(name, *map(sqlalchemy.column, rows[0]))
                connection.execute(table.insert(), rows)


class Cloud(Rows):
    def __init__(self, chance):
        self.chance = chance
        self.rows = collections.defaultdict(list)
        self._numbers = itertools.count(1)
        for _ in range(8):
            self._add_network()
        for _ in range(5):
            self._add_group()
            self._add("qos/policies")
            self._add("address-scopes", ip_version=4, standard=False)
            self._add("address-groups")
            lengths = {f"{kind}_prefixlen": 24 for kind in ("default", "min", "max")}
            self._add("subnetpools", ip_version=4, **lengths)
        for project in PROJECTS:  # or each Neutron would make one, with ids of its own
            group = self._add("security-groups", project_id=project, name="default")
            default = {"project_id": project, "security_group_id": group["id"]}
            self.rows["default_security_group"].append(default)

    def some_list(self):
        """A token, a path and a query."""
        chance = self.chance
        path = chance.choice(PATHS)
        rows = self.rows[LISTS[path][0]]
        filters = self._filters(path, chance.choice(rows))
        query = dict(chance.sample(sorted(filters.items()), chance.choice((0, 0, 1, 1, 2))))
        if chance.random() < 0.5:
            keys = [key for key in ("id", "name", "status", "direction") if key in rows[0]]
            query |= {"sort_key": chance.choice(keys), "sort_dir": chance.choice(("asc", "desc"))}
        if chance.random() < 0.5:
            query |= {"limit": chance.randint(1, 4), "page_reverse": chance.random() < 0.4}
            if chance.random() < 0.3:  # perhaps one that the caller cannot see
                query["marker"] = chance.choice(rows)["id"]
        role = chance.choice(("member", "member", "member", "member", "reader", "admin"))
        return f"{role}:{chance.choice(PROJECTS)}", path, query

    def _filters(self, path, row):
        chance = self.chance
        columns = ("id", "project_id", "name", "network_id", "status", "direction", "network_type")
        filters = {column: row[column] for column in columns if column in row}
        if LISTS[path][1] or path == "subnets":
            filters["shared"] = chance.random() < 0.6
        if path in ("networks", "subnets", "ports", "security-groups"):
            filters[chance.choice(("tags", "tags-any", "not-tags"))] = chance.choice(
                (*TAGS, ",".join(TAGS))
            )
        if path in ("networks", "subnets"):
            filters["router:external"] = chance.random() < 0.6
        if path == "ports":
            filters["mac_address"] = self._any_case(row["mac_address"])
            filters["binding:host_id"] = chance.choice(NAMES)
        return filters

    def _add_network(self):
        chance, rows = self.chance, self.rows
        network = self._add("networks", status="ACTIVE", admin_state_up=True)
        child = {"network_id": network["id"]}
        if chance.random() < 0.4:
            rows["externalnetworks"].append(child)
            self._share("networkrbacs", network, EXTERNAL)
        segment = {"network_type": "vxlan", "segmentation_id": 20_000 + next(self._numbers)}
        self._add("segments", without=["project_id"], **segment, **child)
        for number in range(chance.randint(1, 2)):
            self._add("subnets", ip_version=4, cidr=f"10.0.{number}.0/24", **child)
        for _ in range(chance.randint(1, 4)):
            port = self._add(
                "ports",
                mac_address=self._any_case(f"fa:16:3e:ab:cd:{next(self._numbers) % 256:02x}"),
                status=chance.choice(("ACTIVE", "DOWN")),
                **{"admin_state_up": True, "device_id": "", "device_owner": "", **child},
            )
            binding = {"port_id": port["id"], "host": chance.choice(NAMES), "vif_type": "unbound"}
            rows["ml2_port_bindings"].append(binding)

    def _add_group(self):
        group = self._add("security-groups")
        for _ in range(self.chance.randint(1, 3)):
            rule = {"direction": self.chance.choice(("ingress", "egress")), "ethertype": "IPv4"}
            self._add(
                "security-group-rules", without=["name"], security_group_id=group["id"], **rule
            )

    def _add(self, path, without=(), standard=True, **columns):
        """Its owner has nothing to do with its parent's."""
        chance = self.chance
        table, entries = LISTS[path]
        row = {"id": self._id(), "project_id": chance.choice(PROJECTS)}
        row |= {"name": chance.choice(NAMES), **columns}
        if standard:
            number = row["standard_attr_id"] = 1_000_000 + next(self._numbers)
            attributes = {"id": number, "resource_type": table, "description": ""}
            self.rows["standardattributes"].append(attributes)
            for tag in chance.sample(TAGS, chance.randint(0, 2)):
                self.rows["tags"].append({"standard_attr_id": number, "tag": tag})
        if entries:
            self._share(entries, row, SHARED)
        self.rows[table].append({key: row[key] for key in row if key not in without})
        return row

    def _share(self, table, row, action):
        for target in self.chance.sample((*PROJECTS, "*"), self.chance.choice((0, 0, 1, 1, 2))):
            entry = {"id": self._id(), "object_id": row["id"], "project_id": row["project_id"]}
            self.rows[table].append(entry | {"target_project": target, "action": action})

    def _id(self):
        return str(uuid.UUID(int=self.chance.getrandbits(128), version=4))

    def _any_case(self, text):
        mixed = "".join(self.chance.choice((letter, letter.upper())) for letter in text)
        return self.chance.choice((text.lower(), text.upper(), mixed))
