from functools import reduce

import pytest

from neutron_perf.compare.fingerprints import Counts, StatementCost, changes, merge_rewrites
from neutron_perf.compare.noise import CountChange
from neutron_perf.compare.statements import statement_changes
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame, format_stack
from neutron_perf.traces.model import Process, Span
from neutron_perf.traces.statement_names import fingerprint


@pytest.mark.parametrize(
    "text",
    [
        "SELECT p.a FROM p JOIN q AS q_1 ON p.id = q_1.p WHERE p.id = ? AND q_1.host IN (...)",
        "SELECT p.b FROM p JOIN q AS q_2 ON p.id = q_2.p WHERE ? = q_2.`host` AND p.id IN (...)",
    ],
)
def test_aliases_order_and_lists_do_not_matter(text):
    assert fingerprint("SELECT p", text) == "SELECT p by host id, 1 join"


def test_which_columns_an_update_sets_does_not_matter():
    text = "UPDATE p SET updated_at=?, name=? WHERE p.id = ?"
    assert fingerprint("UPDATE p", text) == "UPDATE p by id"


def test_the_line_is_the_one_that_grew_though_lines_moved():
    busy, moved, guilty = Frame("a.py", 1, "busy"), Frame("a.py", 7, "busy"), Frame("b.py", 2, "f")
    before = {"s": StatementCost(Counts(10), lines={busy: Counts(10)})}
    after = {"s": StatementCost(Counts(13), lines={moved: Counts(10), guilty: Counts(3)})}
    assert [(c.kind, c.where) for c in changes(before, after)] == [("grew", guilty)]
    assert [(c.kind, c.where) for c in changes(after, before)] == [("shrank", guilty)]


def test_a_statement_that_gained_a_join_is_one_change():
    before = {"SELECT p by id": StatementCost(Counts(1, 1, 1))}
    after = {
        "SELECT p by id, 1 join": StatementCost(Counts(1, 5, 1)),
        "SELECT q": StatementCost(Counts(1)),
    }
    assert [(c.fingerprint, c.kind) for c in merge_rewrites(changes(before, after))] == [
        ("SELECT p by id, other joins", "grew"),
        ("SELECT q", "new"),
    ]


@pytest.mark.parametrize(("rows", "guilty_line"), [(500, 30), (0, 20)])
def test_a_rewrite_is_blamed_on_the_line_that_differs_most_in_both_directions(rows, guilty_line):
    def use(lines):
        return StatementCost(reduce(Counts.plus, lines.values()), lines=lines)

    busy = Counts(900, 900, 900)
    before = {
        "SELECT p, 1 join": use({Frame("a.py", 1, "busy"): busy}),
        "SELECT p, 2 joins": use({Frame("b.py", 20, "guilty"): Counts(1, 1)}),
    }
    lines = {Frame("a.py", 5, "busy"): busy, Frame("b.py", 30, "guilty"): Counts(1, rows)}
    after = {"SELECT p, 3 joins": use(lines)}
    for sides in ((before, after), (after, before)):
        [change] = merge_rewrites(changes(*sides))
        assert change.where == Frame("b.py", guilty_line, "guilty")


def test_a_caller_is_named_for_more_runs_but_not_for_other_joins():
    builder = Frame("neutron/db/db_base_plugin_v2.py", 9, "get_ports")
    controller = Frame("neutron/pecan_wsgi/controllers/resource.py", 5, "index")

    def runs(count, text):
        stack = format_stack([builder, controller])
        tags = {tag.LAYER: tag.Layer.SQL, tag.DB_STATEMENT: text, tag.STACK: stack}
        return [Span(f"{n:016x}", None, "SELECT p", n, 1, tags, Process("n")) for n in range(count)]

    plain, joined = "SELECT a FROM p", "SELECT a FROM p JOIN q ON p.id = q.p"
    for after, line in ((runs(2, plain), controller), (runs(1, joined), builder)):
        counts = {"statements": CountChange(1, len(after), len(after) - 1)}
        assert [c.where for c in statement_changes(counts, runs(1, plain), after)] == [line]
