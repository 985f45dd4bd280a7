"""Where ports' time went between binding and ACTIVE, as plain data."""

from dataclasses import dataclass, field
from typing import Final

# Each stage, and the milestone that ends it. It begins at the latest milestone above that one.
STAGES: Final = {
    "binding": "bound",
    "discovery": "details fetched",
    "wiring": "reported up",
    "queue": "report taken",
    "l2_block": "L2 block lifted",
    "dhcp_block": "DHCP block lifted",
    "activation": "ACTIVE",
    "nova": "Nova notified",
}


@dataclass
class Milestone:
    name: str
    seconds: float  # from the start of the request that bound the port
    service: str
    trace_id: str


@dataclass
class ProvisioningLevel:
    """The ports that were provisioned at one concurrency. Times are those of the ACTIVE ones."""

    concurrency: int
    ports: int
    unfinished: int  # bound, but not seen to become ACTIVE
    mean_seconds: float  # from the binding request to ACTIVE
    p95_seconds: float
    # Mean seconds, in the order of STAGES. Those up to activation add up to mean_seconds.
    stages: dict[str, float] = field(default_factory=dict)
    slowest_port_id: str = ""
    slowest: list[Milestone] = field(default_factory=list)
