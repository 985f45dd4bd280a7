"""Code that runs in the lab's Neutron processes, whose working folder is the lab's."""

import os

CONFIG_FILE = "neutron.conf"
CONFIG_FOLDER = "neutron.conf.d"
CONTROL_SOCKET_VARIABLE = "NEUTRON_PERF_CONTROL_SOCKET"


def config_arguments() -> list[str]:
    """Naming a folder as well keeps oslo.config from reading the host's own."""
    file, folder = map(os.path.abspath, (CONFIG_FILE, CONFIG_FOLDER))
    return ["--config-file", file, "--config-dir", folder]
