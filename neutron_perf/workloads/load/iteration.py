"""The measured calls of one pass through a scenario."""

import time
from collections.abc import Callable
from functools import partial

from neutron_perf.basics.errors import UserError
from neutron_perf.lab.client import ApiError, Response, TimedOut, member_key
from neutron_perf.results.calls import UNTIL_ACTIVE
from neutron_perf.results.model import Outcome
from neutron_perf.workloads.driver.workload import Server
from neutron_perf.workloads.load.plan import Plan
from neutron_perf.workloads.load.port_watch import PortWatch
from neutron_perf.workloads.load.scenarios import Calls


class NeverActive(UserError):
    """A port did not become ACTIVE in time."""


class Iteration(Calls):
    """A call that fails ends it."""

    def __init__(
        self,
        plan: Plan,
        server: Server,
        watch: PortWatch,
        record: Callable[[str, Response, Outcome], None],
        *,
        trace: bool,
    ) -> None:
        super().__init__(plan.networks)
        self.booted: list[str] = []
        self._timeout = plan.timeout
        self._request = partial(server.owner.client.request, trace=trace)
        self._list = partial(server.owner.client.whole_list, trace=trace)
        self._boot = partial(server.compute.boot, trace=trace)
        self._watch = watch
        self._record = record

    def create(self, collection: str, /, **fields: object) -> str:
        member = member_key(collection)
        body = {member: {"name": "neutron-perf", **fields}}
        call = f"create {member.replace('_', ' ')}"
        response = self._measure(call, lambda: self._request("POST", collection, body))
        return str(response.body[member]["id"])

    def list(self, collection: str) -> None:
        call = f"list {collection.replace('-', ' ')}"
        self._measure(call, lambda: self._list(collection))

    def add_interface(self, router: str, subnet: str) -> None:
        path = f"routers/{router}/add_router_interface"
        self._measure("add interface", lambda: self._request("PUT", path, {"subnet_id": subnet}))

    def boot(self, port: str) -> None:
        started = time.perf_counter()
        self.booted.append(port)
        self._measure("boot", lambda: self._boot(port).response)
        active = self._watch.wait(port, self._timeout)
        self._record(UNTIL_ACTIVE, elapsed(started), "ok" if active else "timeout")
        if not active:
            raise NeverActive(f"port {port} was not ACTIVE within --timeout, {self._timeout} s")

    def _measure(self, call: str, send: Callable[[], Response]) -> Response:
        started = time.perf_counter()
        try:
            response = send()
        except UserError as error:
            status = error.status if isinstance(error, ApiError) else 0
            self._record(call, elapsed(started, status), outcome_of(error))
            raise
        self._record(call, response, "ok")
        return response


def elapsed(started: float, status: int = 0) -> Response:
    """Stands for an answer where there was none, or several."""
    return Response(status, b"", time.perf_counter() - started, None, {})


def outcome_of(failure: UserError | None) -> Outcome:
    if failure is None:
        return "ok"
    return "timeout" if isinstance(failure, TimedOut | NeverActive) else "error"
