"""Runs in the tests' Neutron: a real command for each item, by each of Neutron's routes."""

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

from neutron import privileged
from neutron.agent.common import utils
from neutron.agent.linux import ip_lib
from oslo_concurrency import processutils
from oslo_config import cfg


@contextlib.contextmanager
def rootwrap_daemon():
    """The real one, as this user."""
    with tempfile.TemporaryDirectory() as folder:
        filters, settings = Path(folder, "filters"), Path(folder, "rootwrap.conf")
        filters.mkdir()
        echo = shutil.which("echo")
        (filters / "echo").write_text(f"[Filters]\necho: CommandFilter, {echo}, root\n")
        settings.write_text(f"[DEFAULT]\nfilters_path = {filters}\ndaemon_timeout = 60\n")
        daemon = Path(sys.executable).with_name("neutron-rootwrap-daemon")
        cfg.CONF.set_override("root_helper_daemon", f"{daemon} {settings}", "AGENT")
        try:
            yield
        finally:
            cfg.CONF.clear_override("root_helper_daemon", "AGENT")


@contextlib.contextmanager
def privsep_in_this_process():
    privileged.default.set_client_mode(False)
    try:
        yield
    finally:
        privileged.default.set_client_mode(True)


ROUTES = {
    "plain": lambda word: utils.execute(["echo", word], addl_env={"KEY": word}),
    "ip_lib": lambda word: ip_lib.IPWrapper().netns.execute(["echo", word], {"KEY": word}),
    "daemon": lambda word: utils.execute(["echo", word], run_as_root=True),
    "privsep": lambda word: utils.execute(["echo", word], run_as_root=True, privsep_exec=True),
    "oslo": lambda word: processutils.execute("echo", word)[0],
    "shell": lambda word: processutils.execute(f"echo {word}", shell=True)[0],
}
SET_UP = {"daemon": rootwrap_daemon, "privsep": privsep_in_this_process}


def run_each(route, times, word):
    with SET_UP.get(route, contextlib.nullcontext)():
        for _ in range(int(times)):
            assert ROUTES[route](word) == f"{word}\n"
