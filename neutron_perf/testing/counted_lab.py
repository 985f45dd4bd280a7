"""A real Neutron whose work a budget can count, booted once per test process."""

import atexit
import contextlib
import dataclasses
import functools
import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

import urllib3

from neutron_perf.basics.errors import UserError
from neutron_perf.lab import Lab, LabSettings
from neutron_perf.lab.backends.agent import CallResult
from neutron_perf.lab.backends.ovn_host import OvnHost
from neutron_perf.lab.bodies import boot_fields
from neutron_perf.lab.client import Client, Resource
from neutron_perf.lab.data.tables import transaction
from neutron_perf.lab.settings import OVN, OVS
from neutron_perf.testing import outbound, waiting
from neutron_perf.testing.baseline_file import WITHOUT_RETURNING
from neutron_perf.testing.measurement import CannotCount
from neutron_perf.traces.model import Trace
from neutron_perf.traces.trace_reader import parse_traces

# By name, because importing it imports Neutron's server side.
STEADY_PLUGIN = "neutron_perf.testing.steady_server.SteadyPlugin"
TRACE_SECONDS = 900  # the request may first wait for its turn


class CountedLab(Lab):
    """A lab with REST clients. Any other HTTP client in this process is counted as well."""

    admin: Client
    member: Client

    def __init__(self, settings: LabSettings) -> None:
        if settings.transport or not settings.plugin or settings.sample_rate:
            raise UserError("counts repeat only with the plugin, no transport and no sampling")
        if settings.background_workers:
            raise UserError("counts repeat only without the background workers")
        plugins = (*settings.service_plugins, STEADY_PLUGIN)
        super().__init__(dataclasses.replace(settings, service_plugins=plugins, follow_use=False))
        # The server hands a trace over once, and nested blocks each ask for it.
        self._handed_over: dict[str, Trace] = {}

    def __enter__(self) -> "CountedLab":
        super().__enter__()
        with contextlib.ExitStack() as on_failure:
            on_failure.enter_context(self._stack)
            self._prepare()
            on_failure.pop_all()
        return self

    def _prepare(self) -> None:
        self.admin = Client(self.url, self.headers("admin"))
        self.member = self.admin.acting_as(self.headers("member"))
        self._stack.callback(self.admin.close)
        if isinstance(self.agent, OvnHost):  # or its events would race with the requests
            self.agent.pause()
            self.agent.stays_paused = True
        # Neutron's first network delete builds another segments plugin, whose callbacks then
        # run in every later port request.
        with outbound.unnoticed():
            self.admin.delete("networks", self.admin.create("networks")["id"])
        if self.settings.backend != OVS:
            self.reset()  # the network's default security group outlives it
        port = urlsplit(self.url).port or 0
        outbound.watch_http()
        outbound.servers[port] = self
        self._stack.callback(outbound.servers.pop, port)
        vars(self.agent)["call"] = functools.partial(self._counted_call, self.agent.call)

    @property
    def release(self) -> str:
        """Baselines are kept under this name, and a filled cloud or a dump has its own."""
        data = f" fill {self.cloud.ports}" if self.settings.fill else ""
        data += " dump" * bool(self.settings.from_dump)
        return self.neutron_version.partition(".")[0] + " patched" * self.settings.patched + data

    @functools.cached_property
    def database(self) -> str:
        """Baselines are kept under this name too."""
        name = self.description.database + " ovn" * (self.settings.backend == OVN)
        with transaction(self.database_url) as connection:
            dialect = connection.dialect
        # MySQL has no INSERT ... RETURNING, so Neutron reads some new rows back.
        return name + WITHOUT_RETURNING * (dialect.name == "mysql" and not dialect.insert_returning)

    def boot(self, port_id: str) -> Resource:
        """Bind a port as Nova would, and wait until the agent has plugged it."""
        port = self.admin.update("ports", port_id, **boot_fields(self.agent.host))
        self.settle()
        return port

    def settle(self) -> None:
        """Wait until the server and the agent have nothing left to do."""
        with outbound.unnoticed():
            self.agent.wait_until_idle()

    def finished_trace(self, trace_id: str) -> Trace:
        if trace_id not in self._handed_over:
            self._wait_for_trace(trace_id)
            [self._handed_over[trace_id]] = parse_traces(self._ask("DELETE", trace_id))
        return self._handed_over[trace_id]

    def reset(self) -> None:
        with outbound.unnoticed():
            super().reset()
        if not outbound.is_measuring():
            self._handed_over.clear()

    def _wait_for_trace(self, trace_id: str) -> None:
        """Asking waits for the agent, which a thread's last act may have woken: so ask twice."""
        deadline = time.monotonic() + waiting.WAIT_SECONDS
        earlier: dict[str, object] = {}
        while (progress := json.loads(self._ask("GET", trace_id))) != earlier or earlier["threads"]:
            earlier = progress
            if progress["threads"]:
                if time.monotonic() > deadline:
                    raise CannotCount("A thread that the request started in the lab has not ended.")
                time.sleep(0.01)

    def _ask(self, method: str, trace_id: str) -> bytes:
        pool = urllib3.PoolManager(retries=False, timeout=TRACE_SECONDS)
        try:
            with outbound.unnoticed(), pool:
                answer = pool.request(method, f"{self.url}{outbound.TRACES_PATH}{trace_id}")
        except urllib3.exceptions.HTTPError as error:
            self.check()
            raise CannotCount(f"The lab did not hand over a trace: {error}") from None
        if answer.status != 200:
            raise CannotCount("The lab no longer has a trace: measure fewer requests at once.")
        return answer.data

    def _counted_call(
        self, call: Callable[..., CallResult], method: str, **arguments: object
    ) -> CallResult:
        self.settle()
        result = call(method, **arguments)
        outbound.note_errand(self, result.trace_id or "")
        return result


def settings_from_environment() -> LabSettings:
    source = os.environ.get("NEUTRON_PERF_LAB_SOURCE")
    return LabSettings(
        release=os.environ.get("NEUTRON_PERF_LAB_RELEASE") or None,
        database=os.environ.get("NEUTRON_PERF_LAB_DATABASE") or None,
        backend=os.environ.get("NEUTRON_PERF_LAB_BACKEND") or LabSettings.backend,
        source=Path(source) if source else None,
    )


_running = contextlib.ExitStack()
_labs: dict[str, CountedLab] = {}
atexit.register(_running.close)


def clean_lab(settings: LabSettings | None = None) -> CountedLab:
    """The lab with these settings, as it was after its boot."""
    settings = settings or settings_from_environment()
    if lab := _labs.get(repr(settings)):
        lab.check()
        lab.reset()
    else:
        with outbound.unnoticed():
            lab = _labs[repr(settings)] = _running.enter_context(CountedLab(settings))
    return lab


def stop_labs() -> None:
    _labs.clear()
    _running.close()
