"""Code that runs in the lab's Neutron processes, whose working folder is the lab's."""

import os
from pathlib import Path

CONFIG_FILE = "neutron.conf"
CONFIG_FOLDER = "neutron.conf.d"
CONTROL_SOCKET_VARIABLE = "NEUTRON_PERF_CONTROL_SOCKET"
NOVA_SOCKET_VARIABLE = "NEUTRON_PERF_NOVA_SOCKET"
NOVA_EVENTS_FILE = "nova-events.jsonl"
AGENT_CONFIG_FILE = "agents.conf"
RPC_READY_FILE = "rpc.ready"


def say_api_is_ready() -> None:
    Path(f"api-worker-{os.getpid()}.ready").touch()


def config_arguments() -> list[str]:
    """Naming a folder as well keeps oslo.config from reading the host's own."""
    file, folder = map(os.path.abspath, (CONFIG_FILE, CONFIG_FOLDER))
    return ["--config-file", file, "--config-dir", folder]
