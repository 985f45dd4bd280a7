"""Starts the simulated agent, and answers its handle."""

import contextlib
import os
import time
from collections.abc import Sequence
from typing import Any

import oslo_messaging
from neutron.agent import rpc as agent_rpc
from neutron.agent.l2 import l2_agent_extensions_manager
from neutron.api.rpc.callbacks import resources
from neutron.api.rpc.callbacks.consumer import registry as push_registry
from neutron.conf import service as service_options
from neutron.conf.agent import common as agent_options
from neutron_lib import constants, context, rpc
from neutron_lib.agent import topics
from oslo_config import cfg

from neutron_perf.lab.config import AGENT_HOST, ALIAS, PHYSICAL_NETWORK
from neutron_perf.lab.inside import CONTROL_SOCKET_VARIABLE, calls
from neutron_perf.lab.inside.activity import Activity
from neutron_perf.lab.inside.dhcp_agent import DhcpAgent
from neutron_perf.lab.inside.plugging import Plugger
from neutron_perf.lab.inside.serving import serve_commands

SERVER_SECONDS = 540  # less than the owner's wait, so that this reason is the one given

# Each type's binary, topic and configuration.
AGENT_STATES = {
    constants.AGENT_TYPE_OVS: (
        constants.AGENT_PROCESS_OVS,
        constants.L2_AGENT_TOPIC,
        {
            "bridge_mappings": {PHYSICAL_NETWORK: "br-ex"},
            "integration_bridge": "br-int",
            "datapath_type": "system",
            "tunnel_types": ["vxlan"],
            "tunneling_ip": "192.0.2.1",
            "ovs_hybrid_plug": False,
        },
    ),
    constants.AGENT_TYPE_L3: (
        constants.AGENT_PROCESS_L3,
        topics.L3_AGENT,
        {"agent_mode": "legacy", "handle_internal_only_routers": True},
    ),
    constants.AGENT_TYPE_DHCP: (constants.AGENT_PROCESS_DHCP, topics.DHCP_AGENT, {}),
}


class Commands:
    """Each public method is one that the handle may ask for."""

    def __init__(self, activity: Activity) -> None:
        agent_options.register_agent_state_opts_helper(cfg.CONF)
        service_options.register_service_opts(service_options.RPC_EXTRA_OPTS, cfg.CONF)
        self._activity = activity
        self._notifications: list[dict[str, Any]] | None = None
        extensions = l2_agent_extensions_manager.L2AgentExtensionsManager(cfg.CONF)
        extensions.initialize(rpc.Connection(), "ovs")
        self._tracer = extensions[ALIAS].obj if ALIAS in extensions else None
        self._dhcp = DhcpAgent(activity)
        self._plugger = Plugger(activity, extensions, self._dhcp.wait_until_idle)
        pushed = (*self._plugger.agent.cache.resource_types, resources.TRUNK, resources.SUBPORT)
        for resource_type in pushed:
            push_registry.register(self._note_push, resource_type)
        self._state_rpc = agent_rpc.PluginReportStateAPI(topics.REPORTS)
        self._wait_for_server()
        self.register(constants.AGENT_TYPE_OVS)
        self.register(constants.AGENT_TYPE_DHCP)

    def wait_until_idle(self, timeout: float) -> bool:
        return self._activity.wait_until_idle(timeout)

    def failures(self) -> list[dict[str, str]]:
        return self._plugger.failures

    def record(self) -> None:
        self._notifications = []

    def notifications(self) -> list[dict[str, Any]]:
        return self._notifications or []

    def set_paused(self, paused: bool) -> None:
        self._plugger.paused = self._dhcp.paused = paused

    def answer_for_dhcp_agents(self, hosts: list[str]) -> None:
        self._dhcp.answer_for(hosts)

    def call(self, method: str, arguments: dict[str, Any]) -> tuple[str | None, float, Any]:
        call = calls.prepare(method, arguments)
        trace = self._tracer.trace(f"agent {method}") if self._tracer else contextlib.nullcontext()
        with trace as trace_id:
            start = time.perf_counter()
            result = call()
            return trace_id, time.perf_counter() - start, result

    def tell(self, method: str, arguments: dict[str, Any]) -> None:
        calls.prepare(method, arguments)()

    def register(self, agent_type: str, host: str = AGENT_HOST, tunnel_ip: str = "") -> None:
        binary, topic, configurations = AGENT_STATES[agent_type]
        if tunnel_ip and agent_type == constants.AGENT_TYPE_OVS:
            configurations = configurations | {"tunneling_ip": tunnel_ip}
        if agent_type == constants.AGENT_TYPE_DHCP:
            self._dhcp.answer_for([host])
        state = {
            "agent_type": agent_type,
            "binary": binary,
            "host": host,
            "topic": topic,
            "availability_zone": "nova",
            "configurations": configurations,
            "resource_versions": resources.LOCAL_RESOURCE_VERSIONS,
            "start_flag": True,
        }
        self._state_rpc.report_state(context.get_admin_context_without_session(), state, True)

    def forget(self) -> None:
        self._notifications = None
        self._plugger.forget()
        self._dhcp.paused = False
        rpc._BackingOffContextWrapper.reset_timeouts()

    def _wait_for_server(self) -> None:
        """A message is lost if it is sent before the server has made its queue."""
        admin = context.get_admin_context_without_session()
        deadline = time.monotonic() + SERVER_SECONDS
        while time.monotonic() < deadline:
            with contextlib.suppress(oslo_messaging.MessagingException):
                self._state_rpc.client.prepare(timeout=1).call(admin, "has_alive_neutron_server")
                return
            time.sleep(0.1)
        raise TimeoutError(f"Neutron's RPC server answered no call in {SERVER_SECONDS} s")

    def _note_push(self, _: object, resource_type: str, pushed: Sequence[Any], event: str) -> None:
        with self._activity:
            if self._notifications is not None:
                self._notifications.append(
                    {"resource_type": resource_type, "event": event, "resources": pushed}
                )


def start_agent(activity: Activity) -> None:
    serve_commands(Commands(activity), os.environ[CONTROL_SOCKET_VARIABLE])
