"""Runs one of the lab's programs: python -m neutron_perf.lab.inside PROGRAM [ARGUMENT...]"""

import importlib.metadata
import sys
from pathlib import Path
from typing import Any

from neutron_perf.lab.inside import (
    AGENT_CONFIG_FILE,
    MAINTENANCE,
    OVN_SYNC,
    PERIODIC,
    TABLES_FILE,
    config_arguments,
)

REAL_AGENTS = ("neutron-openvswitch-agent", "neutron-dhcp-agent")


def neutron_script(name: str) -> Any:
    scripts = importlib.metadata.distribution("neutron").entry_points
    return scripts.select(group="console_scripts")[name].load()


def main(program: str, *arguments: str) -> Any:
    sys.argv = [program, *config_arguments()]
    if program in ("neutron-db-manage", OVN_SYNC):
        sys.argv += arguments
        return neutron_script(program)()

    if program == "list-tables":
        from neutron.db.migration.models import head

        Path(TABLES_FILE).write_text("\n".join(head.get_metadata().tables))
        return 0

    if program in REAL_AGENTS:
        # Last, because oslo.config reads files and folders in the order given.
        sys.argv[1:] = config_arguments(AGENT_CONFIG_FILE)
        return neutron_script(program)()

    # Loading it chooses eventlet or threads, as this release does, so it must come first.
    is_background = program in (PERIODIC, MAINTENANCE)
    script = neutron_script(program if is_background else "neutron-rpc-server")

    from neutron_perf.lab.inside import programs, steady

    steady.install()
    if program == "neutron-rpc-server":
        programs.say_when_rpc_is_ready()
        return script()
    if is_background:
        from neutron_perf.lab.inside import background

        background.prepare(program)
        return script()
    if program == "neutron-server":
        return programs.run_server(int(arguments[0]))
    return programs.run_agent()


sys.exit(main(*sys.argv[1:]))
