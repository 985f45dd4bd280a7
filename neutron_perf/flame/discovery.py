"""Finds Neutron's server processes by their command lines, titles and threads."""

import contextlib
import os
import re
import time
from collections.abc import Container, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

from neutron_perf.basics.errors import UserError
from neutron_perf.runtime import threads

_SERVER = re.compile(
    r"neutron-(server|api|rpc-server|periodic-workers|ovn-maintenance-worker)(?=:|uWSGI|$)"
)
_PYTHON = re.compile(r"(platform-)?python[\d.]*")
_WEB_SERVER = re.compile(r"(^|/)(apache2|httpd)\b|^\(wsgi:|uwsgi", re.IGNORECASE)

# Without a master, the parent of the other workers is a worker too.
_MASTER_FLAGS = frozenset({"--master", "-M"})
LONGEST_REST_SECONDS = 300
NO_LOGIN = str(2**32 - 1)  # as for a service or a container


class Target(NamedTuple):
    pid: int
    role: str


def role_of(command: list[str]) -> str | None:
    """The server program that a command line runs. A retitled process has one long word."""
    line = " ".join(command)
    words = line.split() if "neutron" in line else []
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


class _Seen(NamedTuple):
    first: float  # by the monotonic clock
    again: float
    parent: int
    command: list[str]
    has_plugin: bool = False  # known only of a web server's processes


class Lookout:
    """Finds the servers again and again, cheaply even among thousands of processes.

    A process changes its program or title mostly when it is young, so an old one is seldom read.
    """

    def __init__(self, roots: Iterable[int] = (), *, any_login: bool = False) -> None:
        """With `roots`, it finds only those processes, and the servers that descend from them.

        Without them it leaves out what other people started from a login, unless `any_login` is
        set. Anyone can give a process Neutron's name, and so fill the store.
        """
        self._logins = None if any_login else (NO_LOGIN, login_of(os.getpid()))
        self._roots = {pid: target_of(pid) for pid in roots}
        self._is_confined = bool(self._roots)
        self._seen: dict[int, _Seen] = {}

    @property
    def has_outlived_roots(self) -> bool:
        return self._is_confined and not self._roots

    def servers(self) -> list[Target]:
        now, before = time.monotonic(), self._seen
        self._seen = {}
        for pid in psutil.pids():
            seen = before.get(pid)
            if seen is None or seen.again <= now or pid in self._roots:
                seen = _read(pid, seen.first if seen else now, now)
            self._seen[pid] = seen
        # A process that has ended has no command line, even before its parent collects it.
        self._roots = {
            pid: root
            for pid, root in self._roots.items()
            if pid in self._seen and self._seen[pid].command
        }
        servers = servers_among(
            [(pid, seen.parent, seen.command) for pid, seen in self._seen.items()],
            {pid for pid, seen in self._seen.items() if seen.has_plugin},
        )
        if not self._is_confined:
            return [s for s in servers if not self._logins or login_of(s.pid) in self._logins]
        return [*self._roots.values(), *filter(self._descends_from_a_root, servers)]

    def _descends_from_a_root(self, target: Target) -> bool:
        line = [target.pid]
        while line[-1] in self._seen and line[-1] not in (*self._roots, *line[:-1]):
            line.append(self._seen[line[-1]].parent)
        return len(line) > 1 and line[-1] in self._roots


def login_of(pid: int) -> str:
    """The user from whose login a process descends. Only root can change that."""
    try:
        return Path(f"/proc/{pid}/loginuid").read_text()
    except OSError:  # It has ended, or the kernel has no auditing.
        return NO_LOGIN


def _read(pid: int, first: float, now: float) -> _Seen:
    again = now + min(now - first, LONGEST_REST_SECONDS)
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        command = process.cmdline()
        has_plugin = any(map(_WEB_SERVER.search, command[:3])) and threads.run_in(pid)
        return _Seen(first, again, process.ppid(), command, has_plugin)
    return _Seen(first, again, 0, [])


def servers_among(
    processes: Sequence[tuple[int, int, list[str]]], with_plugin: Container[int] = ()
) -> list[Target]:
    """Of each pid, parent and command line.

    Untitled, a web server's master and its proxies look like its workers. Only the workers have
    our plugin's threads.
    """
    commands = {pid: command for pid, _, command in processes}
    masters = {
        parent
        for _, parent, command in processes
        if commands.get(parent) == command and _MASTER_FLAGS.intersection(command)
    }
    families = [(parent, command) for pid, parent, command in processes if pid in with_plugin]
    idle = masters | {
        pid
        for pid, parent, command in processes
        if (pid, command) in families or (parent, command) in families
    }
    roles = (
        (pid, "neutron-api" if pid in with_plugin else None if pid in idle else role_of(command))
        for pid, command in commands.items()
    )
    return [Target(pid, role) for pid, role in roles if role]


def choose_targets(pids: Iterable[int] | None) -> list[Target]:
    """These processes, or else every Neutron server process on this host."""
    named = [target_of(pid) for pid in dict.fromkeys(pids or ())]
    targets = named or Lookout(any_login=True).servers()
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
