"""One step of a port's way to ACTIVE, and its line in a file."""

import json
from enum import Enum
from typing import Any, Final, NamedTuple

FORMAT_VERSION: Final = 1
FOLDER: Final = "ports"  # in the counters' folder
LATEST: Final = "latest.steps"
PACKED: Final = ".steps.gz"
L2, DHCP = "L2", "DHCP"  # the provisioning blocks of Neutron itself


class Did(str, Enum):
    """Each has a step's `detail` beside it, if there is one."""

    CREATED = "created"
    HOST_NAMED = "host_named"
    BOUND = "bound"
    BINDING_FAILED = "binding_failed"
    UNBOUND = "unbound"
    ENABLED = "enabled"
    DISABLED = "disabled"
    OWNER_CHANGED = "owner_changed"
    STATUS_SET = "status_set"
    DELETED = "deleted"
    BLOCK_ADDED = "block_added"  # its name
    BLOCK_LIFTED = "block_lifted"  # its name
    OVN_PORT_CREATED = "ovn_port_created"
    OVN_UP_SEEN = "ovn_up_seen"  # whom the hash ring chose: HERE, NOBODY or another node's id
    OVN_DOWN_SEEN = "ovn_down_seen"  # likewise
    DETAILS_FETCHED = "details_fetched"
    REPORTED_UP = "reported_up"  # the agent's host, or nothing for OVN
    REPORTED_DOWN = "reported_down"  # likewise
    NOVA_TOLD = "nova_told"
    NOVA_FAILED = "nova_failed"  # its code, or an exception's class
    FAILED = "failed"  # an exception's class
    # Of no port.
    LOST = "lost"  # how many steps
    IDS_OFF = "ids_off"

    __str__ = str.__str__  # as in StrEnum, which Python 3.10 lacks


HERE, NOBODY = "here", "nobody"
NOT_BOUND: Final = ("unbound", "binding_failed")
INSTANCE, ROUTER, SUBPORT, ALWAYS_DOWN = "instance", "router", "subport", "always_down"


class State(NamedTuple):
    """A port after a change."""

    revision: int = 0
    status: str = ""
    vif_type: str = "unbound"
    has_host: bool = False
    host: str = ""  # only once it is bound: until then it is a user's text
    enabled: bool = True
    owner: str = ""  # INSTANCE, ROUTER, SUBPORT, ALWAYS_DOWN or none of them
    ovn: bool = False  # that mechanism driver is loaded
    nova: bool = False  # is to be told when the port is ACTIVE


class Step(NamedTuple):
    time: float  # Unix seconds
    port: str
    did: str  # a later release may add to Did
    detail: str = ""
    code: str = ""  # the line that added a block, or the function that failed
    state: State | None = None
    operation: str = ""
    request: str = ""
    host: str = ""
    pid: int = 0

    def document(self) -> dict[str, Any]:
        fields = self._asdict() | {"state": self.state and self.state._asdict()}
        return {name: value for name, value in fields.items() if value}

    def line(self) -> str:
        return json.dumps({"format": FORMAT_VERSION, **self.document()}, separators=(",", ":"))
