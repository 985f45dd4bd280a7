"""Rows examined come from the database's own counters, and reading those changes nothing."""

import pytest
import sqlalchemy as sa

from neutron_perf.probes.database import examined, questions
from neutron_perf.recording.blocks import capture
from neutron_perf.recording.sampling import Rules
from neutron_perf.recording.tracer import TRACER
from neutron_perf.traces import tags as tag
from tests.probes.test_databases import engine as small_engine  # noqa: F401

SIZE = 5000
LOOKUP = sa.text("SELECT n FROM big WHERE id = 7")
SCAN = sa.text("SELECT id FROM big WHERE n = 7")
SLOW = "SELECT count(*) FROM things a, things b, things c WHERE a.n + b.n + c.n < 987654"


@pytest.fixture
def engine(small_engine, monkeypatch):  # noqa: F811
    monkeypatch.setattr(examined, "_slow", set())
    with small_engine.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE big (id INTEGER PRIMARY KEY, n INTEGER)")
        rows = [{"n": n} for n in range(SIZE)]
        connection.execute(sa.text("INSERT INTO big VALUES (:n, :n)"), rows)
        # The first use of a table reads its statistics.
        connection.execute(SCAN)
    return small_engine


@pytest.fixture
def asked(monkeypatch):
    """What the profiler itself sends to the database."""
    sent, ask = [], questions.ask
    monkeypatch.setattr(questions, "ask", lambda c, *args: sent.append(args[0]) or ask(c, *args))
    return sent


def statements(captured):
    return [span for span in captured.trace().spans if span.layer == tag.Layer.SQL]


def test_each_statement_has_its_own_count_and_a_quick_scan_its_plan(engine):
    with capture("block") as captured, engine.begin() as connection:
        for statement in (LOOKUP, SCAN, LOOKUP, SCAN, sa.text("SELECT id FROM big")):
            connection.execute(statement).all()
        connection.execute(sa.text("UPDATE big SET n = n + 1 WHERE n = 9"))
    spans = statements(captured)
    lookup, scan, lookup_again, scan_again, _, update = counts = [s.examined for s in spans]
    assert (lookup, scan) == (lookup_again, scan_again)
    if engine.name == "mysql":
        whole = SIZE + (1 if engine.dialect.is_mariadb else 3)  # MySQL also counts the scan's start
        assert (lookup, scan, update) == (1, whole, whole)
    else:
        assert lookup < 20 < SIZE < min(scan, update)
    assert (tag.ROWS_EXAMINED in spans[0].tags) == (engine.name == "mysql")
    assert (tag.SQLITE_STEPS in spans[0].tags) == (engine.name == "sqlite")
    assert [tag.DB_PLAN in span.tags for span in spans] == [False, True, False, True, False, True]
    assert captured.trace().examined == sum(counts)
    assert captured.trace().costs[:2] == (6, SIZE + 4)
    with engine.connect() as connection:
        assert connection.scalar(sa.text("SELECT n FROM big WHERE id = 9")) == 10


def test_folded_statements_keep_their_total(engine):
    totals = []
    for max_spans in (1000, 4):
        with capture("block", max_spans) as captured, engine.connect() as connection:
            for number in range(12):
                connection.exec_driver_sql(f"SELECT id AS c{number} FROM big WHERE n = 7").all()
        totals.append(captured.trace().examined)
    assert totals[0] == totals[1] > 12 * SIZE


@pytest.mark.parametrize("small_engine", ["mariadb", "mysql"], indirect=True)
def test_what_the_last_statement_left_in_the_session_stays(engine):
    def session(connection):
        run = connection.exec_driver_sql
        run("SELECT SQL_CALC_FOUND_ROWS id FROM big WHERE n < 33 LIMIT 1").all()
        yield run("SELECT FOUND_ROWS()").scalar()
        run("SELECT id FROM big WHERE n = 7 AND n = '7x'").all()
        yield [warning[1] for warning in run("SHOW WARNINGS")][:1]
        run("UPDATE big SET n = n + 1 WHERE n < 3")
        yield run("SELECT ROW_COUNT()").scalar()
        run("UPDATE big SET n = LAST_INSERT_ID(41) WHERE id = 1")
        yield connection.execute(SCAN).all()
        yield run("SELECT LAST_INSERT_ID()").scalar()

    with engine.connect() as connection:
        untraced = list(session(connection))
    with capture("block") as captured, engine.connect() as connection:
        assert list(session(connection)) == untraced == [33, [1292], 3, [(7,)], 41]
    assert captured.trace().examined > 3 * SIZE


@pytest.mark.parametrize("small_engine", ["mariadb", "mysql"], indirect=True)
@pytest.mark.parametrize("next_step", ["statement", "commit"])
def test_a_connection_lost_before_a_reading_fails_the_callers_next_step(engine, next_step):
    other = sa.create_engine(engine.url, poolclass=sa.NullPool)
    with capture("block"), engine.connect() as connection:
        own_id = connection.exec_driver_sql("SELECT CONNECTION_ID()").scalar()
        connection.execute(SCAN).all()
        with other.connect() as killer:
            killer.exec_driver_sql(f"KILL {own_id}")
        step = connection.commit if next_step == "commit" else lambda: connection.execute(SCAN)
        with pytest.raises(sa.exc.OperationalError) as raised:
            step()
        assert raised.value.connection_invalidated


def sampled(engine, statement):
    with capture("block") as captured, engine.begin() as connection:
        captured.group.examines = False
        result = connection.exec_driver_sql(statement)
        if result.returns_rows:
            result.all()
    assert captured.trace().examined is None
    return statements(captured)[0]


def test_a_sampled_request_asks_the_database_nothing(engine, asked):
    assert sampled(engine, SLOW).examined is None
    with engine.connect() as connection:
        connection.execute(SCAN).all()
    assert asked == []


def test_a_slow_read_is_run_again_once_and_a_slow_write_never(engine, asked, monkeypatch):
    monkeypatch.setattr(TRACER, "rules", lambda: Rules(explain_slower_than_ms=1))
    first, second = sampled(engine, SLOW), sampled(engine, SLOW)
    assert first.examined == second.examined > 100
    assert asked.count(SLOW) == 1
    write = f"UPDATE big SET n = n + ({SLOW}) WHERE id = 0"
    assert sampled(engine, write).examined is None
    assert (sampled(engine, write).examined or 0) > 100 or engine.name == "sqlite"
    assert write not in asked
    with engine.connect() as connection:
        assert connection.scalar(sa.text("SELECT n FROM big WHERE id = 0")) == 2 * 50**3


@pytest.mark.parametrize(
    "ending", ["FOR UPDATE", "LOCK IN SHARE MODE", "AND nextval(s)", "AND @a := ?", "INTO x"]
)
def test_a_read_with_effects_is_not_run_again(ending):
    plain = "SELECT count(*) FROM (SELECT a FROM t WHERE a IN (...) AND (b OR c)) AS anon"
    assert not examined._MAY_HAVE_EFFECTS.search(plain)
    assert examined._MAY_HAVE_EFFECTS.search(f"{plain} {ending}")
