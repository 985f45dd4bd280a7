"""A real Neutron on loopback, for the length of a with block."""

import contextlib
import json
import os
import re
import secrets
import shutil
import socket
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neutron_perf.basics.errors import UserError
from neutron_perf.lab import config, identity, releases
from neutron_perf.lab.backends.agent import Agent
from neutron_perf.lab.backends.backend import Backend
from neutron_perf.lab.backends.compute import ComputeHost
from neutron_perf.lab.backends.ovn import Ovn
from neutron_perf.lab.backends.ovs import Ovs
from neutron_perf.lab.data import dump_file
from neutron_perf.lab.inside import (
    CONFIG_FILE,
    CONFIG_FOLDER,
    CONTROL_SOCKET_VARIABLE,
    FOLDER_VARIABLE,
    NOVA_EVENTS_FILE,
    NOVA_SOCKET_VARIABLE,
)
from neutron_perf.lab.inside.models import TABLES_FILE
from neutron_perf.lab.process.daemons import SWITCH_DATABASE, Daemons
from neutron_perf.lab.process.environment import for_neutron
from neutron_perf.lab.process.processes import LOOPBACK, Supervisor, listen
from neutron_perf.lab.process.topology import Launcher
from neutron_perf.lab.services import broker, database
from neutron_perf.lab.services.keystone import Keystone
from neutron_perf.lab.settings import MAX_FILL, OVN, OVS, SIMULATED, Config, LabSettings
from neutron_perf.patching import applying, indexes

if TYPE_CHECKING:
    from neutron_perf.lab.data.cloud import FilledCloud

BACKEND_CLASSES = {SIMULATED: Backend, OVN: Ovn, OVS: Ovs}
UNSAMPLED = {config.ALIAS: {"sample_rate": 0.0}}
LIVE_OPTION_SECONDS = 1  # how often the plugin looks at the configuration
DHCP_HOSTS = "SELECT host FROM agents WHERE agent_type = 'DHCP agent'"
NOVA_BATCH_SECONDS = 3  # the default send_events_interval, and a second to send the batch


def choose_backend(settings: LabSettings) -> Backend:
    """Raises UserError if it cannot run here."""
    if settings.backend not in BACKEND_CLASSES:
        raise UserError(f"the backend must be one of {', '.join(BACKEND_CLASSES)}")
    if settings.dhcp_agent and settings.backend != OVS:
        raise UserError("--dhcp-agent needs --backend ovs")
    return BACKEND_CLASSES[settings.backend](settings)


def require_fillable(settings: LabSettings) -> None:
    if type(settings.fill) is not int or not 0 <= settings.fill <= MAX_FILL:
        raise UserError(f"fill must be a whole number of ports, at most {MAX_FILL:,}")
    if settings.ports_per_host < 1:
        raise UserError("ports_per_host must be at least 1")
    if settings.fill and settings.backend != SIMULATED:
        raise UserError(
            f"--fill does not go with --backend {settings.backend}: it writes only to Neutron's "
            "database, so a real backend would know nothing of those ports"
        )
    if settings.fill and settings.allow_database_changes:
        raise UserError("--fill needs a database of the lab's own; drop --allow-database-changes")


def examine_dump(settings: LabSettings) -> dump_file.Dump | None:
    if settings.from_dump is None:
        return None
    if settings.fill:
        raise UserError("--from-dump and --fill each make the whole cloud; give one of them")
    if settings.backend != SIMULATED:
        raise UserError("--from-dump needs the simulated agent: a real one would act on its rows")
    chosen = config.value_of(settings.config, "database", "connection")
    if not settings.database or chosen or settings.allow_database_changes:
        raise UserError("--from-dump needs --database, where the lab makes a database of its own")
    return dump_file.examine(Path(settings.from_dump))


class Lab:
    """Entering starts Neutron and its backend, or raises UserError and leaves nothing."""

    url: str
    keystone: Keystone | None = None
    agent: Agent
    cloud: "FilledCloud"  # only with settings.fill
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
                self._wait_for_last_batch()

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
    def description(self) -> dict[str, Any]:
        """What a result should record. It holds no secrets and no paths."""
        settings = self.settings
        return {
            "neutron": self.neutron_version,
            "checkout": settings.source is not None,
            "commit": self.commit,
            "patched": settings.patched,
            "database": "sqlite" if self._on_sqlite else "mysql",
            "transport": "rabbit" if settings.transport else "memory",
            "api_workers": settings.api_workers if settings.transport else 1,
            "rpc_workers": settings.rpc_workers if settings.transport else 1,
            "rpc_response_timeout": settings.rpc_response_timeout,
            "fill": self.cloud.ports if settings.fill else None,
            "dump_ports": self._copy.ports if settings.from_dump else None,
            "backend": settings.backend,
            "backend_version": self._backend.version,
            "backend_note": self._backend.note,
            "service_plugins": ",".join(settings.service_plugins),
            "extension_drivers": ",".join(settings.extension_drivers),
        }

    @property
    def _on_sqlite(self) -> bool:
        return self.database_url.startswith("sqlite")

    def nova_events(self) -> list[dict[str, Any]]:
        """All that the simulated Nova has been sent. Neutron sends a batch every two seconds."""
        file = self.folder / NOVA_EVENTS_FILE
        lines = file.read_text(encoding="utf-8").split("\n")[:-1] if file.exists() else []
        return [json.loads(line) for line in lines]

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
        config.write_config(self.folder / CONFIG_FILE, *layers)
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
        if self.settings.backend != SIMULATED:
            raise UserError("only a lab with the simulated agent can be reset")
        if self.settings.allow_database_changes:
            raise UserError("a reset would delete others' data; drop --allow-database-changes")
        self.agent.wait_until_idle()
        if self.settings.fill:
            self.cloud.restore()
        elif self.settings.from_dump:
            self._copy.restore()
        else:
            database.restore(self.database_url, self._clean_tables)
        self.agent.forget()
        if self._reconfigured:
            self.configure({})

    def _start(self, stack: contextlib.ExitStack) -> None:
        require_fillable(self.settings)
        dump = examine_dump(self.settings)
        self._backend = choose_backend(self.settings)
        settings = self.settings = self._backend.settings
        if settings.transport and not settings.database:
            raise UserError("--transport needs --database, because processes cannot share SQLite")
        listener = stack.enter_context(listen(settings.port))
        self.url = f"http://{LOOPBACK}:{listener.getsockname()[1]}"
        neutron = releases.find(settings)
        self.python, self.neutron_version = neutron.python, neutron.version
        self.commit = neutron.commit
        self._claim_broker(stack)
        database.require_permission(settings)

        self._supervisor = stack.enter_context(contextlib.closing(Supervisor()))
        scratch = self._supervisor.temporary_folder()
        self._make_folders(scratch)
        self._secret = self._keep_private(stack) if identity.is_private(settings) else ""
        self._make_database()
        self._choose_source(neutron.folder)
        shutil.copyfile(Path(__file__).with_name("api-paste.ini"), self.folder / "api-paste.ini")
        config.write_policy(self.folder / "policy.yaml", settings)
        tokens = {role: identity.with_secret(role, self._secret) for role in ("admin", "member")}
        config.write_clouds(self.clouds_file, self.url, tokens)
        if settings.keystone:
            self.keystone = Keystone(self._supervisor, self.plain_folder / "keystone", self.url)
            self.keystone.protect(self.folder / "api-paste.ini")
            self.keystone.write_clouds(self.clouds_file)

        environment = for_neutron(
            settings, self.python, self.neutron_folder, self._supervisor, scratch
        )
        environment[FOLDER_VARIABLE] = str(self.plain_folder)
        secret_file = self.folder / identity.SECRET_FILE
        environment[identity.SECRET_FILE_VARIABLE] = str(secret_file) if self._secret else ""
        launcher = self._launcher = Launcher(
            self._supervisor,
            self.python,
            self.plain_folder,
            environment,
            listener,
            None,
            self.url,
            self.trace_folder,
            self.headers,
        )
        nova = stack.enter_context(listen(0))
        self._backend_options = [config.nova_options(f"http://{LOOPBACK}:{nova.getsockname()[1]}")]
        if settings.backend == SIMULATED:
            launcher.start_nova(nova)
            environment[CONTROL_SOCKET_VARIABLE] = str(scratch / "agent.sock")
            self.agent = launcher.agent = Agent(scratch / "agent.sock")
        else:
            self._start_compute_host(stack, launcher, environment, scratch, nova)
        # The requests that a fill makes are not the user's, and are not worth a trace.
        self.configure(UNSAMPLED if settings.fill and settings.plugin else {})
        if dump:
            self._load(dump, launcher)
        elif not self._on_sqlite:
            launcher.make_schema()
        if settings.transport:
            launcher.start_like_a_deployment(settings.api_workers)
        else:
            launcher.start_one_process()
        if settings.patched and not config.value_of(settings.config, "database", "connection"):
            indexes.change("create", self.database_url)
        self._backend.start_agents(launcher)
        if settings.fill:
            self._fill_first()
        elif dump:
            from neutron_perf.lab.data.dump import LoadedCopy  # which imports SQLAlchemy

            file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            self._copy = LoadedCopy(self.database_url, file)
        elif settings.backend == SIMULATED and not settings.allow_database_changes:
            self._clean_tables = database.snapshot(self.database_url)
        if settings.backend == SIMULATED:
            self._answer_for_dhcp_agents()

    def _answer_for_dhcp_agents(self) -> None:
        """Or a port would stay DOWN once its network went to one of a fill's or a dump's."""
        with database.reader(self.database_url) as read:
            self.agent.answer_for_dhcp_agents(list(read(DHCP_HOSTS)))

    def _load(self, dump: dump_file.Dump, launcher: Launcher) -> None:
        from neutron_perf.lab.data.dump import load, require_whole  # which imports SQLAlchemy

        launcher.start("models", self.python, "-m", "neutron_perf.lab.inside.models")
        load(dump, self.database_url)
        indexes.change("adopt", self.database_url)  # a dump may have the migration of patch 52
        self._supervisor.finish("models")
        try:
            launcher.make_schema()
        except UserError as error:
            raise UserError(
                f"Neutron {self.neutron_version} cannot migrate {dump.path}; if it is from a "
                f"later Neutron, choose that one with --release or --source ({error})"
            ) from None
        require_whole(dump, self.database_url, (self.folder / TABLES_FILE).read_text().split())

    def _fill_first(self) -> None:
        from neutron_perf.lab.data.cloud import FilledCloud  # which imports SQLAlchemy

        with self.naming_deaths():
            self.cloud = FilledCloud(
                self.url,
                self.headers(),
                self.agent,
                self.database_url,
                self.settings.ports_per_host,
            )
        self.configure({})
        sampling_resumes = time.monotonic() + LIVE_OPTION_SECONDS
        self.cloud.grow(self.settings.fill)
        time.sleep(max(sampling_resumes - time.monotonic(), 0))

    def _start_compute_host(
        self,
        stack: contextlib.ExitStack,
        launcher: Launcher,
        environment: dict[str, str],
        scratch: Path,
        nova: socket.socket,
    ) -> None:
        """The backend's daemons, and the simulated Nova."""
        daemons = self._daemons = Daemons(self._supervisor, scratch / "switch", self.folder)
        self._backend.start_daemons(daemons)
        # Neutron stops first, or it would spend its last seconds trying to reach them.
        children, lasting = self._supervisor.children, set(self._supervisor.children)
        stack.callback(lambda: self._supervisor.stop(*children.keys() - lasting))

        inbox = scratch / "nova.sock"
        environment |= daemons.variables | {
            # The agents look for privsep-helper there.
            "PATH": f"{self.python.parent}{os.pathsep}{daemons.variables['PATH']}",
            NOVA_SOCKET_VARIABLE: str(inbox),
        }
        if not self.settings.transport:
            environment["ASGI_WORKERS"] = "1"  # OVN's hash ring asks the web server for this number
        self._backend_options.append(self._backend.options(daemons))
        launcher.start_nova(nova, daemons.address(SWITCH_DATABASE), self._backend.interface_type)
        self._supervisor.wait_until(inbox.exists, "the simulated Nova")
        self.agent = ComputeHost(self.database_url, self.check)

    def _wait_for_last_batch(self) -> None:
        """After a batch of events for Nova, Neutron holds the next one back for an interval."""
        with contextlib.suppress(FileNotFoundError):
            quiet = time.time() - (self.folder / NOVA_EVENTS_FILE).stat().st_mtime
            time.sleep(min(max(NOVA_BATCH_SECONDS - quiet, 0), NOVA_BATCH_SECONDS))

    def _make_folders(self, scratch: Path) -> None:
        self.folder = (self.settings.folder or scratch).absolute()
        self.trace_folder = (self.settings.trace_folder or self.folder / "traces").absolute()
        self.counters_folder = (self.settings.counters or self.folder / "counters").absolute()
        try:
            f"{self.folder}{self.trace_folder}".encode()
        except UnicodeError:
            raise UserError("Neutron needs the lab's folders to have names in UTF-8") from None
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        if any(self.folder.iterdir()):
            raise UserError(f"{self.folder} is not empty; give the lab a new folder")
        (self.folder / CONFIG_FOLDER).mkdir()
        for folder in (self.trace_folder, self.counters_folder):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        self.plain_folder = self._supervisor.plain(self.folder)
        self._plain_counters = self._supervisor.plain(self.counters_folder)

    def _keep_private(self, stack: contextlib.ExitStack) -> str:
        """Closes the lab's files to other users, and makes the secret that its tokens need."""
        stack.callback(os.umask, os.umask(0o077))  # for logs, counters and the caller's results
        self.folder.chmod(0o700)
        secret = secrets.token_hex(16)
        (self.folder / identity.SECRET_FILE).write_text(secret)
        return secret

    def _claim_broker(self, stack: contextlib.ExitStack) -> None:
        chosen = config.value_of(self.settings.config, "DEFAULT", "transport_url")
        first_node = re.sub(",[^/]*", "", chosen)  # a cluster's nodes share their queues
        if (url := first_node or self.settings.transport) and not url.startswith("fake:"):
            stack.enter_context(broker.claim(url))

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
