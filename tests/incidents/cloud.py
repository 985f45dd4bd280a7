"""The cloud on which incidents happen. It sets no option of neutron-perf.

Real: uWSGI, the RPC server, MariaDB, RabbitMQ, Keystone, memcached and OVN, each service behind
a relay. Simulated: Nova, and the switch's datapath.
"""

import configparser
import contextlib
import os
import shutil
import signal
from pathlib import Path
from unittest import mock
from urllib.parse import urlsplit

import pytest
import requests
from keystoneauth1 import session
from keystoneauth1.identity import v3

from neutron_perf.lab import Lab, LabSettings
from neutron_perf.lab.config import ALIAS, write_config
from neutron_perf.lab.process.processes import LOOPBACK, listen
from tests.conftest import new_vhost, service_url
from tests.incidents.relay import Relay
from tests.lab.backends import skip_unless_it_can_run

WORKERS = 3
PLUGIN_FILE = Path(__file__).with_name("site") / "acme_inventory.py"
NEUTRON_OPTIONS = {
    "DEFAULT": {"debug": False},
    "oslo_messaging_notifications": {"driver": "messagingv2"},
    # By default a worker shuns a memcached that failed for five minutes, which no test can wait.
    "keystone_authtoken": {"memcache_pool_dead_retry": 1},
}


@contextlib.contextmanager
def running_cloud(folder):
    """The folder gets the configuration and the logs."""
    if not shutil.which("memcached"):
        pytest.skip("memcached is not on PATH")
    skip_unless_it_can_run(LabSettings(backend="ovn"))
    with contextlib.ExitStack() as stack:
        cloud = Cloud(folder, stack.enter_context(new_vhost()), stack)
        with mock.patch.dict(os.environ, UWSGI_INI=str(cloud.uwsgi_file)):
            stack.enter_context(cloud)
        yield cloud


class Cloud(Lab):
    def __init__(self, folder, transport, stack):
        self.relays = {}
        self._relay_stack = stack
        self._options = self._setup = {}
        self.uwsgi_file = folder / "uwsgi.ini"
        self.uwsgi_file.write_text("[uwsgi]\n")
        settings = LabSettings(
            folder=folder / "lab",
            database=service_url("DATABASE"),
            transport=self._relayed("broker", transport),
            api_workers=WORKERS,
            backend="ovn",
            keystone=True,
            driver=False,
            python_path=[PLUGIN_FILE.parent],
            service_plugins=(*LabSettings.service_plugins, f"{PLUGIN_FILE.stem}.InventoryPlugin"),
            config=NEUTRON_OPTIONS,
            follow_use=False,  # as in production
        )
        super().__init__(settings)

    @property
    def state_folder(self):
        """Where the plugin writes by default."""
        return self.folder / "state" / ALIAS

    def configure(self, changes):
        """The lab calls this first when the services run and Neutron does not."""
        if not self._options:
            super().configure({})
            written = configparser.RawConfigParser(default_section="")
            written.read(self.config_files)
            self._options = {name: dict(written[name]) for name in written.sections()}
            del self._options[ALIAS]
            # In the working folder, a folder of that name would hide an editable install.
            self._options["DEFAULT"]["state_path"] = self.state_folder.parent
            self._put_relays_in(self._options)
        write_config(self.config_files[0], self._options, self._setup, changes)

    def restart_api(self, options, *, threads):
        self._setup = options
        self.configure({})
        self.uwsgi_file.write_text(f"[uwsgi]\nthreads = {threads}\n")
        for file in self.folder.glob("api-worker-*.ready"):
            file.unlink()
        os.kill(self.pids["api"][0], signal.SIGHUP)
        self._supervisor.wait_until(
            lambda: len(list(self.folder.glob("api-worker-*.ready"))) == WORKERS, "Neutron's API"
        )

    def log_in(self, user, project=None):
        """A session with Keystone itself, past the relay."""
        credentials = self.keystone.credentials(user)
        credentials["project_name"] = project or credentials["project_name"]
        direct = requests.Session()
        direct.trust_env = False
        return session.Session(v3.Password(self.keystone.url, **credentials), session=direct)

    def add_project(self, name):
        """The user `member` is a member of it."""
        admin, url = self.log_in("admin"), self.keystone.url
        project = admin.post(f"{url}/projects", json={"project": {"name": name}}).json()["project"]
        (role,) = admin.get(f"{url}/roles?name=member").json()["roles"]
        user = self.log_in("member").get_user_id()
        admin.put(f"{url}/projects/{project['id']}/users/{user}/roles/{role['id']}")

    @contextlib.contextmanager
    def new_api_log(self):
        """Gives a list, which afterwards holds the lines that were logged meanwhile."""
        lines = []
        with self.logs["api"].open(errors="replace") as log:
            log.seek(0, os.SEEK_END)
            yield lines
            lines += log

    def _put_relays_in(self, options):
        database, tokens = options["database"], options["keystone_authtoken"]
        database["connection"] = self._relayed("database", database["connection"])
        options["nova"]["endpoint"] = self._relayed("nova", options["nova"]["endpoint"])
        northbound = Path(options["ovn"]["ovn_nb_connection"].removeprefix("unix:"))
        options["ovn"]["ovn_nb_connection"] = f"unix:{self._relay('northbound', northbound)}"
        port = self._relay("memcached", self._start_memcached())
        tokens["memcached_servers"] = f"{LOOPBACK}:{port}"
        tokens["auth_url"] = self._relayed("keystone", self.keystone.url)
        # The middleware validates tokens at the catalog's internal endpoint.
        admin, endpoints = self.log_in("admin"), f"{self.keystone.url}/endpoints"
        for endpoint in admin.get(f"{endpoints}?interface=internal").json()["endpoints"]:
            if endpoint["url"] == self.keystone.url:
                moved = {"endpoint": {"url": tokens["auth_url"]}}
                admin.patch(f"{endpoints}/{endpoint['id']}", json=moved)

    def _start_memcached(self):
        with listen() as free:
            port = free.getsockname()[1]
        command = ["memcached", "-l", LOOPBACK, "-p", port, "-U", 0, "-t", 1, "-u", "nobody"]
        self._supervisor.start("memcached", command, self.folder)
        return port

    def _relay(self, name, target):
        self.relays[name] = Relay(target, self._relay_stack)
        return self.relays[name].address

    def _relayed(self, name, url):
        parts = urlsplit(url)
        if parts.hostname not in (LOOPBACK, "localhost"):
            pytest.skip(f"the {name} is not on loopback")
        port = self._relay(name, parts.port or {"database": 3306, "broker": 5672}[name])
        login, at, _ = parts.netloc.rpartition("@")
        return parts._replace(netloc=f"{login}{at}{LOOPBACK}:{port}").geturl()
