"""The other resources of the loaded extensions, filled from what their API definitions say."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from neutron_perf.basics.errors import UserError
from neutron_perf.lab.client import ApiError, Resource, member_key
from neutron_perf.lab.inside import RESOURCES_FILE
from neutron_perf.workloads.audit.cloud import SPARE, Cloud
from neutron_perf.workloads.audit.operations import RESOURCES, Call, Send

OWNER = ("project_id", "tenant_id")


class Attribute(msgspec.Struct):
    in_create: bool
    in_update: bool
    required: bool
    checks: dict[str, Any]  # Neutron's validators, such as type:range, and their arguments


class Kind(msgspec.Struct):
    path: str  # below the parent's, if it has one
    member: str
    parent: str | None
    key: str
    attributes: dict[str, Attribute]

    @property
    def collection(self) -> str:
        return self.path.rpartition("/")[2].replace("-", "_")

    @property
    def name(self) -> str:
        """As --resources takes it."""
        return "-".join(filter(None, [self.parent, self.collection])).replace("_", "-")

    @property
    def settable(self) -> dict[str, Attribute]:
        return {n: each for n, each in self.attributes.items() if each.in_create and n not in OWNER}


class Unfilled(Exception):
    """Why a resource cannot be made."""


def briefly(error: ApiError) -> str:
    """Without the path, so that equal reasons can be told once."""
    return f"Neutron answered {error.status}: {str(error).partition(': ')[2]}"


def read_kinds(lab_folder: Path) -> list[Kind]:
    listed = msgspec.json.decode((lab_folder / RESOURCES_FILE).read_bytes())
    for each in listed:  # Neutron does not know the member of a plugin's own controller.
        each["member"] = each["member"] or member_key(each["path"])
    kinds = msgspec.convert(listed, list[Kind])
    return [kind for kind in kinds if kind.parent or kind.path not in RESOURCES.values()]


def choose(kinds: Sequence[Kind], names: Sequence[str] | None) -> list[Kind]:
    """None stands for all."""
    known = [kind.name for kind in kinds]
    for name in names or ():
        if name not in known:
            listed = ", ".join([*RESOURCES, *known])
            raise UserError(f"--resources: {name!r} is not one of this Neutron's: {listed}")
    return [kind for kind in kinds if names is None or kind.name in names]


class DeclaredCloud:
    """N of each kind. The first is the hub: where it can list others, it lists all N."""

    def __init__(self, cloud: Cloud, kinds: Sequence[Kind]) -> None:
        self._cloud = cloud
        self._kinds = {kind.member: kind for kind in kinds if not kind.parent}
        self._ids: dict[str, list[str]] = {kind.name: [] for kind in kinds}
        self._hubs = {member_key(path): (path, id) for path, id in cloud.hubs.items()}
        self._optional: dict[str, Sequence[str]] = {}  # the fields that Neutron took, by kind
        self._growing: set[str] = set()
        self.unfilled: dict[str, str] = {}  # the reason, by kind

    def grow(self, kind: Kind, size: int) -> bool:
        """With all that it refers to. Returns whether there are that many."""
        ids = self._ids[kind.name]
        if len(ids) < size and kind.name not in (*self.unfilled, *self._growing):
            self._growing.add(kind.name)
            try:
                while len(ids) < size:
                    ids.append(self._create(kind, len(ids) + 1))
            except Unfilled as error:
                self.unfilled[kind.name] = f"It made {len(ids)}. " * bool(ids) + str(error)
            self._growing.remove(kind.name)
            self._gather_in_hub(kind)
        return len(ids) >= size

    def exercise(self, kind: Kind, verbs: set[str], send: Send) -> None:
        path, id = self._path(kind), self._ids[kind.name][0]
        many = kind.name.replace("-", " ")
        one = " ".join(filter(None, [kind.parent, kind.member])).replace("_", " ")
        if "list" in verbs:
            send(Call("list", f"list {many}", "GET", path))
            send(Call("list", f"list {many} by id", "GET", path, query={kind.key: id}))
        if "show" in verbs:
            send(Call("show", f"show {one}", "GET", f"{path}/{id}"))
        texts = [n for n in ("description", "name") if n in kind.attributes]
        texts = [n for n in texts if kind.attributes[n].in_update]
        if "update" in verbs and texts:
            change = {kind.member: {texts[0]: self._cloud.fresh_text()}}
            send(Call("update", f"update {one}", "PUT", f"{path}/{id}", change))
        if verbs & {"create", "delete"}:
            body = {kind.member: self._fields(kind, SPARE, self._optional[kind.name], like=1)}
            if made := send(Call("create", f"create {one}", "POST", path, body)):
                path += f"/{made[kind.member][kind.key]}"
                if send(Call("delete", f"delete {one}", "DELETE", path)) is None:
                    self._cloud.admin.request("DELETE", path, check=False)

    def _create(self, kind: Kind, number: int) -> str:
        if not kind.settable:
            raise Unfilled("The API cannot create them.")
        path, refusal = self._path(kind), ""
        for optional in self._choices(kind):
            body = {kind.member: self._fields(kind, number, optional, like=number)}
            try:
                made = self._cloud.admin.request("POST", path, body).body or {}
            except ApiError as error:
                refusal = briefly(error)
                continue
            if kind.key not in made.get(kind.member, ()):
                raise Unfilled(f"Neutron's answer has no {kind.key}.")
            self._optional[kind.name] = optional
            return str(made[kind.member][kind.key])
        raise Unfilled(refusal)

    def _choices(self, kind: Kind) -> Iterator[Sequence[str]]:
        """Of optional fields, the fullest first: all, all but one, and none."""
        if kind.name in self._optional:
            yield self._optional[kind.name]
            return
        wanted = [
            name
            for name, each in kind.settable.items()
            if not each.required and self._is_worth_setting(kind, name)
        ]
        for count in sorted({len(wanted), max(len(wanted) - 1, 0), 0}, reverse=True):
            yield from itertools.combinations(wanted, count)

    def _is_worth_setting(self, kind: Kind, name: str) -> bool:
        if name == "name" or name.endswith("cidrs"):
            return True
        other = self._listed_by(name) or self._kinds.get(self._named_by(name))
        return self.grow(other, 1) if other else bool(self._named_by(name))

    def _fields(self, kind: Kind, number: int, optional: Sequence[str], like: int) -> Resource:
        """It refers to the others of the number `like`."""
        owner = [name for name in OWNER if name in kind.attributes][:1]
        fields: Resource = dict.fromkeys(owner, self._cloud.member_project)
        for name, attribute in kind.settable.items():
            if not (attribute.required or name in optional):
                continue
            if listed := self._listed_by(name):
                fields[name] = [self._id_of(listed.member, like)]
            elif member := self._named_by(name):
                fields[name] = self._id_of(member, like)
            else:
                fields[name] = _value(name, attribute.checks, number)
        return fields

    def _gather_in_hub(self, kind: Kind) -> None:
        for name in self._optional.get(kind.name, ()):
            if (listed := self._listed_by(name)) and kind.attributes[name].in_update:
                hub = f"{self._path(kind)}/{self._ids[kind.name][0]}"
                # Refused if each may be in one list only. The hub then keeps its own.
                with contextlib.suppress(ApiError):
                    change = {kind.member: {name: self._ids[listed.name]}}
                    self._cloud.admin.request("PUT", hub, change)

    def _listed_by(self, attribute: str) -> Kind | None:
        return next((kind for kind in self._kinds.values() if kind.collection == attribute), None)

    def _named_by(self, attribute: str) -> str:
        """firewall_policy, for ingress_firewall_policy_id."""
        members = (m for m in (*self._kinds, *self._hubs) if f"_{attribute}".endswith(f"_{m}_id"))
        return max(members, key=len, default="")

    def _id_of(self, member: str, number: int) -> str:
        if member in self._hubs:
            return self._hubs[member][1]
        if member in self._kinds and self.grow(self._kinds[member], number):
            return self._ids[self._kinds[member].name][number - 1]
        raise Unfilled(f"It needs a {member}, which could not be made.")

    def _path(self, kind: Kind) -> str:
        if not kind.parent:
            return kind.path
        id = self._id_of(kind.parent, 1)
        known = self._hubs.get(kind.parent)
        return f"{known[0] if known else self._kinds[kind.parent].path}/{id}/{kind.path}"


def _value(name: str, checks: dict[str, Any], number: int) -> object:
    """One that passes the attribute's validators, and differs with the number where it may."""
    kinds = {check.removeprefix("type:").removesuffix("_or_none"): v for check, v in checks.items()}
    if kinds.get("values"):
        return next(iter(kinds["values"]))
    if kinds.get("range"):
        lowest, highest = kinds["range"]
        value = (lowest or 0) + number  # either end may be open
        return value if highest is None else min(value, highest)
    if kinds.keys() & {"non_negative", "integer", "port_range"}:
        return 1000 + number
    if "boolean" in kinds:
        return False
    if "subnet_list" in kinds or name.endswith("cidrs"):
        return [f"198.18.{number}.0/24"]
    if "subnet" in kinds:
        return f"198.18.{number}.0/24"
    if "ip_address" in kinds or name.endswith("address"):  # a name would be looked up
        return f"198.51.100.{number}"
    if "uuid" in kinds:
        raise Unfilled(f"Its {name} names something that the audit cannot make.")
    return f"audit-{number}"
