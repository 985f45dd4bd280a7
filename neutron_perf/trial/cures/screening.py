"""Chooses the few requests that show whether a candidate helps its finding."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from neutron_perf.trial.cures.candidate import Lead
from neutron_perf.trial.requests.model import Request, Scene, narrowed
from neutron_perf.trial.requests.shapes import ADMIN

# An index shows only in a table of some size.
FILL = 5000
_LIST = re.compile(r"GET /v2\.0/([a-z/_-]+)")
# Where the API's filter has another name than the column, or wants a value of some form
_FILTERS = {"ml2_port_bindings.host": "binding:host_id", "tags.tag": "tags"}
_VALUES = {"mac_address": "fa:16:3e:ff:ff:ff", "cidr": "192.0.2.0/24", "ip_address": "192.0.2.1"}


class Screen(NamedTuple):
    scenes: list[Scene]
    operations: set[str]  # those that stand for the finding's
    remark: str = ""


def screen_for(lead: Lead, scenes: Sequence[Scene]) -> Screen:
    """It takes the fullest shape that has the operation: what loses there cannot be `better`."""
    if lead.is_column and (listed := _LIST.fullmatch(lead.operation)):
        return _filtered(lead, listed[1])
    measured = [(s.shape, each) for s in scenes for each in s.requests if each.operation]
    found = [(shape, each) for shape, each in measured if _is_it(each, lead.operation)]
    remark = ""
    if not found:
        found = [(shape, each) for shape, each in measured if each.method == "GET"]
        remark = f"`try` has no request like {lead.operation}, so all its reads stand in."
    fullest = found[-1][0]
    operations = {each.operation for shape, each in found if shape == fullest}
    own = [scene for scene in scenes if scene.shape == fullest]
    return Screen(narrowed(own, operations), operations, remark)


def _is_it(request: Request, operation: str) -> bool:
    route = f"{request.method} /v2.0/{request.path.partition('?')[0]}"
    pattern = "[^/]+".join(map(re.escape, re.split(r"\{\w+\}", operation)))
    names = request.operation, f"{request.method.lower()} {request.path}"
    return operation in names or bool(re.fullmatch(pattern, route))


def _filtered(lead: Lead, collection: str) -> Screen:
    """The filter matches nothing, so all that the database examines is waste."""
    name = _FILTERS.get(lead.name, lead.key)
    value = next((value for end, value in _VALUES.items() if name.endswith(end)), "999999")
    operation = f"list {collection} by {name}"
    request = Request(ADMIN, "GET", f"{collection}?{name}={value}", operation=operation)
    return Screen([Scene("filled", [request])], {operation})
