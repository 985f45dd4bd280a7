"""The scan finding, on statements that real databases plan and count."""

import subprocess
import sys
from pathlib import Path

import pytest
import sqlalchemy as sa
from sqlalchemy import orm

from neutron_perf.explaining.explanation import explain
from neutron_perf.probes import catalog
from neutron_perf.recording.blocks import capture
from neutron_perf.recording.callers import watch_package
from tests.explaining.synthetic import findings, request, sql
from tests.probes.test_databases import engine as small_engine  # noqa: F401

SIZE = 5000
SCHEMA = (
    "CREATE TABLE nets (id INTEGER PRIMARY KEY, owner INTEGER)",
    "CREATE TABLE nics (id INTEGER PRIMARY KEY, net INTEGER, owner INTEGER, mac VARCHAR(9), "
    "name VARCHAR(9))",
    "CREATE INDEX nets_owner ON nets (owner)",
    "CREATE INDEX nics_owner ON nics (owner)",
    "CREATE INDEX nics_net ON nics (net)",
    "CREATE INDEX nics_name ON nics (name)",
)
JOINED = "nics JOIN nets ON nets.id = nics.net"
REASONS = {
    "SELECT n.id FROM nics AS n WHERE n.mac IN ('m7', 'm8')": "no-index",
    "SELECT nics.id FROM nics ORDER BY nics.mac LIMIT 3": "no-index",
    "UPDATE nics SET owner = 0 WHERE nics.mac = 'm7'": "no-index",
    "SELECT nics.id FROM nics WHERE lower(nics.name) = 'n7'": "function",
    f"SELECT nics.id FROM {JOINED} WHERE nics.owner = 7 OR nets.owner = 7": "or-across-tables",
    "SELECT max(nics.id + things.n) FROM nics, things WHERE things.n < 2": "cross-join",
    f"SELECT DISTINCT nics.mac FROM {JOINED} ORDER BY nics.mac LIMIT 3": "sort-over-join",
    f"SELECT nics.id FROM {JOINED} ORDER BY nets.owner + nics.owner LIMIT 3": "sort-over-join",
    "SELECT nics.id FROM nics WHERE nics.mac LIKE :pattern": "",
}
HEALTHY = (
    "SELECT nics.id FROM nics WHERE nics.name = 'n7'",
    f"SELECT nics.id FROM {JOINED} WHERE nets.owner = 7",
    f"SELECT nics.id, nics.mac, nets.owner FROM {JOINED} ORDER BY nics.mac",
    "UPDATE nics SET mac = 'x'",
)


@pytest.fixture
def engine(small_engine):  # noqa: F811
    with small_engine.begin() as connection:
        for statement in SCHEMA:
            connection.exec_driver_sql(statement)
        rows = [{"n": n, "mac": f"m{n}", "name": f"n{n}"} for n in range(SIZE)]
        connection.execute(sa.text("INSERT INTO nets VALUES (:n, :n)"), rows)
        connection.execute(sa.text("INSERT INTO nics VALUES (:n, :n, :n, :mac, :name)"), rows)
        analyse = "ANALYZE" if small_engine.name == "sqlite" else "ANALYZE TABLE nets, nics"
        connection.exec_driver_sql(analyse)
    return small_engine


def scans(engine, build):
    with capture("block") as captured, engine.connect() as connection:
        connection.exec_driver_sql("SELECT n FROM things").all()
        result = connection.execute(build(), {"pattern": "%m4999"})
        if result.returns_rows:
            result.all()
    return [found for found in explain([captured.trace()]).findings if found.kind == "scan"]


def test_each_reason_is_named_and_healthy_statements_are_not(engine):
    found = {text: scans(engine, lambda text=text: sa.text(text)) for text in (*REASONS, *HEALTHY)}
    reasons = {text: [each.evidence["reason"] for each in its] for text, its in found.items()}
    assert reasons == {text: [REASONS[text]] if text in REASONS else [] for text in found}
    for text, reason in REASONS.items():
        evidence = found[text][0].evidence
        index = evidence.get("index_table"), evidence.get("index_columns")
        assert index == (("nics", "mac") if reason == "no-index" else (None, None))
        assert evidence["table"] in ("nics", "nets") or reason == "cross-join"
        assert ("SQLite" in found[text][0].summary) == (engine.name == "sqlite")
    conditions = [found[text][0].evidence.get("condition", "") for text in REASONS]
    assert conditions[1] == "ORDER BY nics.mac"
    assert conditions[3].startswith("LOWER(nics.name) = ") and " OR nets.owner = " in conditions[4]
    assert conditions[-1].startswith("nics.mac LIKE ")


def test_the_line_is_the_one_that_builds_the_filter(engine):
    watch_package(__name__)
    nics = sa.table("nics", sa.column("id"), sa.column("net"), sa.column("owner"))
    nets = sa.table("nets", sa.column("id"), sa.column("owner"))

    def visible():
        return (nics.c.owner == 7) | (nets.c.owner == 7)

    def build():
        query = sa.select(nics.c.id).join_from(nics, nets, nets.c.id == nics.c.net)
        return query.where(nics.c.id != 3).where(visible())

    [found] = scans(engine, build)
    assert (found.where.function, found.also[0].function) == ("visible", "scans")


class Nic(orm.declarative_base()):
    __tablename__ = "nics"
    id = sa.Column(sa.Integer, primary_key=True)
    mac = sa.Column(sa.String(9))


def test_a_missing_index_is_named_at_its_column(engine):
    catalog.install(["relationships", "widths", "joins"])
    watch_package(__name__)
    with capture("block") as captured, orm.Session(engine) as session:
        session.query(Nic).filter(Nic.mac == "m7").all()
    [found] = [each for each in explain([captured.trace()]).findings if each.kind == "scan"]
    assert str(found.declaration) == "column nics.mac"
    assert found.try_command is None  # It is no model of Neutron.
    assert "mac = sa.Column" in Path(__file__).read_text().splitlines()[found.also[0].line - 1]


def scanning(**tags):
    plan = (
        "table=<derived2> type=ALL rows=90000\ntable=a type=ref rows=1\ntable=b type=ALL rows=9000"
    )
    tags = {"rows": 1, "rows_examined": 9000, "db_plan": plan, **tags}
    return request(sql("SELECT a", ["neutron/x.py:1 in f"], **tags))


def test_no_index_is_advised_where_the_database_passed_one_over():
    plan = "table=a type=ALL possible_keys=PRIMARY rows=9000"
    [found] = findings(scanning(db_plan=plan, where="a.id IN (...)"))
    assert "index_table" not in found.evidence


def test_the_guilty_step_comes_first():
    [found] = findings(scanning())
    assert [line.split()[0] for line in found.plan.splitlines()] == [
        "table=b",
        "table=<derived2>",
        "table=a",
    ]


@pytest.mark.parametrize("text", ["SELECT a FROM b WHERE (c IN ...", "SELECT " + "(" * 3000, ""])
def test_a_statement_that_cannot_be_parsed_is_still_reported(text):
    [found] = findings(scanning(db_statement=text))
    assert (found.evidence["table"], found.evidence["reason"]) == ("b", "")


@pytest.mark.parametrize(
    "tags", [{"rows_examined": 999}, {"rows": 451}, {"values": 451}, {"calls": 10}]
)
def test_thresholds_hold_for_each_run(tags):
    assert [found for found in findings(scanning(**tags)) if found.kind == "scan"] == []


def test_the_parser_is_loaded_only_for_a_scan():
    code = "import sys, neutron_perf.explaining.explanation; sys.exit('sqlglot' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "plan",
    [
        "table=b type=index possible_keys=PRIMARY key=PRIMARY rows=9000",
        "table=a type=ALL rows=9000\ntable=b type=eq_ref possible_keys=PRIMARY key=PRIMARY rows=1",
    ],
)
def test_a_missing_index_is_found_from_either_end_of_a_join(plan):
    where = "EXISTS (SELECT ? FROM b WHERE a.id = b.a_id AND b.host IN (...))"
    [found] = findings(scanning(db_plan=plan, where=where))
    assert found.suggestion == "Untried advice: Add an index on b (host)."
