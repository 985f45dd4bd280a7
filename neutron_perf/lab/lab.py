"""A real Neutron on loopback, for the length of a with block."""

import contextlib
import os
import shutil
import sys
from pathlib import Path
from typing import Any

from neutron_perf.lab import broker, config, database, identity, patching, releases
from neutron_perf.lab.agent import Agent
from neutron_perf.lab.inside import CONFIG_FILE, CONFIG_FOLDER, CONTROL_SOCKET_VARIABLE
from neutron_perf.lab.keystone import Keystone, bypassing_proxies
from neutron_perf.lab.processes import LOOPBACK, Supervisor, listen
from neutron_perf.lab.settings import Config, LabSettings
from neutron_perf.lab.topology import Launcher
from neutron_perf.model.errors import UserError


class Lab:
    """Entering starts Neutron and the simulated agent, or raises UserError and leaves nothing."""

    url: str
    keystone: Keystone | None = None
    agent: Agent
    folder: Path
    trace_folder: Path
    database_url: str
    python: Path
    neutron_version: str
    neutron_folder: Path  # holds neutron/
    patches: list[str]

    def __init__(self, settings: LabSettings | None = None) -> None:
        self.settings = settings or LabSettings()

    def __enter__(self) -> "Lab":
        with contextlib.ExitStack() as stack:
            self._start(stack)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def headers(self, token: str = "admin") -> dict[str, str]:
        """A token is admin, service, member or reader, or, without Keystone, ROLE:PROJECT_ID."""
        return {"X-Auth-Token": self.keystone.token(token) if self.keystone else token}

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
    def description(self) -> dict[str, Any]:
        """What a result should record. It holds no secrets and no paths."""
        settings = self.settings
        return {
            "neutron": self.neutron_version,
            "checkout": settings.source is not None,
            "patched": settings.patched,
            "database": "mysql" if settings.database else "sqlite",
            "transport": "rabbit" if settings.transport else "memory",
            "api_workers": settings.api_workers if settings.transport else 1,
            "rpc_workers": settings.rpc_workers if settings.transport else 1,
            "rpc_response_timeout": settings.rpc_response_timeout,
            "backend": "simulated",
            "service_plugins": ",".join(settings.service_plugins),
            "extension_drivers": ",".join(settings.extension_drivers),
        }

    def check(self) -> None:
        """Raise UserError if one of the lab's processes has ended."""
        self._supervisor.check()

    def configure(self, changes: Config) -> None:
        """Rewrite the configuration as it was at the start, plus these changes."""
        options = config.neutron_options(
            self.settings, self.folder, self.trace_folder, self.database_url
        )
        if self.keystone:
            options = {**options, **self.keystone.neutron_options}
        config.write_config(self.folder / CONFIG_FILE, options, self.settings.config, changes)
        self._reconfigured = bool(changes)

    def reset(self) -> None:
        """Put the database, the agent and the configuration back as they were at the start."""
        self.agent.wait_until_idle()
        database.restore(self.database_url, self._clean_tables)
        self.agent.forget()
        if self._reconfigured:
            self.configure({})

    def _start(self, stack: contextlib.ExitStack) -> None:
        settings = self.settings
        if settings.transport and not settings.database:
            raise UserError("--transport needs --database, because processes cannot share SQLite")
        listener = stack.enter_context(listen(settings.port))
        self.url = f"http://{LOOPBACK}:{listener.getsockname()[1]}"
        neutron = releases.find(settings)
        self.python, self.neutron_version = neutron.python, neutron.version

        self._supervisor = stack.enter_context(contextlib.closing(Supervisor()))
        scratch = self._supervisor.temporary_folder()
        self._make_folders(scratch)
        self._make_database()
        self._choose_source(neutron.folder)
        self.configure({})
        shutil.copy(Path(__file__).with_name("api-paste.ini"), self.folder)
        config.write_policy(self.folder / "policy.yaml", settings)
        config.write_clouds(self.clouds_file, self.url)
        if settings.keystone:
            self.keystone = Keystone(self._supervisor, self.folder / "keystone", self.url)
            self.keystone.protect(self.folder / "api-paste.ini")
            self.keystone.write_clouds(self.clouds_file)
            self.configure({})

        control_socket = scratch / "agent.sock"
        self.agent = Agent(control_socket)
        environment = self._environment(scratch) | {CONTROL_SOCKET_VARIABLE: str(control_socket)}
        launcher = Launcher(
            self._supervisor, self.python, self.folder, environment, listener, self.agent
        )
        if settings.database:
            launcher.make_schema()
        if settings.transport:
            launcher.start_like_a_deployment(settings.api_workers)
        else:
            launcher.start_one_process()
        self._clean_tables = database.snapshot(self.database_url)

    def _make_folders(self, scratch: Path) -> None:
        self.folder = (self.settings.folder or scratch).absolute()
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        if any(self.folder.iterdir()):
            raise UserError(f"{self.folder} is not empty; give the lab a new folder")
        (self.folder / CONFIG_FOLDER).mkdir()
        self.trace_folder = (self.settings.trace_folder or self.folder / "traces").absolute()
        self.trace_folder.mkdir(0o700, parents=True, exist_ok=True)

    def _make_database(self) -> None:
        if self.settings.transport:
            broker.require_unused(self.settings.transport)
        if self.settings.database:
            self.database_url = database.private_url(self.settings.database)
            database.create(self.database_url)
            self._supervisor.remove_at_end("database", self.database_url)
        else:
            self.database_url = f"sqlite:///{self.folder}/neutron.sqlite?timeout=60"

    def _choose_source(self, folder: Path) -> None:
        self.neutron_folder, self.patches = folder, []
        if self.settings.patched:
            self.neutron_folder = self.folder / "patched"
            series = patching.series_for(self.neutron_version)
            self.patches = patching.patched_copy(folder, self.neutron_folder, series)

    def _environment(self, scratch: Path) -> dict[str, str]:
        # oslo.config would let OS_* variables override the lab's files.
        environment = {name: value for name, value in os.environ.items() if name[:3] != "OS_"}
        path = [folder.absolute() for folder in self.settings.python_path]
        if self.settings.source or self.settings.patched:
            path.insert(0, self.neutron_folder)
        if self.python != Path(sys.executable):
            releases.lend_package(scratch / "site")
            path.append(scratch / "site")
        elif inherited := environment.get("PYTHONPATH"):
            path += [Path(folder).absolute() for folder in inherited.split(os.pathsep)]
        environment["PYTHONPATH"] = os.pathsep.join(map(str, path))
        environment["TMPDIR"] = environment["XDG_CACHE_HOME"] = str(scratch)

        # Compiling Neutron takes longer than starting it, so keep the bytecode somewhere.
        forbidden = environment.pop("PYTHONDONTWRITEBYTECODE", None)
        package = self.neutron_folder / "neutron"
        compiled = (package / "__pycache__").exists()
        if not compiled and (forbidden or not os.access(package, os.W_OK)):
            environment.setdefault("PYTHONPYCACHEPREFIX", str(releases.cache_folder() / "bytecode"))
        return bypassing_proxies(environment)
