"""Marks all that a run creates, and deletes whatever has that mark.

A list of ids would miss a resource whose answer was lost, and would die with the process.
"""

import contextlib
import threading
import uuid
from collections.abc import Callable

from neutron_perf.basics.errors import UserError
from neutron_perf.lab.client import ApiError, Client, Resource
from neutron_perf.workloads.driver.threads import for_each

THREADS = 8
# Each must be gone before the next can go. A network takes its subnets with it.
COLLECTIONS = ("trunks", "routers", "ports", "networks", "security-groups")


class Owner:
    def __init__(self, client: Client, run_id: str | None = None) -> None:
        self.run_id = run_id or uuid.uuid4().hex
        self.mark = f"neutron-perf-{self.run_id}"
        self.stopping = threading.Event()
        self.client = client.for_run(self.mark, self.stopping)
        self.delete_servers: Callable[[], None] = lambda: None
        self._client = client

    def sweep(self) -> int:
        """Deletes all that it can, and says how many. Raises UserError if something stays."""
        problems: list[UserError] = []
        try:
            self.delete_servers()
        except UserError as error:
            problems.append(error)
        deleted = sum(self._empty(collection, problems) for collection in COLLECTIONS)
        if problems:
            more = f" (and {len(problems) - 1} more)" if problems[1:] else ""
            raise UserError(f"{problems[0]}{more}")
        return deleted

    def _empty(self, collection: str, problems: list[UserError]) -> int:
        prepare = {
            "trunks": self._unbind_parent,
            "routers": self._detach_router,
            "networks": self._refuse_if_shared,
        }.get(collection, lambda id: None)

        def delete(id: str) -> None:
            try:
                prepare(id)
                self._client.delete(collection, id)
            except ApiError as error:
                if error.status != 404:
                    problems.append(error)

        tried: set[str] = set()
        # Again, for what a slow request committed in the meantime.
        while found := self._marked(collection) - tried:
            tried |= found
            for_each(found, delete, min(THREADS, len(found)), threading.Event())
        return len(tried)

    def _marked(self, collection: str) -> set[str]:
        try:
            listed = self._client.list(
                collection, description=self.mark, fields=["id", "description"]
            )
        except ApiError as error:
            if error.status == 404:  # The cloud lacks this extension.
                return set()
            raise
        # A server may ignore a filter that it does not know.
        return {each["id"] for each in listed if self._owns(each)}

    def _owns(self, resource: Resource) -> bool:
        return resource.get("description") == self.mark

    def _unbind_parent(self, trunk: str) -> None:
        """Open vSwitch lets no trunk go while its parent is bound. Nova unbinds its own."""
        shown = self._client.request("GET", f"trunks/{trunk}", query={"fields": "port_id"})
        parent = self._client.show("ports", shown.body["trunk"]["port_id"])
        if self._owns(parent) and parent.get("binding:host_id"):
            self._client.update("ports", parent["id"], **{"binding:host_id": ""})

    def _detach_router(self, router: str) -> None:
        ports = self._client.list("ports", device_id=router, fields="fixed_ips")
        for subnet in {address["subnet_id"] for port in ports for address in port["fixed_ips"]}:
            # If one stays, deleting the router fails and says so.
            with contextlib.suppress(ApiError):
                if self._owns(self._client.show("subnets", subnet)):
                    path = f"routers/{router}/remove_router_interface"
                    self._client.request("PUT", path, {"subnet_id": subnet})

    def _refuse_if_shared(self, network: str) -> None:
        subnets = self._client.list("subnets", network_id=network, fields=["id", "description"])
        if not all(map(self._owns, subnets)):
            raise ApiError(f"network {network} has a subnet that this run did not make", 409)
