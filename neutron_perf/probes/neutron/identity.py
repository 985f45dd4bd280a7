"""Whose work an API request is: the program that sent it, and the project that it is for."""

import functools
import re
from typing import Any

from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.naming import client_name, plain_word, project_name
from neutron_perf.recording.ledger import Ledger, current
from neutron_perf.traces import tags as tag

# Before the role `service` was usual, a service was an admin in one of these projects.
SERVICE_PROJECTS = ("service", "services")
# Other services are often given this account for their calls to Neutron, so it names none of them.
LENT_ACCOUNT = "neutron"
# Test suites send their libraries' User-Agent, but name the users that they make.
TEST_USER = re.compile(r"[cs]_(rally)_|(tempest)-")
# First words of a User-Agent that are not its program's name. `openstack` is the SDK's package.
PROGRAMS = {"HashiCorp": "terraform", "osc-lib": "openstack-cli", "openstack": "openstacksdk"}
# Any other resource may be shared, and is then read for projects that do not own it.
NEVER_SHARED = re.compile(r"/v2\.0/(ports|floatingips|trunks|routers)(/|$)")


def program_of(environ: dict[str, Any]) -> str:
    """What the caller says that it is."""
    # A dashboard has keystoneauth pass on the browser's address. Its agent names only its server.
    if "keystoneauth1/" in environ.get("HTTP_FORWARDED", ""):
        return "horizon"
    name = client_name(environ.get("HTTP_USER_AGENT"))
    return PROGRAMS.get(name, name)


def identify(ledger: Ledger, context: Any) -> None:
    """Only what Keystone has confirmed is in the context."""
    is_service = _is_service(context.roles, context.project_name)
    if _is_service(context.service_roles, context.service_project_name):
        account = plain_word(context.service_user_name)
    elif is_service:
        account = plain_word(context.user_name)
    else:
        suite = TEST_USER.match(context.user_name or "")
        account = suite[1] or suite[2] if suite else ""
    if account and account != LENT_ACCOUNT:
        ledger.client = account
    # With a user's token, the project is already the one that the service acts for.
    if is_service:
        ledger.on_resource = _Owners(ledger).see


def _is_service(roles: list[str], project: str | None) -> bool:
    return "service" in roles or (project in SERVICE_PROJECTS and "admin" in roles)


class _Owners:
    """Credits a service's call to the one project that owns all its resources, if one does."""

    def __init__(self, ledger: Ledger) -> None:
        tags = ledger.root.label.tags
        self._callers = ledger.project
        self._reads = tags[tag.HTTP_METHOD] == "GET"
        self._is_certain = not self._reads or bool(NEVER_SHARED.match(str(tags[tag.HTTP_ROUTE])))
        self._owner: object = None

    def see(self, ledger: Ledger, values: tuple[Any, ...]) -> None:
        """The first dictionary among the values is the resource."""
        if not self._is_certain:
            return
        resource = next((value for value in values if isinstance(value, dict)), {})
        owner = resource.get("project_id") or resource.get("tenant_id")
        # A network's own ports, such as DHCP's, are read for all who use the network.
        is_common = self._reads and str(resource.get("device_owner")).startswith("network:")
        if is_common or not owner or self._owner not in (None, owner):
            self._is_certain, ledger.project = False, self._callers
        elif self._owner is None:
            self._owner, ledger.project = owner, project_name(owner) or self._callers


def watch_fetches(probe: Probe) -> None:
    """Neutron fetches a resource before it changes or deletes it. The answer may not hold it."""

    def noting(original: Function) -> Function:
        @functools.wraps(original)
        def fetch_resource(*args: Any, **kwargs: Any) -> Any:
            resource = original(*args, **kwargs)
            if resource and (ledger := current()) is not None and ledger.on_resource:
                probe.safely(ledger.on_resource, ledger, (resource,))
            return resource

        return fetch_resource

    probe.patch("neutron.pecan_wsgi.hooks.policy_enforcement:fetch_resource", noting)
