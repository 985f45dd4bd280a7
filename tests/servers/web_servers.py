"""Neutron's own WSGI application under the web servers of clouds, on loopback."""

import contextlib
import http.client
import os
import shutil
import sqlite3
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import psutil
import pytest

from neutron_perf.counters.model import Usage, Window
from neutron_perf.counters.store.reader import CounterFolder
from neutron_perf.lab.process.environment import tool_environment
from neutron_perf.lab.process.processes import LOOPBACK
from tests.devstack.conftest import listens
from tests.export.receivers import free_port

PATIENCE = 300
SCHEMA = """
import sys, sqlalchemy
from neutron.db.migration.models import head
with sqlalchemy.create_engine(sys.argv[1]).begin() as connection:
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("PRAGMA synchronous = OFF")
    head.get_metadata().create_all(connection, checkfirst=False)
"""
# As kolla-ansible's service-uwsgi-config writes it, without its paths, its user and its plugin.
KOLLA = {
    "add-header": "Connection: close",
    "buffer-size": 65535,
    "die-on-term": "true",
    "enable-threads": "true",
    "exit-on-reload": "false",
    "hook-master-start": "unix_signal:15 gracefully_kill_them_all",
    "http-auto-chunked": "true",
    "http-chunked-input": "true",
    "http-raw-body": "true",
    "lazy-apps": "true",
    "master": "true",
    "module": "neutron.wsgi.api:application",
    "socket-timeout": 30,
    "thunder-lock": "true",
    "worker-reload-mercy": 80,
}


class Server:
    """No option of neutron-perf is set."""

    def __init__(self, folder, schema):
        self.folder, self.port, self.answered = folder, free_port(), 0
        self.data, self.logs = folder / "state/neutron_perf", folder / "logs"
        self.database = shutil.copy(schema, folder / "neutron.sqlite")
        for each in (self.data.parent, self.logs):
            each.mkdir()
        (folder / "neutron.conf").write_text(
            f"[DEFAULT]\ncore_plugin = ml2\nservice_plugins = neutron_perf\n"
            f"auth_strategy = noauth\ntransport_url = fake:/\nstate_path = {self.data.parent}\n"
            f"api_paste_config = {sys.prefix}/etc/neutron/api-paste.ini\n"
            f"log_file = {self.logs}/neutron-server.log\n"
            f"[database]\nconnection = sqlite:///{self.database}?timeout={PATIENCE}\n"
            f"[ml2]\ntype_drivers = local\n[oslo_concurrency]\nlock_path = {folder}\n"
        )

    def uwsgi(self, **changes):
        options = KOLLA | {"http": f"{LOOPBACK}:{self.port}", "http-timeout": PATIENCE}
        options |= {name.replace("_", "-"): value for name, value in changes.items()}
        file = self.folder / "neutron-server-uwsgi.ini"
        file.write_text("[uwsgi]\n" + "".join(f"{k} = {v}\n" for k, v in options.items()))
        return [Path(sys.executable).with_name("pyuwsgi"), file]

    def apache(self, daemon, *lines):
        variable = "NEUTRON_PERF_TEST_MOD_WSGI"
        module = os.environ.get(variable) or pytest.skip(f"{variable} is not set")
        apache = Path(shutil.which("apache2") or pytest.skip("apache2 is not on PATH")).resolve()
        modules, packages = apache.parents[1] / "lib/apache2/modules", sysconfig.get_path("purelib")
        script = self.folder / "neutron-api"
        script.write_text("from neutron.wsgi.api import application\n")
        lines = [
            *(f"LoadModule {n}_module {modules}/mod_{n}.so" for n in ("mpm_event", "authz_core")),
            *(f"LoadModule wsgi_module {module}", f"Listen {LOOPBACK}:{self.port}"),
            *("ServerName localhost", "ErrorLog output", "PidFile pid", "DefaultRuntimeDir ."),
            *("LogLevel info", f"Timeout {PATIENCE}", f"WSGISocketPrefix {self.folder}/w"),
            *("User #1000", "Group #1000", "WSGIRestrictEmbedded On"),
            f"WSGIDaemonProcess api python-path={packages} {daemon}",
            *("WSGIProcessGroup api", f"WSGIScriptAlias / {script}"),
            *(line.replace("SCRIPT", str(script)) for line in lines),
        ]
        (self.folder / "httpd.conf").write_text("\n".join(lines))
        # mod_wsgi runs no application as root, and another user may not reach the checkout.
        as_user = ["unshare", "--map-user=1000", "--map-group=1000"]
        return [*as_user, apache, "-d", self.folder, "-f", "httpd.conf", "-DFOREGROUND"]

    @contextlib.contextmanager
    def running(self, command):
        variables = tool_environment() | {
            "OS_NEUTRON_CONFIG_FILES": str(self.folder / "neutron.conf"),
            "TMPDIR": str(self.folder),
            "PATH": os.defpath,  # or mod_wsgi's Python would take the libraries of another
        }
        with (self.folder / "output").open("a") as log:
            self.process = subprocess.Popen(
                command, env=variables, stdout=log, stderr=log, start_new_session=True
            )
        try:
            self.wait_until(lambda: listens((LOOPBACK, self.port)))
            yield
        finally:
            children = []
            if self.process.poll() is None:
                children = psutil.Process(self.process.pid).children(recursive=True)
                self.process.terminate()
            self.process.wait(PATIENCE)
            psutil.wait_procs(children, 5)
            print((self.folder / "output").read_text()[-6000:])

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()):
            assert self.process.poll() is None and time.monotonic() < deadline
            time.sleep(0.3)
        return result

    def ask(self, resource):
        connection = http.client.HTTPConnection(LOOPBACK, self.port, timeout=PATIENCE)
        connection.request("GET", f"/v2.0/{resource}")
        return connection

    def answer(self, connection):
        with contextlib.closing(connection):
            response = connection.getresponse()
            assert (response.status, response.read()[:1]) == (200, b"{")
        self.answered += 1

    @contextlib.contextmanager
    def holding_requests(self):
        with contextlib.closing(sqlite3.connect(self.database, PATIENCE)) as database:
            database.execute("BEGIN EXCLUSIVE")
            yield

    @property
    def counters(self):
        return CounterFolder(self.data / "counters")

    @property
    def ever(self):
        return Window(0, time.time() + 60)

    def rows(self, prefix):
        rows = self.counters.read("operations", self.ever, {}).rows
        return [Usage.from_row(row) for key, row in rows.items() if key[0].startswith(prefix)]

    def calls(self, prefix):
        return sum(usage.calls for usage in self.rows(prefix))
