"""The environment variables of the lab's children."""

import os
import sys
from pathlib import Path

from neutron_perf.lab import releases
from neutron_perf.lab.process.processes import LOOPBACK, Supervisor
from neutron_perf.lab.settings import LabSettings


def for_neutron(
    settings: LabSettings, python: Path, source: Path, supervisor: Supervisor, scratch: Path
) -> dict[str, str]:
    """`source` holds the neutron/ that is to run."""
    # oslo.config would let OS_* variables override the lab's files.
    environment = _without("OS_")
    path = [folder.absolute() for folder in settings.python_path]
    if settings.source or settings.patched:
        path.insert(0, source)
    if python != Path(sys.executable):
        releases.lend_package(scratch / "site")
        path.append(scratch / "site")
    elif inherited := environment.get("PYTHONPATH"):
        path += [Path(folder).absolute() for folder in inherited.split(os.pathsep)]
    path = [supervisor.plain(each) if os.pathsep in str(each) else each for each in path]
    environment["PYTHONPATH"] = os.pathsep.join(map(str, path))
    environment["TMPDIR"] = environment["XDG_CACHE_HOME"] = str(scratch)

    # Compiling Neutron takes longer than starting it, so keep the bytecode somewhere.
    forbidden = environment.pop("PYTHONDONTWRITEBYTECODE", None)
    package = source / "neutron"
    compiled = (package / "__pycache__").exists()
    if not compiled and (forbidden or not os.access(package, os.W_OK)):
        environment.setdefault("PYTHONPYCACHEPREFIX", str(releases.cache_folder() / "bytecode"))
    return environment | dict(settings.environment)


def tool_environment() -> dict[str, str]:
    """For a program with packages and configuration of its own."""
    return _without("OS_", "RALLY_", "UWSGI_", "PYTHON")


def bypassing_proxies(environment: dict[str, str]) -> dict[str, str]:
    """A proxy cannot reach this machine's loopback, and must not see its passwords."""
    earlier = environment.get("no_proxy") or environment.get("NO_PROXY")
    return environment | {"no_proxy": ",".join(filter(None, [LOOPBACK, earlier]))}


def _without(*prefixes: str) -> dict[str, str]:
    return bypassing_proxies({k: v for k, v in os.environ.items() if not k.startswith(prefixes)})
