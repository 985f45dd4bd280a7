from neutron_perf.explaining.explanation import explain
from neutron_perf.traces.frames import Frame
from tests.explaining.synthetic import call, request, sql

STACK = ["neutron_lib/db/api.py:3 in run", "app.py:5 in show"]


def test_the_breakdown_adds_up_to_the_request():
    read = sql("SELECT things", STACK, us=300, load_us=200)
    transaction = call("transaction read", read, layer="transaction", us=10)
    [row] = explain([request(call("Core.get", transaction, us=40), us=5)]).operations
    expected = {"SQL": 300, "ORM loading": 200, "Python: plugins": 50, "Python: API": 5}
    assert row.breakdown == expected
    assert row.timing.total_us == sum(expected.values())


def test_percentiles_are_by_nearest_rank():
    [row] = explain([request(us=us) for us in range(100, 0, -1)]).operations
    assert row.timing == (100, 5050, 50, 95, 99)


def test_folded_statements_are_counted_once():
    first = sql("SELECT things", STACK, us=10, rows=1, folded_calls=9, folded_us=180, folded_rows=9)
    folded = call("SQL (folded)", layer="sql", folded=True, calls=9, us=180, rows=9)
    [row] = explain([request(first, folded)]).statements
    assert (row.timing, row.rows) == ((10, 190, 20, 20, 20), 10)
    assert row.lines == {Frame("app.py", 5, "show"): 10}


def test_statements_on_one_table_are_told_apart():
    reads = [sql("SELECT things", STACK), sql("SELECT things", STACK)]
    traced = request(*reads)
    for span, column in zip(traced.spans[1:], ("id", "name"), strict=True):
        span.tags["db.query.text"] = f"SELECT a FROM things WHERE things.{column} = ?"
    names = {row.name for row in explain([traced]).statements}
    assert names == {"SELECT things by id", "SELECT things by name"}
