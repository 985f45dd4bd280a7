import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neutron_perf.traces.statement_text import MAX_LENGTH, shape_of


@pytest.mark.parametrize(
    ("statement", "text"),
    [
        ("SELECT a FROM t WHERE a = %(a_1)s\n LIMIT 10", "SELECT a FROM t WHERE a = ? LIMIT ?"),
        ("SELECT 1 FROM t2 WHERE a IN (%s, %s,%s)", "SELECT ? FROM t2 WHERE a IN (...)"),
        (
            "SELECT a FROM t WHERE (a, b) IN ((?, ?), (?, ?))",
            "SELECT a FROM t WHERE (a, b) IN (...)",
        ),
        ("INSERT INTO t (a, b) VALUES (?, ?), (?, ?)", "INSERT INTO t (a, b) VALUES (?, ?)"),
        ("SELECT a /* secret */ FROM t -- secret", "SELECT a FROM t"),
        ('SELECT "it\\"s", 0xAB, 1.5e3 FROM t', "SELECT ?, ?, ? FROM t"),
        ("SELECT 'never closed", "SELECT ?"),
        ("SAVEPOINT sa_savepoint_12", "SAVEPOINT sa_savepoint"),
        (
            "SELECT t.a AS t_a, t.b AS t_b, t.c AS t_c, t.d AS t_d, t.e AS t_e FROM t",
            "SELECT t.a, t.b, t.c /* and 2 more */ FROM t",
        ),
    ],
)
def test_text(statement, text):
    assert shape_of(statement, "mysql").text == text


@pytest.mark.parametrize(
    ("statement", "table"),
    [
        ("UPDATE `ports` SET a = (SELECT b FROM other)", "ports"),
        ("DELETE FROM ports WHERE id IN (SELECT id FROM other)", "ports"),
        ("INSERT INTO ports (id) SELECT id FROM other", "ports"),
        ("SELECT (SELECT max(a) FROM other) AS m FROM ports", "ports"),
        ("SELECT count(*) FROM (SELECT id FROM ports) AS anon_1", "ports"),
        ("SELECT anon_1.id FROM (SELECT id FROM ports) AS anon_1 JOIN other", "ports"),
        ("SELECT tags.tag FROM (SELECT id FROM ports) AS anon_1 JOIN tags ON a = b", "tags"),
        ("SELECT EXISTS (SELECT 1 FROM ports)", "ports"),
        ("BEGIN", ""),
    ],
)
def test_table(statement, table):
    assert shape_of(statement, "sqlite").table == table


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("ab'\"\\-/*\n%:?()1 "), st.sampled_from(["sqlite", "mysql"]))
def test_no_literal_survives(value, dialect):
    escaped = value.replace("\\", "\\\\") if dialect == "mysql" else value
    literal = escaped.replace("'", "''")
    statement = f"SELECT a FROM t WHERE a = '{literal}' AND b = 'x'"
    assert shape_of(statement, dialect).text == "SELECT a FROM t WHERE a = ? AND b = ?"


def test_a_huge_statement_is_cut():
    statement = "SELECT a FROM t WHERE " + " OR ".join(["a = ?"] * 50_000)
    assert len(shape_of(statement, "sqlite").text) == MAX_LENGTH + len(" ...")
