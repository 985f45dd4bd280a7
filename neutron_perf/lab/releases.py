"""Finds the Neutron that a lab runs, installing another release when asked to."""

import fcntl
import hashlib
import importlib.metadata
import json
import os
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from neutron_perf.lab.settings import LabSettings
from neutron_perf.model.errors import UserError

DISTRIBUTION = "neutron-perf"
PACKAGE = Path(__file__).parents[1]
CONSTRAINTS = Path(__file__).with_name("constraints")
# What Neutron needs without declaring it, and what the lab's services need.
COMPANIONS = ("eventlet", "pymysql", "pyroute2", "pyuwsgi", "redis", "setuptools")

INSPECT = """
import importlib.metadata, importlib.util, json
spec = importlib.util.find_spec("neutron")
print(json.dumps([importlib.metadata.version("neutron"), spec.origin]))
"""


@dataclass(frozen=True)
class Installation:
    python: Path
    version: str
    folder: Path  # holds neutron/


def cache_folder() -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("NEUTRON_PERF_CACHE") or base / DISTRIBUTION).absolute()


def find(settings: LabSettings) -> Installation:
    if settings.release and settings.python:
        raise UserError("give either a release or a Python, not both")
    if settings.source and not (settings.source / "neutron" / "__init__.py").is_file():
        raise UserError(f"{settings.source} is not a Neutron checkout: it holds no neutron/")
    python = settings.python or Path(sys.executable)
    if settings.release:
        python = _python_for(settings.release)
    found = shutil.which(python)
    if not found:
        raise UserError(f"{python} is not a program; name a Python, such as VENV/bin/python")
    python = Path(found).absolute()
    answer = subprocess.run([python, "-c", INSPECT], capture_output=True, text=True, cwd="/")
    if answer.returncode or not answer.stdout:
        raise UserError(
            f"{python} has no Neutron; run pip install '.[lab]' in a neutron-perf checkout"
        )
    version, origin = json.loads(answer.stdout)
    folder = settings.source.absolute() if settings.source else Path(origin).parents[1]
    return Installation(python, version, folder)


def lend_package(folder: Path) -> None:
    """Make this very neutron_perf, with its entry points, importable from the folder."""
    metadata = folder / "neutron_perf.dist-info"
    metadata.mkdir(parents=True)
    ours = importlib.metadata.distribution(DISTRIBUTION)
    (metadata / "METADATA").write_text(f"Name: {DISTRIBUTION}\nVersion: {ours.version}\n")
    (metadata / "entry_points.txt").write_text(ours.read_text("entry_points.txt") or "")
    (folder / PACKAGE.name).symlink_to(PACKAGE)


def _python_for(release: str) -> Path:
    known = sorted(path.stem for path in CONSTRAINTS.glob("*.txt"))
    major = release.removesuffix(".0.0")
    if major not in known:
        raise UserError(
            f"the lab has no Neutron {release}; choose {', '.join(known)}, or give --python"
        )
    installed = importlib.metadata.distributions(name="neutron")
    if any(neutron.version == f"{major}.0.0" for neutron in installed):
        return Path(sys.executable)

    ours = [line for line in importlib.metadata.requires(DISTRIBUTION) or () if "extra" not in line]
    wanted = ["neutron", *COMPANIONS, *ours]
    return _environment(f"Neutron {major}", CONSTRAINTS / f"{major}.txt", wanted)


def tool(title: str, *wanted: str) -> Path:
    """The Python of an environment that holds Keystone or Rally, in its pinned versions."""
    return _environment(title, CONSTRAINTS / "tools" / f"{title.lower()}.txt", list(wanted))


def _environment(title: str, constraints: Path, wanted: list[str]) -> Path:
    name, pins = title.lower().replace(" ", "-"), constraints.relative_to(CONSTRAINTS)
    recipe = repr([sys.version, wanted, constraints.read_text()])
    venv = cache_folder() / f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:8]}"
    python, complete = venv / "bin" / "python", venv / "complete"
    if not complete.exists():
        venv.parent.mkdir(parents=True, exist_ok=True)
        with (venv.parent / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                print(f"Installing {title} in {venv}, once.", file=sys.stderr)
                shutil.rmtree(venv, ignore_errors=True)
                _uv(title, "venv", "--python", sys.executable, venv)
                _uv(title, "pip", "install", "--python", python, "-c", pins, *wanted)
                complete.touch()
    return python


def _uv(title: str, *arguments: str | Path) -> None:
    path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    uv = shutil.which("uv", path=path)
    if not uv:
        raise UserError(f"{title} is installed with uv; run pip install uv")
    done = subprocess.run([uv, "-q", *arguments], capture_output=True, text=True, cwd=CONSTRAINTS)
    if done.returncode:
        raise UserError(f"uv could not install {title}: {' '.join(done.stderr.split())[:600]}")
