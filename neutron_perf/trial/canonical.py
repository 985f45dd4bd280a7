"""Takes out of what a server did all that differs from one run to the next."""

import json
import re
from typing import Any

TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|\+00:00)?")
_DIGITS = re.compile(r"\d")
# The start of an id. Names of devices and of OVN's rows hold no more of it than this.
ID = re.compile(r"([a-f][0-9a-f]{3})([0-9a-f]{4})(?=[-_]0)")
REQUEST_ID = re.compile(r"req-[0-9a-f-]{36}")
# The database chooses a free tunnel id at random.
TUNNEL_TYPES, TUNNEL_COLUMNS = ("vxlan", "geneve", "gre"), ("vxlan_vni", "geneve_vni", "gre_id")
ANY = "ANY"


class Canonical:
    """For one server. An id's number becomes its rank among those of its step that ever show.

    So a change may draw ids that it throws away, or stop doing so.
    """

    def __init__(self, url: str) -> None:
        self._url = url
        self._ranks: dict[str, dict[str, int]] = {}

    def __call__(self, seen: object) -> Any:
        text = json.dumps(seen, default=str).replace(self._url, "URL")
        text = REQUEST_ID.sub("REQUEST", TIME.sub(_without_time, text))
        for step, number in sorted(set(ID.findall(text))):
            ranks = self._ranks.setdefault(step, {})
            ranks.setdefault(number, len(ranks))
        text = ID.sub(lambda id: f"{id[1]}{self._ranks[id[1]][id[2]]:04x}", text)
        return json.loads(text, object_hook=without_tunnel_id)


def _without_time(time: re.Match[str]) -> str:
    """Clients parse the API's times, which end in Z, so their form is kept."""
    return _DIGITS.sub("0", time[0]) if time[2] == "Z" else "TIME"


def without_tunnel_id(item: dict[str, Any]) -> dict[str, Any]:
    for prefix in ("", "provider:"):
        kind, key = item.get(f"{prefix}network_type"), f"{prefix}segmentation_id"
        if kind in TUNNEL_TYPES and isinstance(item.get(key), int):
            item[key] = ANY
    return item
