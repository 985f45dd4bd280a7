"""Fills a running lab with other projects' resources, by copying samples in SQL and in OVN."""

from datetime import datetime, timezone
from itertools import chain

import sqlalchemy

from neutron_perf.basics.errors import UserError
from neutron_perf.lab.backends import chassis
from neutron_perf.lab.backends.agent import Agent
from neutron_perf.lab.backends.ovn_host import OvnHost
from neutron_perf.lab.client import ApiError, Client
from neutron_perf.lab.data import northbound, tables
from neutron_perf.lab.data.layout import Layout
from neutron_perf.lab.data.ovn_samples import OvnSamples, chassis_of
from neutron_perf.lab.data.parts import Copier, Recorder
from neutron_perf.lab.data.samples import REFUSED, Samples
from neutron_perf.lab.services.database import restore
from neutron_perf.lab.settings import MAX_FILL, MAX_OVN_FILL

SEED = 1


class FilledCloud:
    """It starts with no ports. `grow` adds them."""

    def __init__(self, admin: Client, agent: Agent, database_url: str, ports_per_host: int) -> None:
        self._database_url = database_url
        self._agent = agent
        self._north = agent.north if isinstance(agent, OvnHost) else None
        agent.pause()  # the samples make the agents' calls themselves, in a fixed order
        recorder = Recorder(database_url, agent.wait_until_idle, self._north)
        try:
            (OvnSamples if self._north else Samples)(admin, agent, recorder).make()
        except ApiError as error:
            raise UserError(f"{REFUSED}: {error}") from None
        self._empty = recorder.before
        self._copier = Copier(recorder.parts(), SEED)
        self._copier.share({cell[1] for cell in self._empty.get(northbound.CELLS, ())})
        self._written: dict[str, int] = {}  # how many copies of each part the database has
        with agent.rewriting():
            self._put_back()  # the samples go, because their ids are not seeded
        agent.forget()
        with tables.opened(database_url) as database:
            self._copier.skip_used_serials(database)
        self._layout = Layout(self._copier, SEED + 1, ports_per_host)
        self.hosts = self._layout.hosts
        self.projects = self._layout.projects
        self.external_network_id: str = self._layout.operator["external"]
        self.shared_network_id: str = self._layout.operator["shared"]

    @property
    def ports(self) -> int:
        return self._copier.ports

    def grow(self, ports: int) -> None:
        most = MAX_OVN_FILL if self._north else MAX_FILL
        if not self.ports <= ports <= most:
            raise UserError(f"a cloud of {self.ports:,} ports can only grow, to at most {most:,}")
        if self.ports:
            with tables.opened(self._database_url) as database:
                self._require_whole(database)
                self._copier.skip_used_serials(database)
                self._skip_used_addresses(database)
        self._layout.extend_to(ports)
        in_sql = [table for table in self._copier.tables() if table != northbound.CELLS]
        with self._agent.rewriting():
            try:
                with tables.opened(self._database_url) as database:
                    for table in in_sql:
                        database.insert(table, self._copier.rows(table, self._written))
            except sqlalchemy.exc.DBAPIError as error:
                raise UserError(f"the database refused the fill's rows: {error.orig}") from None
            if isinstance(ovn := self._agent, OvnHost):
                chassis.add(ovn.south, (chassis_of(h.name, h.tunnel_ip) for h in self.hosts))
                cells = self._copier.rows(northbound.CELLS, self._written)
                northbound.make_equal(ovn.north, cells, keep_others=True)
        self._written = self._copier.counts()
        with tables.opened(self._database_url) as database:
            database.analyse(in_sql)
        self.revive_agents()

    def restore(self) -> None:
        self._put_back()
        self.revive_agents()

    def revive_agents(self) -> None:
        """No program is behind them, so Neutron takes them for dead after agent_down_time."""
        now = datetime.now(timezone.utc).strftime("%Y-%m-%d %H:%M:%S.000000")
        agents = [agent for host in self.hosts for agent in host.agents.values()]
        with tables.opened(self._database_url) as database:
            database.set_column("agents", "heartbeat_timestamp", now, agents)

    def _put_back(self) -> None:
        wanted = {name: chain(rows, self._copier.rows(name)) for name, rows in self._empty.items()}
        restore(self._database_url, wanted, self._north)
        self._written = self._copier.counts()

    def _require_whole(self, database: tables.Tables) -> None:
        """New parts refer to old ones, and no foreign key is checked."""
        for table in ("standardattributes", "agents"):
            key = database.shape(table).columns.index("id")
            present = set(database.column(f"SELECT id FROM {table}"))
            if any(row[key] not in present for row in self._copier.rows(table)):
                raise UserError("part of the filled cloud was deleted; reset the lab first")

    def _skip_used_addresses(self, database: tables.Tables) -> None:
        networks = f"'{self.external_network_id}', '{self.shared_network_id}'"
        query = f"SELECT ip_address FROM ipallocations WHERE network_id IN ({networks})"
        self._layout.taken = set(database.column(query))
