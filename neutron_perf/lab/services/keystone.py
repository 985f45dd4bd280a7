"""A real Keystone on loopback, from an environment of its own, in front of the lab's Neutron."""

import base64
import secrets
from pathlib import Path
from typing import Any

import requests

from neutron_perf.basics.errors import UserError
from neutron_perf.lab import config, releases
from neutron_perf.lab.process import uwsgi
from neutron_perf.lab.process.environment import tool_environment
from neutron_perf.lab.process.processes import Supervisor, listen, url_of
from neutron_perf.lab.settings import Config

REGION = "RegionOne"
DOMAIN = "Default"
# Each user is named after its role, and has it in this project.
PROJECTS = {"admin": "admin", "service": "service", "member": "demo", "reader": "demo"}
# Naming a folder as well keeps oslo.config from reading the host's own.
CONFIG_ARGUMENTS = ("--config-file", "keystone.conf", "--config-dir", "keystone.conf.d")
ANSWER_SECONDS = 300  # the first request waits until Keystone has loaded


class Keystone:
    """Running once it is made, until its supervisor closes."""

    def __init__(self, supervisor: Supervisor, folder: Path, neutron_url: str) -> None:
        self._supervisor = supervisor
        self._passwords = {user: secrets.token_hex(16) for user in PROJECTS}
        python = releases.tool("Keystone", "keystone", "pyuwsgi")
        with listen() as listener:
            self.url = f"{url_of(listener)}/v3"
            _configure(folder)
            self._bootstrap(python, folder)
            # One worker, so that SQLite has one writer and the cache is never stale.
            arguments = f"pyargv={' '.join(CONFIG_ARGUMENTS)}"
            command = uwsgi.command(python, listener, "keystone.wsgi.api", arguments)
            supervisor.start("keystone", command, folder, tool_environment(), [listener])
        self._populate(neutron_url)

    def credentials(self, user: str) -> dict[str, str]:
        """In the names that clouds.yaml, Neutron and Rally share."""
        if user not in PROJECTS:
            raise ValueError(f"the lab's Keystone has the users {', '.join(PROJECTS)}")
        return {
            "username": user,
            "password": self._passwords[user],
            "project_name": PROJECTS[user],
            "user_domain_name": DOMAIN,
            "project_domain_name": DOMAIN,
        }

    def token(self, user: str) -> str:
        return self._log_in(user).headers["X-Subject-Token"]

    def project_id(self, user: str) -> str:
        return str(self._log_in(user).json()["token"]["project"]["id"])

    @property
    def neutron_options(self) -> Config:
        access = {"auth_url": self.url, "www_authenticate_uri": self.url, "auth_type": "password"}
        return {"keystone_authtoken": access | self.credentials("service")}

    def protect(self, paste_file: Path) -> None:
        """Put Keystone's middleware back in the place of the lab's tokens."""
        paste_file.write_text(paste_file.read_text().replace(" lab_tokens ", " authtoken "))

    def login(self, user: str) -> dict[str, Any]:
        """Its entry in clouds.yaml."""
        return {"auth": {"auth_url": self.url, **self.credentials(user)}, "region_name": REGION}

    def _bootstrap(self, python: Path, folder: Path) -> None:
        environment = tool_environment() | {
            "OS_BOOTSTRAP_PASSWORD": self._passwords["admin"],
            "OS_BOOTSTRAP_REGION_ID": REGION,
            **{f"OS_BOOTSTRAP_{kind}_URL": self.url for kind in ("PUBLIC", "INTERNAL", "ADMIN")},
        }
        for job in ("db_sync", "bootstrap"):
            command = [python.with_name("keystone-manage"), *CONFIG_ARGUMENTS, job]
            self._supervisor.start(f"keystone-{job}", command, folder, environment)
            self._supervisor.finish(f"keystone-{job}")

    def _populate(self, neutron_url: str) -> None:
        admin = self.token("admin")

        def create(kind: str, **fields: str) -> str:
            return str(self._call("POST", f"{kind}s", admin, {kind: fields}).json()[kind]["id"])

        roles = {
            role["name"]: role["id"] for role in self._call("GET", "roles", admin).json()["roles"]
        }
        projects = {
            name: create("project", name=name, domain_id="default") for name in ("service", "demo")
        }
        for user in ("service", "member", "reader"):
            user_id = create("user", name=user, domain_id="default", password=self._passwords[user])
            grant = f"projects/{projects[PROJECTS[user]]}/users/{user_id}/roles/{roles[user]}"
            self._call("PUT", grant, admin)
        service = create("service", name="neutron", type="network")
        for kind in ("public", "internal", "admin"):
            create(
                "endpoint", service_id=service, interface=kind, url=neutron_url, region_id=REGION
            )

    def _log_in(self, user: str) -> requests.Response:
        known, domain = self.credentials(user), {"domain": {"name": DOMAIN}}
        password = {"user": {"name": user, "password": known["password"], **domain}}
        auth = {
            "identity": {"methods": ["password"], "password": password},
            "scope": {"project": {"name": known["project_name"], **domain}},
        }
        return self._call("POST", "auth/tokens", None, {"auth": auth})

    def _call(
        self, method: str, path: str, token: str | None, body: Any = None
    ) -> requests.Response:
        headers = {"X-Auth-Token": token} if token else {}
        try:
            with requests.Session() as session:
                session.trust_env = False
                answer = session.request(
                    method, f"{self.url}/{path}", json=body, headers=headers, timeout=ANSWER_SECONDS
                )
            answer.raise_for_status()
        except requests.RequestException as error:
            with self._supervisor.naming_deaths():
                raise UserError(
                    f"the lab's Keystone failed: {error}; --lab-folder DIR keeps its log"
                ) from error
        return answer


def _configure(folder: Path) -> None:
    keys = folder / "keys"
    folder.mkdir(0o700)
    keys.mkdir(0o700)
    (folder / "keystone.conf.d").mkdir()
    # What `keystone-manage fernet_setup` writes, without the seconds that it takes to load.
    for name in ("0", "1"):
        (keys / name).write_bytes(base64.urlsafe_b64encode(secrets.token_bytes(32)))
    repository = {"key_repository": keys}
    options: Config = {
        "DEFAULT": {"use_stderr": True},
        "database": {"connection": "sqlite:///keystone.sqlite", "sqlite_synchronous": False},
        "cache": {"enabled": True, "backend": "oslo_cache.dict"},
        # Rally logs in for each iteration, and hashing would take CPU from Neutron.
        "identity": {"password_hash_rounds": 4},
        "oslo_messaging_notifications": {"driver": "noop", "transport_url": "fake:/"},
        **dict.fromkeys(("fernet_tokens", "fernet_receipts", "credential"), repository),
    }
    config.write_config(folder / "keystone.conf", options)
