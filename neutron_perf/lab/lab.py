"""A real Neutron on loopback, for the length of a with block."""

import contextlib
import os
import shutil
import socket
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from neutron_perf.basics.errors import UserError
from neutron_perf.lab import checks, config, folders, identity, releases
from neutron_perf.lab.backends.agent import Agent
from neutron_perf.lab.backends.compute import ComputeHost
from neutron_perf.lab.backends.ovn_host import OvnHost
from neutron_perf.lab.client import ApiError, Client
from neutron_perf.lab.data import dump, samples
from neutron_perf.lab.data.cloud import FilledCloud
from neutron_perf.lab.inside import (
    CONFIG_FILE,
    CONTROL_SOCKET_VARIABLE,
    FIXED_ORDER_FILE,
    FOLDER_VARIABLE,
    NOVA_SOCKET_VARIABLE,
    OVN_SOCKETS_VARIABLE,
)
from neutron_perf.lab.process.daemons import Daemons
from neutron_perf.lab.process.environment import for_neutron
from neutron_perf.lab.process.processes import Supervisor, listen, url_of
from neutron_perf.lab.process.topology import Launcher
from neutron_perf.lab.services import broker, database, nova
from neutron_perf.lab.services.keystone import Keystone
from neutron_perf.lab.settings import OVN, OVS, SIMULATED, Config, LabSettings
from neutron_perf.patching import applying, indexes
from neutron_perf.results.model import Settings

UNSAMPLED = config.merge({config.ALIAS: {"sample_rate": 0.0}}, config.NO_SLOW_TRACES)
LIVE_OPTION_SECONDS = 1  # how often the plugin looks at the configuration
MAX_REFUSALS = 3  # Neutron is up when it is first asked, so more tries would not help
DHCP_HOSTS = "SELECT host FROM agents WHERE agent_type = 'DHCP agent'"


class Lab:
    """Entering starts Neutron and its backend, or raises UserError and leaves nothing."""

    url: str
    keystone: Keystone | None = None
    agent: Agent
    cloud: FilledCloud  # only with settings.fill
    folder: Path
    plain_folder: Path  # the same, by a name that is safe in a URL or a list
    trace_folder: Path
    counters_folder: Path
    database_url: str
    python: Path
    neutron_version: str
    commit: str  # of a Git checkout
    neutron_folder: Path  # holds neutron/
    patches: list[str]
    _refusals = 0
    _dump_ports: int | None = None
    _at_start: FilledCloud | database.SavedRows

    def __init__(self, settings: LabSettings | None = None) -> None:
        self.settings = settings or LabSettings()

    def __enter__(self) -> "Lab":
        with contextlib.ExitStack() as stack:
            self._start(stack)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, failure: object, *details: object) -> None:
        with self._stack:
            if not failure:
                nova.wait_for_last_batch(self.folder)

    def headers(self, token: str = "admin") -> dict[str, str]:
        """A token is admin, service, member or reader, or, without Keystone, ROLE:PROJECT_ID."""
        if self.keystone:
            return {"X-Auth-Token": self.keystone.token(token)}
        return {"X-Auth-Token": identity.with_secret(token, self._secret)}

    def project_id(self, token: str = "admin") -> str:
        if self.keystone:
            return self.keystone.project_id(token)
        return identity.identify(token).project_id

    @property
    def pids(self) -> dict[str, list[int]]:
        return {name: child.pids for name, child in self._supervisor.children.items()}

    @property
    def logs(self) -> dict[str, Path]:
        return {name: child.log for name, child in self._supervisor.children.items()}

    @property
    def config_files(self) -> list[Path]:
        return [self.folder / CONFIG_FILE]

    @property
    def clouds_file(self) -> Path:
        return self.folder / "clouds.yaml"

    @property
    def switch_folder(self) -> Path:
        """OVS_RUNDIR and OVN_RUNDIR for the tools of a real backend."""
        return self._daemons.sockets

    @property
    def description(self) -> Settings:
        """What a result should record. It holds no secrets and no paths."""
        settings = self.settings
        return Settings(
            neutron=self.neutron_version,
            checkout=settings.source is not None,
            commit=self.commit,
            patched=settings.patched,
            database="sqlite" if self._on_sqlite else "mysql",
            transport="rabbit" if settings.transport else "memory",
            api_workers=settings.api_workers if settings.transport else 1,
            rpc_workers=settings.rpc_workers if settings.transport else 1,
            rpc_timeout_s=settings.rpc_response_timeout,
            fill=self.cloud.ports if settings.fill else None,
            dump_ports=self._dump_ports,
            agent=settings.backend,
            backend_version=self._backend.version,
            backend_note=self._backend.note,
            service_plugins=",".join(settings.service_plugins),
            extension_drivers=",".join(settings.extension_drivers),
        )

    @property
    def tunnel_type(self) -> str:
        return self._backend.tunnel_type

    @property
    def _on_sqlite(self) -> bool:
        return self.database_url.startswith("sqlite")

    def nova_events(self) -> list[dict[str, Any]]:
        """All that the simulated Nova has been sent. Neutron sends a batch every two seconds."""
        return nova.events(self.folder)

    def check(self) -> None:
        """Raise UserError if one of the lab's processes has ended."""
        self._supervisor.check()

    def naming_deaths(self) -> contextlib.AbstractContextManager[None]:
        return self._supervisor.naming_deaths()

    @contextlib.contextmanager
    def running(self, name: str, module: str) -> Iterator[None]:
        """Run one more program with Neutron's Python, in the lab's folder."""
        self._launcher.start(name, self.python, "-m", module)
        try:
            yield
        finally:
            self._supervisor.stop(name)

    def wait_for_background_workers(self) -> None:
        """Until those of `background_workers` have run the tasks that they start with."""
        for program in self._backend.background if self.settings.background_workers else ():
            self._launcher.wait_for_background(program)

    @contextlib.contextmanager
    def running_background(self, program: str) -> Iterator[None]:
        """Run one of those only for this block, which begins once its first tasks have ended."""
        self._launcher.start_background(program)
        try:
            self._launcher.wait_for_background(program)
            yield
        finally:
            self._supervisor.stop(program)

    def sync_ovn(self, mode: str = "log") -> str:
        """Run neutron-ovn-db-sync-util, and give its log. With "repair", it changes OVN."""
        return self._launcher.sync_ovn(mode).read_text(errors="replace")

    def configure(self, changes: Config) -> None:
        """Rewrite the configuration as it was at the start, plus these changes."""
        options = config.neutron_options(
            self.settings,
            self.plain_folder,
            self.trace_folder,
            self._plain_counters,
            self.database_url,
        )
        keystone = [self.keystone.neutron_options] if self.keystone else []
        layers = (options, *self._backend_options, *keystone, self.settings.config, changes)
        config.write_config(
            self.folder / CONFIG_FILE, *config.in_names_of(self.neutron_folder, layers)
        )
        self._reconfigured = bool(changes)

    def fill(self, ports: int) -> None:
        """Grow the filled cloud to that many ports. All that others made stays as it is."""
        if not self.settings.fill:
            raise UserError("only a lab that was started with a fill can grow")
        self.agent.wait_until_idle()
        self.cloud.grow(ports)
        self._answer_for_dhcp_agents()

    def reset(self) -> None:
        """Put the database, the agent and the configuration back as they were at the start."""
        if self.settings.backend == OVS:
            raise UserError("a lab with the real Open vSwitch agent cannot be reset")
        if self.settings.allow_database_changes:
            raise UserError("a reset would delete others' data; drop --allow-database-changes")
        self.agent.wait_until_idle()
        with self.agent.rewriting():
            self._at_start.restore()
        self.agent.forget()
        if self._reconfigured:
            self.configure({})

    def _start(self, stack: contextlib.ExitStack) -> None:
        checks.require_fillable(self.settings)
        examined = checks.examine_dump(self.settings)
        self._backend = checks.choose_backend(self.settings)
        settings = self.settings = self._backend.settings
        if settings.transport and not settings.database:
            raise UserError("--transport needs --database, because processes cannot share SQLite")
        listener = stack.enter_context(listen(settings.port))
        self.url = url_of(listener)
        neutron = releases.find(settings)
        self.python, self.neutron_version = neutron.python, neutron.version
        self.commit = neutron.commit
        stack.enter_context(broker.claim_if_used(settings))
        database.require_permission(settings)

        self._supervisor = stack.enter_context(contextlib.closing(Supervisor()))
        scratch = self._supervisor.temporary_folder()
        self.folder, self.trace_folder, self.counters_folder = folders.make(settings, scratch)
        self.plain_folder = self._supervisor.plain(self.folder)
        self._plain_counters = self._supervisor.plain(self.counters_folder)
        self._secret = (
            folders.keep_private(self.folder, stack) if identity.is_private(settings) else ""
        )
        self._make_database()
        self._choose_source(neutron.folder)
        shutil.copyfile(Path(__file__).with_name("api-paste.ini"), self.folder / "api-paste.ini")
        config.write_policy(self.folder / "policy.yaml", settings)
        if settings.keystone:
            self.keystone = Keystone(self._supervisor, self.plain_folder / "keystone", self.url)
            self.keystone.protect(self.folder / "api-paste.ini")
        config.write_clouds(self.clouds_file, self._login)

        environment = for_neutron(
            settings, self.python, self.neutron_folder, self._supervisor, scratch
        )
        environment[FOLDER_VARIABLE] = str(self.plain_folder)
        secret_file = self.folder / identity.SECRET_FILE
        environment[identity.SECRET_FILE_VARIABLE] = str(secret_file) if self._secret else ""
        launcher = self._launcher = Launcher(
            self._supervisor, self.python, self.plain_folder, environment, listener
        )
        nova_listener = stack.enter_context(listen(0))
        self._backend_options = [nova.neutron_options(url_of(nova_listener))]
        if settings.backend == SIMULATED:
            launcher.start_nova(nova_listener)
            environment[CONTROL_SOCKET_VARIABLE] = str(scratch / "agent.sock")
            self.agent = Agent(scratch / "agent.sock")
        else:
            self._start_compute_host(stack, launcher, scratch, nova_listener)
        # The requests that a fill makes are not the user's, and are not worth a trace.
        self.configure(UNSAMPLED if settings.fill and settings.plugin else {})
        if examined:
            self._dump_ports = dump.make_copy(
                examined, self.database_url, launcher, neutron.version, settings.backend
            )
        elif not self._on_sqlite:
            launcher.make_schema()
        if settings.transport:
            simulated = self.agent if settings.backend == SIMULATED else None
            launcher.start_like_a_deployment(settings.api_workers, simulated)
        else:
            launcher.start_one_process()
        if settings.patched and not config.value_of(settings.config, "database", "connection"):
            indexes.change("create", self.database_url)
        self._backend.start_agents(launcher, self.trace_folder)
        if self._backend.agents:
            what, reporters = "the compute host's agent", self._backend.reporters
            self._supervisor.wait_until(self._agents_are_alive, what, *reporters)
        north = self.agent.north if isinstance(self.agent, OvnHost) else None
        if examined and isinstance(self.agent, OvnHost):
            dump.give_to_ovn(self.database_url, self.agent, launcher)
        if settings.fill:
            self._fill_first()
        elif settings.backend != OVS and not settings.allow_database_changes:
            file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            self._at_start = database.SavedRows(self.database_url, file, north)
        self._answer_for_dhcp_agents()
        for program in self._backend.background if settings.background_workers else ():
            launcher.start_background(program)

    def _agents_are_alive(self) -> bool:
        time.sleep(1)  # each question takes CPU from the agents as they start
        admin = Client(self.url, self.headers())
        with contextlib.closing(admin), self.naming_deaths():
            try:
                agents = admin.list("agents", host=Agent.host)
            except ApiError as error:
                self._refusals += 1
                if self._refusals < MAX_REFUSALS:
                    return False
                reason = self._supervisor.children["api"].last_words
                raise UserError(f"the lab cannot use its Neutron: {error}{reason}") from None
        return sum(agent["alive"] for agent in agents) >= self._backend.agents

    def _login(self, role: str) -> dict[str, Any]:
        """Its entry in clouds.yaml."""
        if self.keystone:
            return self.keystone.login(role)
        token = identity.with_secret(role, self._secret)
        return {"auth_type": "admin_token", "auth": {"endpoint": self.url, "token": token}}

    def _answer_for_dhcp_agents(self) -> None:
        """Or a port would stay DOWN once its network went to one of a fill's or a dump's."""
        if self.settings.backend == SIMULATED:
            with database.reader(self.database_url) as read:
                self.agent.answer_for_dhcp_agents(list(read(DHCP_HOSTS)))

    def _fill_first(self) -> None:
        admin = Client(self.url, self.headers() | samples.HEADERS)
        with contextlib.closing(admin), self.naming_deaths():
            self.cloud = self._at_start = FilledCloud(
                admin, self.agent, self.database_url, self.settings.ports_per_host
            )
        if not self.settings.fixed_order:
            (self.folder / FIXED_ORDER_FILE).unlink()
        if self.settings.sample_rate:  # or the sending of the samples' last events would be traced
            nova.wait_for_last_batch(self.folder)
        self.configure({})
        sampling_resumes = time.monotonic() + LIVE_OPTION_SECONDS
        self.cloud.grow(self.settings.fill)
        time.sleep(max(sampling_resumes - time.monotonic(), 0))

    def _start_compute_host(
        self,
        stack: contextlib.ExitStack,
        launcher: Launcher,
        scratch: Path,
        listener: socket.socket,
    ) -> None:
        """The backend's daemons, and the simulated Nova."""
        daemons = self._daemons = Daemons(self._supervisor, scratch / "switch", self.folder)
        self._backend.start_daemons(daemons)
        # Neutron stops first, or it would spend its last seconds trying to reach them.
        children, lasting = self._supervisor.children, set(self._supervisor.children)
        stack.callback(lambda: self._supervisor.stop(*children.keys() - lasting))

        inbox = scratch / "nova.sock"
        launcher.environment |= daemons.variables | {
            # The agents look for privsep-helper there.
            "PATH": f"{self.python.parent}{os.pathsep}{daemons.variables['PATH']}",
            NOVA_SOCKET_VARIABLE: str(inbox),
        }
        if not self.settings.transport:
            launcher.environment["ASGI_WORKERS"] = "1"  # OVN's hash ring asks the web server this
        self._backend_options.append(self._backend.options(daemons))
        launcher.start_nova(listener, daemons.address(), self._backend.interface_type)
        self._supervisor.wait_until(inbox.exists, "the simulated Nova", "nova")
        if self.settings.backend == OVN:
            launcher.environment[OVN_SOCKETS_VARIABLE] = str(daemons.sockets)
            self.agent = OvnHost(self.database_url, self.check, daemons.sockets, inbox)
        else:
            self.agent = ComputeHost(self.database_url, self.check)

    def _make_database(self) -> None:
        if chosen := config.value_of(self.settings.config, "database", "connection"):
            self.database_url = chosen
        elif self.settings.database:
            self.database_url = database.private_url(self.settings.database)
            database.create(self.database_url)
            self._supervisor.remove_at_end("database", self.database_url)
        else:
            self.database_url = f"sqlite:///{self.plain_folder}/neutron.sqlite?timeout=60"

    def _choose_source(self, folder: Path) -> None:
        self.neutron_folder, self.patches = folder, []
        if self.settings.patched:
            self.neutron_folder = self.folder / "patched"
            series = applying.series_for(self.neutron_version)
            self.patches = applying.patched_copy(folder, self.neutron_folder, series)
            sources = [folder, *self.settings.python_path, *applying.library_folders(self.python)]
            self.patches += applying.patched_libraries(sources, self.neutron_folder)
