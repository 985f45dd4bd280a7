"""Code that runs in the lab's Neutron processes, whose working folder is the lab's."""

import os
from pathlib import Path

CONFIG_FILE = "neutron.conf"
CONFIG_FOLDER = "neutron.conf.d"
FOLDER_VARIABLE = "NEUTRON_PERF_LAB_FOLDER"
CONTROL_SOCKET_VARIABLE = "NEUTRON_PERF_CONTROL_SOCKET"
NOVA_SOCKET_VARIABLE = "NEUTRON_PERF_NOVA_SOCKET"
OVN_SOCKETS_VARIABLE = "NEUTRON_PERF_OVN_SOCKETS"
NOVA_EVENTS_FILE = "nova-events.jsonl"
AGENT_CONFIG_FILE = "agents.conf"
RPC_READY_FILE = "rpc.ready"
FIXED_ORDER_FILE = "fixed-order"  # while it exists, chance does not order rows
RESOURCES_FILE = "resources.json"  # those that the API's extensions declare
TABLES_FILE = "tables.txt"  # those that this Neutron needs
PERIODIC, MAINTENANCE = "neutron-periodic-workers", "neutron-ovn-maintenance-worker"
OVN_SYNC = "neutron-ovn-db-sync-util"


def say_api_is_ready() -> None:
    Path(f"api-worker-{os.getpid()}.ready").touch()


def config_arguments(*later_files: str) -> list[str]:
    """Naming a folder as well keeps oslo.config from reading the host's own."""
    folder = os.environ[FOLDER_VARIABLE]  # the working folder, by a name that has no $ or #
    paths = [("--config-file", CONFIG_FILE), ("--config-dir", CONFIG_FOLDER)]
    paths += [("--config-file", name) for name in later_files]
    return [word for flag, name in paths for word in (flag, f"{folder}/{name}")]
