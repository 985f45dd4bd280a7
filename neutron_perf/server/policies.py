"""Who may have a request traced."""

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
