"""The lab's stand-in for Keystone: a token is a role, or ROLE:PROJECT_ID."""

import re
from typing import NamedTuple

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


def identify(token: str) -> Identity:
    match = TOKEN.fullmatch(token)
    if not match:
        raise ValueError(f"a lab token is one of {', '.join(ROLES)}, or ROLE:PROJECT_ID")
    role, project_id = match.groups()
    home = ADMIN_PROJECT if "admin" in ROLES[role] else DEMO_PROJECT
    return Identity(f"lab-{role}", project_id or home, ROLES[role])
