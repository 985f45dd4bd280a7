"""Shows the simulated Nova each port in the API's answers, as if it had made the request."""

import json
import os
import socket
from typing import Any

from neutron_lib.callbacks import events, registry, resources

from neutron_perf.lab.config import AGENT_HOST
from neutron_perf.lab.inside import NOVA_SOCKET_VARIABLE

NOVA_SECONDS = 60


def announce_if_wanted() -> None:
    if NOVA_SOCKET_VARIABLE in os.environ:
        registry.subscribe(tell_simulated_nova, resources.PORT, events.BEFORE_RESPONSE)


def tell_simulated_nova(resource: str, event: str, trigger: object, payload: Any) -> None:
    answer = payload.latest_state
    deleted = payload.action.startswith("delete")
    for port in answer.get("ports") or [answer.get("port", {})]:
        # Policy hides the binding from a member, whose update therefore says nothing of it.
        if "id" in port and (deleted or "binding:vif_type" in port):
            notice = {name: port.get(name) for name in ("id", "mac_address", "device_id")}
            notice["bridge"] = None if deleted else _bridge_to_plug(port)
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                sender.settimeout(NOVA_SECONDS)
                sender.sendto(json.dumps(notice).encode(), os.environ[NOVA_SOCKET_VARIABLE])


def _bridge_to_plug(port: dict[str, Any]) -> str | None:
    here = (port.get("binding:host_id"), port["binding:vif_type"]) == (AGENT_HOST, "ovs")
    if here and port.get("device_owner", "").startswith("compute:"):
        return str(port.get("binding:vif_details", {}).get("bridge_name") or "br-int")
    return None
