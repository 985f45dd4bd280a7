"""Our count of statements is the database's own."""

import contextlib

import pytest
import sqlalchemy as sa
from sqlalchemy import orm

from neutron_perf.compare.fingerprints import tally
from neutron_perf.probes.base import Probe
from neutron_perf.recording.group import Group
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.recording.spans import to_trace
from neutron_perf.recording.totals import counted
from neutron_perf.recording.tracer import TRACER
from neutron_perf.traces import tags as tag
from neutron_perf.traces.tags import Layer
from tests.probes.test_databases import engine  # noqa: F401


class Base(orm.DeclarativeBase):
    pass


class Note(Base):
    __tablename__ = "notes"
    id = sa.Column(sa.Integer, primary_key=True)
    text = sa.Column(sa.Text)


def each(statement, rows):
    return lambda connection: connection.execute(sa.text(statement), rows)


def fails_at_the_third(connection):
    with pytest.raises(sa.exc.IntegrityError):
        each("UPDATE notes SET id = 100 WHERE id = :n", [{"n": n} for n in (99, 1, 2, 3)])(
            connection
        )


def flushes(connection):
    with orm.Session(connection) as session:
        session.add_all(Note(text="new") for _ in range(6))  # SQLAlchemy's insertmanyvalues
        session.flush()
        for note in session.query(Note):
            note.text = "changed"
        session.flush()


def savepoints(connection):
    connection.begin_nested().commit()
    connection.begin_nested().rollback()


SEVEN = [{"n": n} for n in range(7)]
# What each does, and how many statements that is on MariaDB and on SQLite.
CASES = {
    "update": (each("UPDATE things SET n = n + 100 WHERE n = :n", SEVEN), 7, 7),
    "delete": (each("DELETE FROM things WHERE n = :n", SEVEN), 7, 7),
    "insert": (each("INSERT INTO things VALUES (:n)", SEVEN), 1, 7),
    "insert of a sum": (each("INSERT INTO things VALUES (:n + 1)", SEVEN), 7, 7),
    "long insert": (
        each("INSERT INTO notes (text) VALUES (:t)", [{"t": "x" * 60_000}] * 40),
        3,
        40,
    ),
    "failure": (fails_at_the_third, 3, 3),
    "flush": (flushes, None, None),
    "savepoints": (savepoints, 4, 4),
}


@contextlib.contextmanager
def received(connection):
    """Yields a list that then holds the database's count, without COMMIT and ROLLBACK."""
    driver, count = connection.connection.driver_connection, []
    if connection.dialect.name == "sqlite":
        texts = []
        driver.set_trace_callback(texts.append)
        yield count
        count.append(len(texts))
        return

    def questions():
        with driver.cursor() as cursor:
            cursor.execute("SHOW SESSION STATUS LIKE 'Questions'")
            return int(cursor.fetchone()[1])

    before = questions()
    yield count
    count.append(questions() - before - 1)


@pytest.mark.parametrize("max_spans", [100, 1])
@pytest.mark.parametrize("case", CASES)
def test_traces_and_counters_agree_with_the_database(engine, case, max_spans):  # noqa: F811
    work, *by_database = CASES[case]
    Base.metadata.create_all(engine)
    with engine.begin() as connection:
        connection.execute(sa.insert(Note), [{"id": n} for n in (1, 2, 3)])
        run = TRACER.begin(SpanLabel("work", Layer.TASK))
        run.ledger.join(Group(max_spans, kept=True, collect=lambda ledger: None))
        with received(connection) as count:
            Probe("test").run(run, lambda: work(connection))
    trace = to_trace([run.ledger], TRACER.process)

    assert by_database[engine.dialect.name == "sqlite"] in (count[0], None)
    assert trace.costs.statements == counted(run.ledger).statements == count[0]
    assert sum(span.calls for span in trace.spans if span.layer == Layer.SQL) == count[0]
    if max_spans > 1:
        assert sum(totals.counts.statements for totals in tally(trace.spans).values()) == count[0]
    if case == "update":
        assert sum(span.count(tag.EXTRA_STATEMENTS) for span in trace.spans) == 6
