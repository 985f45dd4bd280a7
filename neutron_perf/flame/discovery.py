"""Finds Neutron's server processes by their command lines and titles."""

import os
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import psutil

from neutron_perf.basics.errors import UserError

_SERVER = re.compile(
    r"neutron-(server|api|rpc-server|periodic-workers|ovn-maintenance-worker)(?=:|uWSGI|$)"
)
_PYTHON = re.compile(r"(platform-)?python[\d.]*")

# Without a master, the parent of the other workers is a worker too.
_MASTER_FLAGS = frozenset({"--master", "-M"})


class Target(NamedTuple):
    pid: int
    role: str


def role_of(command: list[str]) -> str | None:
    """The server program that a command line runs. A retitled process has one long word."""
    words = " ".join(command).split()
    names = [os.path.basename(word) for word in words]
    if not names:
        return None
    uwsgi = "uwsgi" in " ".join(names[:4]).lower()
    if uwsgi and "master" in names[:3]:
        return None  # It serves nothing.
    if names[0] in ("uwsgi", "pyuwsgi") or (uwsgi and _PYTHON.fullmatch(names[0])):
        return "neutron-api" if "neutron" in " ".join(words[1:]) else None
    if names[0] == "(wsgi:neutron" or names[0].startswith(("(wsgi:neutron)", "(wsgi:neutron-")):
        return "neutron-api"
    if _PYTHON.fullmatch(names[0]):
        skipped = ("neutron_perf.lab.inside",)
        names = [name for name in names[1:] if name[:1] != "-" and name not in skipped]
    match = _SERVER.match(names[0]) if names else None
    return match[0] if match else None


def find_servers() -> list[Target]:
    processes = [process.info for process in psutil.process_iter(["pid", "ppid", "cmdline"])]
    return servers_among([(each["pid"], each["ppid"], each["cmdline"] or []) for each in processes])


def servers_among(processes: Sequence[tuple[int, int, list[str]]]) -> list[Target]:
    """Of each pid, parent and command line. Untitled, uWSGI's master looks like its workers."""
    commands = {pid: command for pid, _, command in processes}
    masters = {
        parent
        for _, parent, command in processes
        if commands.get(parent) == command and _MASTER_FLAGS.intersection(command)
    }
    roles = ((pid, role_of(command)) for pid, command in commands.items() if pid not in masters)
    return [Target(pid, role) for pid, role in roles if role]


def choose_targets(pids: Iterable[int] | None) -> list[Target]:
    """These processes, or else every Neutron server process on this host."""
    targets = [target_of(pid) for pid in dict.fromkeys(pids)] if pids else find_servers()
    if not targets:
        raise UserError("found no Neutron server on this host; name its processes with --pid")
    return targets


def target_of(pid: int) -> Target:
    try:
        process = psutil.Process(pid)
        return Target(pid, role_of(process.cmdline()) or process.name())
    except psutil.NoSuchProcess:
        raise UserError(f"there is no process {pid}") from None
    except psutil.AccessDenied:
        return Target(pid, "process")
