"""Prints how long an agent's calls would wait once SIGTERM has capped its timeouts.

The RPC clients and the cache are those of the Neutron on PYTHONPATH. Nothing is sent.
"""

import json
import sys
import uuid

import oslo_messaging
from neutron import objects
from neutron.agent import resource_cache
from neutron.agent import rpc as agent_rpc
from neutron.api.rpc.callbacks import resources
from neutron.conf import service
from neutron.conf.agent.database import agents_db
from neutron.objects import ports, trunk
from neutron.services.trunk.rpc import agent as trunk_rpc
from neutron_lib import context, rpc
from oslo_config import cfg

SUBPORTS = 200
EMPTY_REPORT = dict.fromkeys(
    ("devices_up", "failed_devices_up", "devices_down", "failed_devices_down"), ()
)


def waits(cap):
    found = {}

    def send(transport, target, context, message, timeout=None, **options):
        found[message["method"]] = max(timeout or 0, found.get(message["method"], 0))
        return EMPTY_REPORT

    oslo_messaging.Transport._send = send
    resource_cache.RemoteResourceCache.start_watcher = lambda cache: None
    cfg.CONF([])
    agents_db.register_db_agents_opts()
    service.register_service_opts(service.RPC_EXTRA_OPTS)
    oslo_messaging.get_rpc_transport(cfg.CONF, "fake:/")  # registers the options
    cfg.CONF.set_override("transport_url", "fake:/")
    rpc.init(cfg.CONF)
    objects.register_objects()
    admin = context.get_admin_context_without_session()
    plugin, trunks = agent_rpc.CacheBackedPluginApi("q-plugin"), trunk_rpc.TrunkStub()
    parent, *children = (str(uuid.uuid4()) for _ in range(SUBPORTS + 1))
    binding = ports.PortBinding(vif_details={"bridge_name": "tbr-1"})
    plugin.remote_resource_cache._type_cache(resources.PORT).update(
        {port: ports.Port(id=port, bindings=[]) for port in children}
        | {parent: ports.Port(id=parent, bindings=[binding])}
    )

    plugin.client.set_max_timeout(cap)  # as the agent's set_rpc_timeout does
    trunks.update_subport_bindings(admin, [trunk.SubPort(port_id=port) for port in children])
    trunks.update_trunk_status(admin, str(uuid.uuid4()), "ACTIVE")
    plugin.update_device_list(admin, [parent, *children], children, "agent", "host")
    return found


if __name__ == "__main__":
    print(json.dumps(waits(int(sys.argv[1]))))
