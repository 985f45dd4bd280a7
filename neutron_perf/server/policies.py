"""Who may have a request traced."""

from typing import Any

from oslo_policy import policy

TRACE_REQUEST = "trace_request"


def list_rules() -> list[policy.RuleDefault]:
    return [
        policy.RuleDefault(
            TRACE_REQUEST,
            "rule:context_is_admin",
            description="Have a request traced with the X-Neutron-Perf header, and read "
            "its trace id and Server-Timing.",
        )
    ]


def may_trace(context: object) -> bool:
    """A pipeline that sets no context has no authentication, and Neutron takes it as admin."""
    from neutron import policy as neutron_policy
    from neutron_lib.context import get_admin_context

    asker: Any = context or get_admin_context()
    target = {"project_id": asker.project_id, "tenant_id": asker.project_id}
    return bool(neutron_policy.check(asker, TRACE_REQUEST, target))
