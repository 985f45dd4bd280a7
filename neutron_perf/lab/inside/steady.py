"""Keeps chance from changing a request's counts."""

from neutron.api.rpc.callbacks import version_manager


def keep_agent_versions() -> None:
    """Once a minute, one request that pushes to agents would also read the agents table."""
    version_manager.VERSIONS_TTL = 10**9
