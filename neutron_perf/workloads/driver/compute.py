"""How workloads boot a server on a port."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from neutron_perf.lab.bodies import boot_fields
from neutron_perf.lab.client import Client, Response


class Booted(NamedTuple):
    response: Response
    server_id: str


class Compute(Protocol):
    def boot(self, port_id: str, *, trace: bool) -> Booted:
        """Returns once the request is accepted, which is before the port is ACTIVE."""


@dataclass
class Binder:
    """Binds the port as Nova would. Something on the host must plug it, as the lab's agent does."""

    admin: Client
    host: str

    def boot(self, port_id: str, *, trace: bool) -> Booted:
        fields = boot_fields(self.host)
        response = self.admin.request("PUT", f"ports/{port_id}", {"port": fields}, trace=trace)
        return Booted(response, fields["device_id"])
