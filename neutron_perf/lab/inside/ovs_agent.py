"""The simulated Open vSwitch agent: the real one's RPC clients and cache, with no switch."""

from collections.abc import Callable, Sequence
from typing import Any

from neutron.agent import rpc as agent_rpc
from neutron.api.rpc.handlers import securitygroups_rpc
from neutron_lib.agent import topics
from oslo_config import cfg


class OvsAgent:
    """In a lab the server's pushes drive it, and in a storm its restart does."""

    restarted = False
    plugin_api = agent_rpc.CacheBackedPluginApi
    firewall_api = securitygroups_rpc.SecurityGroupServerAPIShim

    def __init__(self, host: str) -> None:
        self.plugin_rpc = self.plugin_api(topics.PLUGIN)
        self.cache = self.plugin_rpc.remote_resource_cache
        self._firewall = self.firewall_api(self.cache)
        self._identity = agent_id(host), host

    def wire(
        self, admin: object, port_ids: Sequence[str], on_port: Callable[[Any], None] | None = None
    ) -> tuple[list[str], list[str]]:
        """Returns the ports that can be reported up, and those that it could not read."""
        found = self.plugin_rpc.get_devices_details_list_and_failed_devices(
            admin, port_ids, *self._identity, agent_restarted=self.restarted
        )
        up = []
        for details in found["devices"]:
            if "port_id" not in details:
                continue
            if details["admin_state_up"]:
                up.append(details["port_id"])
            else:
                self.plugin_rpc.update_device_down(admin, details["port_id"], *self._identity)
            if on_port:
                on_port(details)
        step = cfg.CONF.rpc_resources_processing_step if self.restarted else len(port_ids)
        for start in range(0, len(up), step):
            self._firewall.security_group_info_for_devices(admin, up[start : start + step])
        return up, found["failed_devices"]

    def report(self, admin: object, up: Sequence[str], down: Sequence[str]) -> list[str]:
        """Returns the ports for which the server failed."""
        answer = self.plugin_rpc.update_device_list(
            admin, up, down, *self._identity, refresh_tunnels=self.restarted
        )
        return [*answer["failed_devices_up"], *answer["failed_devices_down"]]


def agent_id(host: str) -> str:
    return f"ovs-agent-{host}"
