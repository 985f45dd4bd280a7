"""The flags of agent-storm, and the lab that it needs."""

import argparse
from dataclasses import dataclass
from typing import Any

from neutron_perf.basics import flags
from neutron_perf.basics.errors import UserError
from neutron_perf.workloads.driver.workload import BasePlan

DEFAULT_FILL = 1000
MAX_HOSTS = 2000  # each agent is two threads of one process
MAX_PORTS = 100_000  # result.json holds every call
API_SECONDS = 60


@dataclass
class Plan(BasePlan):
    ports_per_host: int = flags.number(
        1, 1000, f"the cloud has a compute host for each N of --fill, {DEFAULT_FILL} by default", 5
    )
    time_limit: int = flags.number(1, 86_400, "seconds after which to give up on the storm", 900)

    @property
    def work(self) -> int:
        return 100  # per cent of the agents

    @property
    def request_timeout(self) -> float:
        return API_SECONDS

    def lab_defaults(self, args: argparse.Namespace) -> dict[str, Any]:
        if not (args.database and args.transport):
            raise UserError(
                "agent-storm needs MariaDB and RabbitMQ: give --database and --transport. Without "
                "them Neutron is one process on SQLite, with no RPC workers to queue for"
            )
        fill = args.fill or DEFAULT_FILL
        if fill > MAX_PORTS:
            raise UserError(f"agent-storm takes a --fill of at most {MAX_PORTS:,}")
        if (hosts := fill // self.ports_per_host) > MAX_HOSTS:
            raise UserError(
                f"that would be {hosts:,} compute hosts, and the limit is {MAX_HOSTS:,}; "
                "raise --ports-per-host"
            )
        return {"fill": fill, "ports_per_host": self.ports_per_host}
