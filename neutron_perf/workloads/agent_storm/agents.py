"""The simulated agents: the calls that each real one makes when it restarts, and its retries.

They use Neutron's own RPC clients and cache. Nothing is wired, so they never pause between calls.
"""

import contextlib
import logging
import threading
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import oslo_messaging
from neutron.agent import resource_cache
from neutron.agent import rpc as agent_rpc
from neutron.agent.dhcp import agent as dhcp_agent
from neutron.agent.l3 import agent as l3_agent
from neutron.api.rpc.callbacks import resources
from neutron.api.rpc.handlers import securitygroups_rpc
from neutron_lib import constants, context
from neutron_lib.agent import topics
from oslo_config import cfg

from neutron_perf.lab.inside import ovs_agent

LOG = logging.getLogger(__name__)
T = TypeVar("T")

# The real agents' defaults: polling_interval, resync_throttle and num_sync_threads.
OVS_RETRY_SECONDS, RETRY_SECONDS, DHCP_THREADS = 2, 1, 4

acting = threading.local()  # .agent is the one for which this thread calls


class Agent(ABC):
    """With `most`, it handles only that many of its ports, networks or routers."""

    def __init__(self, described: dict[str, Any], most: int | None = None) -> None:
        self.host, self.most = described["state"]["host"], most
        self.port_ids: list[str] = described["port_ids"][:most]
        self.state = described["state"] | {"start_flag": True}
        self.timeouts: dict[str, int] = defaultdict(lambda: cfg.CONF.rpc_response_timeout)
        self.context = context.get_admin_context_without_session()
        self.state_rpc = agent_rpc.PluginReportStateAPI(topics.REPORTS)

    def act(self) -> None:
        acting.agent = self

    @abstractmethod
    def restart(self) -> None:
        """Returns once it is in step with the server."""

    def report_state(self) -> None:
        with _logged():
            self.state_rpc.report_state(self.context, self.state, True)
            for once in ("start_flag", "resource_versions"):
                self.state.pop(once, None)

    def start_heartbeat(self) -> None:
        def beat() -> None:
            self.act()
            while True:
                due = time.monotonic() + cfg.CONF.AGENT.report_interval
                self.report_state()
                time.sleep(max(due - time.monotonic(), 0))

        if self.most:
            self.report_state()
        elif cfg.CONF.AGENT.report_interval:
            threading.Thread(target=beat, daemon=True).start()


class _PluginApi(agent_rpc.CacheBackedPluginApi):
    def _create_cache_for_l2_agent(self) -> None:
        """Without its watcher: one process could not decode each push once for every agent."""
        self.remote_resource_cache = resource_cache.RemoteResourceCache(self.RESOURCE_TYPES)


class _Firewall(securitygroups_rpc.SecurityGroupServerAPIShim):
    def __init__(self, cache: Any) -> None:
        """Without its subscriptions, through which it would hear the other agents' caches."""
        self.rcache = cache


class _Restarted(ovs_agent.OvsAgent):
    restarted, plugin_api, firewall_api = True, _PluginApi, _Firewall


class OvsAgent(Agent):
    def restart(self) -> None:
        agent = _Restarted(self.host)
        self.state["resource_versions"] = resources.LOCAL_RESOURCE_VERSIONS
        _until_answered(lambda: self.state_rpc.has_alive_neutron_server(self.context), 0)
        self.start_heartbeat()
        own = self.state["configurations"]
        tunnels, ports = list(own["tunnel_types"]), self.port_ids
        while True:
            with _logged():
                for kind in tunnels:
                    agent.plugin_rpc.tunnel_sync(self.context, own["tunneling_ip"], kind, self.host)
                tunnels = []
            with _logged():
                up, unread = agent.wire(self.context, ports)
                ports = [*unread, *agent.report(self.context, up, [])]
            if not (tunnels or ports):
                return
            time.sleep(OVS_RETRY_SECONDS)


class DhcpAgent(Agent):
    def restart(self) -> None:
        self._plugin = dhcp_agent.DhcpPluginApi(topics.PLUGIN, self.host)
        self._served: dict[str, list[str]] = {}  # each network's ports
        in_step = self._sync()
        self.start_heartbeat()
        while not in_step:
            time.sleep(RETRY_SECONDS)
            in_step = self._sync()
        ports = [port for ports in self._served.values() for port in ports][: self.most]
        for some in _chunks(ports, dhcp_agent.DHCP_READY_PORTS_SYNC_MAX):
            _until_answered(partial(self._plugin.dhcp_ready_on_ports, some))

    def _sync(self) -> bool:
        with _logged():
            active = self._plugin.get_active_networks_info(enable_dhcp_filter=False)
            wanted = {each.id for each in active[: self.most]}
            with ThreadPoolExecutor(DHCP_THREADS, initializer=self.act) as pool:
                pool.map(self._serve, sorted(wanted - self._served.keys()))
            return wanted <= self._served.keys()
        return False

    def _serve(self, network_id: str) -> None:
        with _logged():
            network = self._plugin.get_network_info(network_id)
            self._served[network_id] = [port.id for port in network.ports]


class L3Agent(Agent):
    def restart(self) -> None:
        self._plugin = l3_agent.L3PluginApi(topics.L3PLUGIN, self.host)
        self._chunk = l3_agent.SYNC_ROUTERS_MAX_CHUNK_SIZE
        _until_answered(lambda: self._plugin.get_host_ha_router_count(self.context), 0)
        self.start_heartbeat()
        _until_answered(self._sync)

    def _sync(self) -> None:
        try:
            routers = self._plugin.get_router_ids(self.context)[: self.most]
            for some in _chunks(routers, self._chunk):
                self._plugin.get_routers(self.context, some)
        except oslo_messaging.MessagingTimeout:
            self._chunk = max(self._chunk // 2, l3_agent.SYNC_ROUTERS_MIN_CHUNK_SIZE)
            raise


BY_TYPE: dict[str, Callable[..., Agent]] = {
    constants.AGENT_TYPE_OVS: OvsAgent,
    constants.AGENT_TYPE_DHCP: DhcpAgent,
    constants.AGENT_TYPE_L3: L3Agent,
}


@contextlib.contextmanager
def _logged() -> Iterator[None]:
    """As in the real agents, a call that fails is only a reason to try again."""
    try:
        yield
    except oslo_messaging.MessagingTimeout:
        pass  # Neutron's client has logged it
    except Exception:
        LOG.exception("A call of the simulated agent on %s failed", acting.agent.host)
        time.sleep(RETRY_SECONDS)


def _until_answered(call: Callable[[], object], pause: float = RETRY_SECONDS) -> None:
    while True:
        with _logged():
            call()
            return
        time.sleep(pause)


def _chunks(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
