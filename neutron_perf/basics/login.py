"""The tenant and the bearer token that a shared store of traces or counters asks for."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.files import FILE, read_at_most

if TYPE_CHECKING:
    import requests

_MOST_REASON_BYTES: Final = 300
_HINT: Final = (
    "give a tenant with --tenant, a bearer token with --token-file, or a login as "
    "http://USER:PASSWORD@HOST:PORT or in ~/.netrc"
)


class Login(NamedTuple):
    tenant: str = ""
    token: str = ""

    def session(self) -> "requests.Session":
        import requests  # slow to import, and most runs read only files

        session = requests.Session()
        if self.tenant:
            session.headers["X-Scope-OrgID"] = self.tenant
        if self.token:
            session.auth = self._sign  # As a plain header, it would give way to ~/.netrc.
        return session

    def reason(self, status: int, body: bytes) -> str:
        """Why a store refused a request, in its own words."""
        text = " ".join(body.decode(errors="replace").split())
        if self.token:
            text = text.replace(self.token, "TOKEN")
        said = f": {text[:_MOST_REASON_BYTES]}" if text and not text.startswith("<") else ""
        return f"HTTP {status}{said}" + (f"; {_HINT}" if status in (401, 403) else "")

    def _sign(self, request: "requests.PreparedRequest") -> "requests.PreparedRequest":
        request.headers["Authorization"] = f"Bearer {self.token}"
        return request


NO_LOGIN: Final = Login()


def add_login_arguments(add: Callable[..., Any], store: str) -> None:
    add("--tenant", metavar="ID", help=f"{store}'s tenant, if it has several")
    add("--token-file", **FILE, help="a file with a bearer token for the store")


def login_of(args: argparse.Namespace) -> Login:
    tenant = (args.tenant or "").strip()
    if not (tenant.isascii() and tenant.isprintable()):
        raise UserError(f"{tenant!r} is not the name of a tenant")
    return Login(tenant, _token_in(args.token_file) if args.token_file else "")


def _token_in(file: Path) -> str:
    try:
        text = read_at_most(file, 1).decode("utf-8-sig", errors="replace")
    except OSError as error:
        raise UserError(f"cannot read {file}: {error.strerror}") from None
    if not (match := re.fullmatch(r"\s*(?i:Bearer +)?([!-~]+)\s*", text)):
        raise UserError(f"{file} must hold one token and nothing else, in ASCII or UTF-8")
    return match[1]
