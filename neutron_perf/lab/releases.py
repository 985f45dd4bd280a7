"""Finds the Neutron that a lab runs, installing another release when asked to."""

import fcntl
import functools
import hashlib
import importlib.metadata
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import time
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from neutron_perf.basics import programs
from neutron_perf.basics.errors import UserError
from neutron_perf.basics.messages import warn
from neutron_perf.lab import requirements
from neutron_perf.lab.settings import LabSettings

DISTRIBUTION = "neutron-perf"
PACKAGE = Path(__file__).parents[1]
CONSTRAINTS = Path(__file__).with_name("constraints")
# What Neutron needs without declaring it, and what the lab's services need.
COMPANIONS = ("eventlet", "pymysql", "pyroute2", "pyuwsgi", "redis", "setuptools")

INSTALL_SECONDS = 1800

INSPECT = """
import importlib.metadata, importlib.util, json
spec = importlib.util.find_spec("neutron")
print(json.dumps([importlib.metadata.version("neutron"), spec.origin]))
"""
LIST_INSTALLED = """
import importlib.metadata, json, sys
found = reversed(list(importlib.metadata.distributions()))  # so the first on the path wins
versions = {each.name: each.version for each in found if each.name}
print(json.dumps([versions, "%d.%d.%d" % sys.version_info[:3]]))
"""


@dataclass(frozen=True)
class Installation:
    python: Path
    version: str
    folder: Path  # holds neutron/
    commit: str  # empty unless the folder is a Git checkout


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
    answer = programs.run([python, "-c", INSPECT], capture_output=True, text=True, cwd="/")
    if answer.returncode or not answer.stdout:
        install = f"{shlex.quote(str(python))} -m pip install"
        if settings.source:
            raise UserError(
                f"{python} has no Neutron; run {install} -e {shlex.quote(str(settings.source))}"
            )
        raise UserError(
            f"{python} has no Neutron; run {install} '.[lab]' in a neutron-perf checkout"
        )
    version, origin = json.loads(answer.stdout)
    folder = settings.source.absolute() if settings.source else Path(origin).parents[1]
    commit = commit_of(folder)
    if (settings.source or commit) and (folder / requirements.FILE).is_file():
        _say_what_is_lacking(python, folder)
    return Installation(python, version, folder, commit)


@functools.cache
def _say_what_is_lacking(python: Path, checkout: Path) -> None:
    """Only a warning, since the lab may never use what is missing."""
    listed = programs.run([python, "-c", LIST_INSTALLED], capture_output=True, check=True, cwd="/")
    if not (unmet := requirements.unmet(checkout, *json.loads(listed.stdout))):
        return
    needs = ", ".join(f"{wanted} (installed: {version})" for wanted, version in unmet.items())
    advice = f"Run: {shlex.join([str(python), '-m', 'pip', 'install', *unmet])}"
    if python.is_relative_to(cache_folder()):
        advice = "Choose another --release, or give --python an environment that has them."
    warn(f"{checkout} requires {needs}. {advice}")


def commit_of(folder: Path) -> str:
    # Naming the repository keeps Git from taking one that merely surrounds the folder.
    git = ["git", "--no-optional-locks", "-C", str(folder), "--git-dir=.git", "--work-tree=."]
    try:
        commit, changes = (
            programs.run([*git, *words.split()], capture_output=True, check=True).stdout
            for words in ("rev-parse --short=12 HEAD", "status --porcelain --untracked-files=no")
        )
    except (OSError, subprocess.CalledProcessError):
        return ""
    return commit.decode().strip() + "-dirty" * bool(changes)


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
    numbers = re.fullmatch(r"(\d+)(\.\d+)?(\.\d+)?", release.strip(), re.ASCII)
    if not numbers or numbers[1] not in known:
        raise UserError(
            f"the lab has no Neutron {release}; choose {', '.join(known)}, "
            f"a point release such as {known[-2]}.0.1, or give --python"
        )
    major, version = numbers[1], "".join(numbers.groups(default=".0"))
    installed = importlib.metadata.distributions(name="neutron")
    if any(neutron.version == version for neutron in installed):
        return Path(sys.executable)

    ours = [line for line in importlib.metadata.requires(DISTRIBUTION) or () if "extra" not in line]
    recipe = (CONSTRAINTS / f"{major}.txt", ["neutron", *COMPANIONS, *ours])
    if version == f"{major}.0.0":
        return _environment(f"Neutron {major}", *recipe)
    return _environment(f"Neutron {version}", *recipe, upgrade=f"neutron=={version}")


def tool(title: str, *wanted: str) -> Path:
    """The Python of an environment that holds Keystone or Rally, in its pinned versions."""
    return _environment(title, CONSTRAINTS / "tools" / f"{title.lower()}.txt", list(wanted))


def _environment(title: str, constraints: Path, wanted: list[str], upgrade: str = "") -> Path:
    """`upgrade` comes after the pinned set, so it moves only the libraries that it must."""
    name, pins = title.lower().replace(" ", "-"), constraints.relative_to(CONSTRAINTS)
    recipe = repr([sys.version, wanted, constraints.read_text()])
    venv = cache_folder() / f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:8]}"
    python, complete = venv / "bin" / "python", venv / "complete"
    if not complete.exists():
        venv.parent.mkdir(parents=True, exist_ok=True)
        with (venv.parent / f"{name}.lock").open("w") as lock:
            _wait_for_lock(lock, title)
            if not complete.exists():
                print(f"Installing {title} in {venv}, once.", file=sys.stderr)
                shutil.rmtree(venv, ignore_errors=True)
                install = ("pip", "install", "--python", python)
                try:
                    _uv(title, "venv", "--python", sys.executable, venv)
                    _uv(title, *install, "-c", pins, *wanted)
                    if upgrade:
                        _uv(title, *install, upgrade)
                except UserError:
                    shutil.rmtree(venv, ignore_errors=True)
                    raise
                complete.touch()
    return python


def _wait_for_lock(lock: IO[str], title: str) -> None:
    deadline = time.monotonic() + INSTALL_SECONDS
    while time.monotonic() < deadline:
        try:
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.2)
    raise UserError(f"another process has been installing {title} for {INSTALL_SECONDS} s")


def _uv(title: str, *arguments: str | Path) -> None:
    path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    uv = shutil.which("uv", path=path)
    if not uv:
        raise UserError(f"{title} is installed with uv; run pip install uv")
    # The caller's own pins are for the caller's Neutron.
    pins = ("UV_CONSTRAINT", "UV_OVERRIDE")
    environment = {name: value for name, value in os.environ.items() if name not in pins}
    done = programs.run(
        [uv, "-q", *arguments],
        INSTALL_SECONDS,
        capture_output=True,
        text=True,
        cwd=CONSTRAINTS,
        env=environment,
    )
    if done.returncode:
        raise UserError(f"uv could not install {title}: {' '.join(done.stderr.split())[:600]}")
