"""Simulated agents that each ask for a network when told that it changed.

python -m tests.explaining.agents COUNT --config-file FILE.
"""

import sys

import oslo_messaging
from neutron.common import config
from oslo_config import cfg

from neutron_perf.server.agent import PerfL2Extension


class Agent:
    target = oslo_messaging.Target(version="1.9")

    def __init__(self, transport):
        server = oslo_messaging.Target(topic="q-plugin", version="1.9")
        self.server = oslo_messaging.get_rpc_client(transport, server)

    def network_update(self, context, network):
        self.server.call(context, "get_network_details", network=network["id"], host="none")


config.register_common_config_options()
cfg.CONF(sys.argv[2:], project="neutron")
oslo_messaging.set_transport_defaults("neutron")
PerfL2Extension()
transport = oslo_messaging.get_rpc_transport(cfg.CONF)
for number in range(int(sys.argv[1])):
    target = oslo_messaging.Target(topic="q-agent-notifier-network-update", server=f"a{number}")
    server = oslo_messaging.get_rpc_server(transport, target, [Agent(transport)], "threading")
    server.start()
print("ready", flush=True)
sys.stdin.read()
