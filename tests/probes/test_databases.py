"""The SQL probes give the same counts on SQLite, MariaDB and MySQL."""

import uuid

import pytest
import sqlalchemy as sa

from neutron_perf.probes import catalog
from neutron_perf.recording.blocks import capture
from neutron_perf.recording.sampling import Rules
from neutron_perf.recording.tracer import TRACER
from neutron_perf.traces import tags as tag
from tests.probes.traces import named


@pytest.fixture(params=["sqlite", "mariadb", "mysql"])
def engine(request, tmp_path):
    catalog.install(["sql", "orm", "pool"])
    url = sa.make_url(f"sqlite:///{tmp_path}/db")
    if request.param != "sqlite":
        fixture = {"mariadb": "database_url", "mysql": "mysql_url"}[request.param]
        server, name = sa.create_engine(request.getfixturevalue(fixture)), uuid.uuid4().hex
        url = server.url.set(database=f"np_{name}")
        with server.begin() as connection:
            connection.exec_driver_sql(f"CREATE DATABASE {url.database}")
    engine = sa.create_engine(url, pool_size=1, max_overflow=0, pool_timeout=0.1)
    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE things (n INTEGER)")
        connection.execute(sa.text("INSERT INTO things VALUES (:n)"), [{"n": n} for n in range(50)])
    yield engine
    engine.dispose()
    if request.param != "sqlite":
        with server.begin() as connection:
            connection.exec_driver_sql(f"DROP DATABASE {url.database}")
        server.dispose()


def test_rows_are_those_really_fetched(engine):
    everything = sa.text("SELECT n FROM things")
    with capture("block") as captured, engine.connect() as connection:
        connection.execute(everything).all()
        connection.execute(everything).first()
        connection.execute(everything).fetchmany(7)
        connection.execute(sa.text("UPDATE things SET n = n + 1"))
        assert len(list(connection.execute(everything.execution_options(yield_per=8)))) == 50
    statements = [span for span in captured.trace().spans if span.layer == tag.Layer.SQL]
    assert [span.costs.rows for span in statements] == [50, 1, 7, 0, 50]
    assert [span.count(tag.DUPLICATES) for span in statements] == [0, 1, 1, 0, 0]


def test_a_slow_select_gets_its_plan_without_values_or_another_count(engine, monkeypatch):
    monkeypatch.setattr(TRACER, "rules", lambda: Rules(explain_slower_than_ms=1))
    slow = "SELECT count(*) FROM things a, things b, things c WHERE a.n + b.n + c.n < :limit"
    with capture("block") as captured, engine.connect() as connection:
        assert connection.execute(sa.text(slow), {"limit": 987654}).scalar() == 50**3
    (select,) = named(captured.trace().spans, "SELECT things")
    assert len(select.tags[tag.DB_PLAN].splitlines()) == 3
    assert "987654" not in select.tags[tag.DB_PLAN]
    assert captured.trace().costs.statements == 1


def test_waiting_for_the_pool_is_a_span(engine):
    with engine.connect(), capture("block") as captured, pytest.raises(sa.exc.TimeoutError):
        engine.connect()
    (wait,) = named(captured.trace().spans, "wait db connection")
    assert wait.duration_us >= 50_000
