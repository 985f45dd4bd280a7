"""Requests as data, so that both sides get the same ones."""

import fnmatch
from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

from neutron_perf.basics.errors import UserError

RPC, OVN_EVENT, AGENT = "RPC", "OVN", "agent"
# Its path is SQL. It keeps the columns as NAME_0, NAME_1 and so on. Several rows are several ids.
LOOKUP = "LOOKUP"


@dataclass(frozen=True)
class Request:
    """In its role, path and body, $name is what an earlier one kept, and $fresh is new."""

    role: str  # a token of the lab, or AGENT
    method: str  # of HTTP, or RPC or OVN_EVENT
    path: str  # below /v2.0/, or the name of an agent's call or of a method of OVN's driver
    body: object = None
    _: KW_ONLY
    operation: str = ""  # Without one, it is compared but not measured.
    keeps: str = ""  # names the id in its answer, or in its first item. See `kept`.
    may_fail: bool = False
    weight: float = 1  # how often a cloud makes it. Totals are weighted.

    @property
    def is_sorted(self) -> bool:
        """Whether Neutron promises the order of the list that it answers with."""
        return "sort_key=" in self.path or "limit=" in self.path

    def kept(self, answer: Any) -> dict[str, str]:
        """The id, and for a port also its first address, as NAME_address."""
        item = next(iter(answer.values()))
        if isinstance(item, list):
            item = item[0] if item else {}
        addresses = [each["ip_address"] for each in item.get("fixed_ips", ())]
        found = {self.keeps: item.get("id"), f"{self.keeps}_address": next(iter(addresses), None)}
        return {name: value for name, value in found.items() if value}


class Scene(NamedTuple):
    """It leaves the cloud as it found it, and so can be repeated, unless it builds."""

    shape: str  # of the data. The scenes of one shape stand together.
    requests: Sequence[Request]
    builds: bool = False


def narrowed(scenes: Sequence[Scene], patterns: Collection[str]) -> list[Scene]:
    """Those with an operation like "create port" or "* router*", and those that build for them."""
    known = {request.operation for scene in scenes for request in scene.requests} - {""}
    wanted: set[str] = set()
    for pattern in patterns:
        tidy = " ".join(pattern.lower().split())
        if not (matching := {name for name in known if fnmatch.fnmatchcase(name.lower(), tidy)}):
            raise UserError(f"no operation matches {pattern!r}; `try --list` names them all")
        wanted.update(matching)
    chosen = [any(each.operation in wanted for each in scene.requests) for scene in scenes]
    shapes = {scene.shape for scene, is_chosen in zip(scenes, chosen, strict=True) if is_chosen}
    return [
        scene
        for scene, is_chosen in zip(scenes, chosen, strict=True)
        if is_chosen or (scene.builds and scene.shape in shapes)
    ]
