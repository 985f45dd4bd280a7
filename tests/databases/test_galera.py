"""A real Galera cluster of three behind HAProxy, with a user that has only Neutron's grants."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from uuid import uuid4

import pytest
import sqlalchemy as sa
from oslo_db import api as oslo_db_api
from oslo_db.sqlalchemy import engines

from neutron_perf import explain
from neutron_perf.counters.model import Window
from neutron_perf.counters.store.reader import CounterFolders
from neutron_perf.lab import Lab, LabSettings
from neutron_perf.probes import catalog
from neutron_perf.recording.blocks import capture
from neutron_perf.traces import tags as tag
from tests.conftest import new_vhost
from tests.databases.cluster import galera, lagging_node
from tests.databases.servers import execute
from tests.export.samples import wait_for
from tests.lab.client import Api

retried = oslo_db_api.wrap_db_retry(
    retry_interval=0.01, retry_on_deadlock=True, retry_on_disconnect=True
)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with galera(tmp_path_factory.mktemp("galera")) as running:
        yield running


@pytest.fixture(scope="module")
def engine(cluster):
    catalog.install(["sql", "transactions", "pool", "galera"])
    execute(
        cluster.ports[0],
        "CREATE DATABASE neutron_small",
        "CREATE TABLE neutron_small.things (id INTEGER PRIMARY KEY, n INTEGER)",
        "INSERT INTO neutron_small.things VALUES (1, 0)",
    )
    made = engines.create_engine(cluster.url + "neutron_small")
    yield made
    made.dispose()


def findings_of(captured):
    assert not captured.trace().probes_off
    return {finding.kind: finding.summary for finding in explain([captured.trace()])}


def write(engine, meanwhile=lambda: None):
    with engine.begin() as connection:
        connection.execute(sa.text("UPDATE things SET n = n + 1 WHERE id = 1"))
        meanwhile()


def test_a_healthy_cluster_gets_no_name_and_keeps_rows_examined(engine):
    with capture("block") as captured:
        write(engine)
    assert "retry" not in findings_of(captured)
    assert captured.trace().examined >= 1
    galeras = {tag.FAILOVER, tag.COMMIT_CONFLICT}
    assert not any(galeras & span.tags.keys() for span in captured.trace().spans)


def test_a_server_without_galera_is_not_asked_on_every_connection(database_url):
    catalog.install(["galera"])
    plain, asked = sa.create_engine(database_url, poolclass=sa.NullPool), []
    for _ in range(3):
        with closing(plain.raw_connection()) as connection, connection.cursor() as cursor:
            cursor.execute("SHOW SESSION STATUS LIKE 'Com_show_status'")
            asked.append(int(cursor.fetchone()[1]) - 1)
    assert asked == [1, 0, 0]


@pytest.mark.parametrize("is_asked_for", [True, False])
def test_a_conflict_at_commit_is_no_deadlock(cluster, engine, is_asked_for):
    rivals = [
        (cluster.ports[1], "SET wsrep_sync_wait = 15", "UPDATE neutron_small.things SET n = n + 9"),
        (cluster.ports[0], "SET wsrep_sync_wait = 15", "SELECT * FROM neutron_small.things"),
    ]

    def rival():
        while rivals:
            execute(*rivals.pop(0))

    with capture("block") as captured:
        captured.group.examines = is_asked_for
        retried(write)(engine, rival)
    assert "Galera refused the commit" in findings_of(captured)["retry"]


def test_flow_control_is_named(cluster, engine):
    with lagging_node(cluster), capture("block") as captured:
        for _ in range(6):
            write(engine)
    assert "flow control has paused" in findings_of(captured)["flow-control"]


def test_an_old_reading_blames_no_flow_control(cluster, engine, monkeypatch):
    monkeypatch.setattr("neutron_perf.probes.database.galera.TRUSTED_NS", 0)
    with lagging_node(cluster), capture("block") as captured:
        for _ in range(3):
            write(engine)
    assert "flow-control" not in findings_of(captured)


def test_a_failover_is_named(cluster, engine):
    """It comes last, since the first node stays down."""
    with capture("block") as captured:
        retried(write)(engine, lambda: (cluster.nodes[0].terminate(), cluster.nodes[0].wait()))
    assert "failed over to another Galera node" in findings_of(captured)["retry"]


@pytest.mark.slow
def test_neutron_counts_each_with_no_option_set(tmp_path):
    """It writes to every node in turn, and has the third as its read replica."""
    with galera(tmp_path) as cluster, new_vhost() as transport:
        execute(cluster.ports[0], "CREATE DATABASE neutron_cloud CHARACTER SET utf8")
        options = {
            "slave_connection": cluster.url_of(cluster.ports[2]) + "neutron_cloud",
            "mysql_wsrep_sync_wait": 1,
        }
        url = cluster.any_node_url + "neutron_cloud"
        settings = LabSettings(database=url, transport=transport, config={"database": options})
        with Lab(settings) as lab:
            network = Api(lab).create("network")["id"]

            def rename(_=None):
                Api(lab).request("PUT", f"networks/{network}", {"network": {"name": uuid4().hex}})

            def until_counted(event, act):
                def is_counted():
                    act()
                    window = Window(0, time.time() + 60)
                    found = CounterFolders([lab.counters_folder])
                    assert not found.probes_off(window)
                    return found.read("events", window, {"event": [event]}).rows

                wait_for(is_counted, 200)

            with ThreadPoolExecutor(6) as pool:
                until_counted("commit_conflicts", lambda: list(pool.map(rename, range(6))))
                with lagging_node(cluster):
                    until_counted("flow_control_us", rename)
                for node in cluster.nodes[:2]:
                    node.terminate()
                    node.wait()
                until_counted("database_failovers", lambda: list(pool.map(rename, range(6))))
