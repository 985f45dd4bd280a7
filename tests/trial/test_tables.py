"""In a large cloud, a step reads only what the trial added, and no change is missed."""

import pytest

from neutron_perf.lab.data.tables import Tables, transaction
from neutron_perf.lab.services import database
from neutron_perf.trial.tables import TableWatch

CLOUD = 2000


@pytest.fixture(params=["sqlite", "mariadb"])
def connection(request, tmp_path):
    url = f"sqlite:///{tmp_path}/cloud.sqlite"
    if request.param == "mariadb":
        url = database.private_url(request.getfixturevalue("database_url"))
        database.create(url)
        request.addfinalizer(lambda: database.drop(url))
    with transaction(url, isolation_level="AUTOCOMMIT") as opened:
        yield opened


def test_a_step_reads_only_new_rows_and_the_end_reads_the_rest(connection):
    run, read = connection.exec_driver_sql, []

    class Counting(Tables):
        def select(self, query):
            rows = list(super().select(query))
            read.extend(rows)
            return iter(rows)

    run("CREATE TABLE ports (id VARCHAR(36) PRIMARY KEY, name VARCHAR(36))")
    run("CREATE TABLE agents (id VARCHAR(36) PRIMARY KEY, name VARCHAR(36))")
    tables = Counting(connection)
    tables.insert("ports", [(f"old-{n}", "old") for n in range(CLOUD)])
    tables.insert("agents", [("only", "old")])
    watch = TableWatch(tables, has_cloud=True)
    read.clear()

    run("INSERT INTO ports (id, name) VALUES ('a', 'new')")
    run("UPDATE ports SET name = 'touched' WHERE id = 'old-7'")
    run("DELETE FROM ports WHERE id = 'old-8'")
    run("UPDATE agents SET name = 'touched'")
    assert watch.changes({"ports", "agents"}) == {
        "ports": {"a": {"id": "a", "name": "new"}},
        "agents": {"only": {"name": "touched"}},
    }
    run("DELETE FROM ports WHERE id = 'a'")
    assert watch.changes({"ports"}) == {"ports": {"a": "deleted"}}
    assert len(read) == 2
    assert watch.older_changes() == {"ports": {"old-7": {"name": "touched"}, "old-8": "deleted"}}
