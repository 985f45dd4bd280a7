"""The lab's stand-in for Keystone: a token is a role, or ROLE:PROJECT_ID.

In a lab that may hold a cloud's data, it ends in @SECRET.
"""

import hmac
import re
from typing import NamedTuple

from neutron_perf.lab.config import value_of
from neutron_perf.lab.settings import LabSettings

SECRET_FILE = "secret"  # in the lab's folder
SECRET_FILE_VARIABLE = "NEUTRON_PERF_LAB_SECRET_FILE"  # empty in a lab that needs none

ADMIN_PROJECT = "ad" * 16
DEMO_PROJECT = "de" * 16

# Each role with the roles that it implies in Keystone.
ROLES = {
    "admin": "admin,manager,member,reader",
    "service": "service,admin,manager,member,reader",
    "member": "member,reader",
    "reader": "reader",
}

TOKEN = re.compile(rf"({'|'.join(ROLES)})(?::([\w-]{{1,64}}))?", re.ASCII)


class Identity(NamedTuple):
    user_id: str
    project_id: str
    roles: str


def is_private(settings: LabSettings) -> bool:
    """Whether the lab may hold data that is not its own."""
    named = value_of(settings.config, "database", "connection")
    return bool(settings.from_dump or named or settings.allow_database_changes)


def with_secret(token: str, secret: str) -> str:
    return f"{token}@{secret}" if secret else token


def without_secret(token: str, secret: str) -> str:
    caller, _, given = token.partition("@")
    if not hmac.compare_digest(given.encode(), secret.encode()):
        raise ValueError(
            f"a token for this lab ends in @ and the text of the file {SECRET_FILE} in its folder"
        )
    return caller


def identify(token: str) -> Identity:
    match = TOKEN.fullmatch(token)
    if not match:
        raise ValueError(f"a lab token is one of {', '.join(ROLES)}, or ROLE:PROJECT_ID")
    role, project_id = match.groups()
    home = ADMIN_PROJECT if "admin" in ROLES[role] else DEMO_PROJECT
    return Identity(f"lab-{role}", project_id or home, ROLES[role])
