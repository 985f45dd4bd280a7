"""Fills a running lab with other projects' resources, by copying samples in SQL."""

from datetime import datetime, timezone
from itertools import chain

import sqlalchemy

from neutron_perf.basics.errors import UserError
from neutron_perf.lab.backends.agent import Agent
from neutron_perf.lab.client import ApiError, Client
from neutron_perf.lab.data import tables
from neutron_perf.lab.data.layout import Layout
from neutron_perf.lab.data.parts import Copier, Recorder
from neutron_perf.lab.data.samples import REFUSED, Samples
from neutron_perf.lab.services.database import restore
from neutron_perf.lab.settings import MAX_FILL

SEED = 1


class FilledCloud:
    """It starts with no ports. `grow` adds them."""

    def __init__(self, admin: Client, agent: Agent, database_url: str, ports_per_host: int) -> None:
        self._database_url = database_url
        recorder = Recorder(database_url, agent.wait_until_idle)
        agent.pause()  # the samples make the agents' calls themselves, in a fixed order
        try:
            Samples(admin, agent, recorder).make()
        except ApiError as error:
            raise UserError(f"{REFUSED}: {error}") from None
        self._empty = recorder.before
        self._copier = Copier(recorder.parts(), SEED)
        self._written: dict[str, int] = {}  # how many copies of each part the database has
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
        if not self.ports <= ports <= MAX_FILL:
            raise UserError(
                f"a cloud of {self.ports:,} ports can only grow, to at most {MAX_FILL:,}"
            )
        if self.ports:
            with tables.opened(self._database_url) as database:
                self._require_whole(database)
                self._copier.skip_used_serials(database)
                self._skip_used_addresses(database)
        self._layout.extend_to(ports)
        try:
            with tables.opened(self._database_url) as database:
                for table in self._copier.tables():
                    database.insert(table, self._copier.rows(table, self._written))
        except sqlalchemy.exc.DBAPIError as error:
            raise UserError(f"the database refused the fill's rows: {error.orig}") from None
        self._written = self._copier.counts()
        with tables.opened(self._database_url) as database:
            database.analyse(self._copier.tables())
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
        restore(self._database_url, wanted)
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
