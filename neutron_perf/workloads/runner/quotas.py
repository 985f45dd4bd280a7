"""What a project's quotas leave, so that a run that cannot fit is refused before it starts."""

from collections.abc import Mapping
from typing import NamedTuple

from neutron_perf.basics.errors import UserError
from neutron_perf.lab.client import Client


class Quota(NamedTuple):
    limit: int | None  # negative, or None, for no limit
    used: int | None


def neutron_quotas(client: Client, project_id: str | None) -> dict[str, Quota]:
    if not project_id:  # a plain token does not say whose it is
        project_id = client.request("GET", "quotas/tenant").body["tenant"]["tenant_id"]
    # The first list makes the project's default group and its rules, as the run soon would.
    client.request("GET", "security-groups", query={"fields": "id", "limit": 1}, check=False)
    details = client.request("GET", f"quotas/{project_id}/details").body["quota"]
    return {name: Quota(q["limit"], q["used"] + q["reserved"]) for name, q in details.items()}


def require_room(needs: Mapping[str, int], quotas: Mapping[str, Quota]) -> None:
    short = [
        f"{name}: needs {needs[name]:,}, and {left:,} of {limit:,} are left"
        for name, (limit, used) in quotas.items()
        if limit is not None and limit >= 0
        if needs.get(name, 0) > (left := max(limit - (used or 0), 0))
    ]
    if short:
        raise UserError(
            f"this run does not fit the project's quotas ({'; '.join(short)}); "
            "raise them, make the run smaller, or give --ignore-quotas"
        )
