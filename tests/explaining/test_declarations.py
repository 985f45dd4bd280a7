"""The declaration to change, on models of the tests' own and a real SQLAlchemy."""

from pathlib import Path
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from neutron_lib.db import model_query
from sqlalchemy import orm

from neutron_perf.explaining.accepted import Acceptance
from neutron_perf.explaining.explanation import explain
from neutron_perf.probes import catalog
from neutron_perf.recording.blocks import capture
from neutron_perf.recording.callers import watch_package
from neutron_perf.traces import tags as tag
from neutron_perf.traces.declared import Declared, format_declared, parse_declared
from neutron_perf.traces.frames import Frame, parse_stack
from tests.explaining.synthetic import call, findings, request, sql
from tests.explaining.test_real_neutron import TIMED

Base = orm.declarative_base()


def column(target=None):
    if target is None:
        return sa.Column(sa.Integer, primary_key=True)
    return sa.Column(sa.ForeignKey(f"{target}.id"), index=True)


class Maker(Base):
    __tablename__ = "makers"
    id = column()


class HasMaker:
    @orm.declared_attr
    def maker(cls):
        return orm.relationship(Maker)  # maker


class Box(HasMaker, Base):
    __tablename__ = "boxes"
    id, maker_id = column(), column("makers")
    name = sa.Column(sa.Text)
    bolts = orm.relationship(
        "Bolt",
        lazy="joined",  # bolts
    )
    notes = orm.relationship("Note", lazy="dynamic")  # notes


class Bolt(Base):
    __tablename__ = "bolts"
    id, box_id = column(), column("boxes")


class Nut(Base):
    __tablename__ = "nuts"
    id, box_id = column(), column("boxes")
    box = orm.relationship(
        Box,
        lazy="select",
        backref=orm.backref("nuts", lazy="joined"),  # nuts
    )


class Note(Base):
    __tablename__ = "notes"
    id, box_id = column(), column("boxes")


class Lid(Base):
    __tablename__ = "lids"
    id, box_id = column(), column("boxes")
    text = sa.Column(sa.Text)


Box.lid = orm.relationship(Lid, uselist=False, lazy="joined")  # lid


@pytest.fixture
def session():
    catalog.install(["sql", "orm", "relationships", "widths", "joins", "flushes"])
    watch_package(__name__)
    engine = sa.create_engine("sqlite://")
    Base.metadata.create_all(engine)
    with orm.Session(engine) as opened:
        yield opened


def fill(session, boxes, text="", **children):
    ids = range(1, boxes + 1)
    session.execute(sa.insert(Maker), [{"id": n} for n in ids])
    session.execute(sa.insert(Box), [{"id": n, "maker_id": n} for n in ids])
    session.execute(sa.insert(Lid), [{"box_id": n, "text": text} for n in ids])
    for table, count in children.items():
        session.execute(Base.metadata.tables[table].insert(), [{"box_id": n} for n in ids] * count)


def traced(work):
    with capture("block") as captured:
        work()
    return captured.trace()


def found_in(work, kind=None):
    every = explain([traced(work)]).findings
    [found] = [each for each in every if each.kind == kind or not (kind or each.kind in TIMED)]
    return found


def source(frame):
    assert frame.file == "tests/explaining/test_declarations.py"
    return Path(__file__).read_text().splitlines()[frame.line - 1]


def declared(found):
    """The declaration's comment, its setting, and the one that would suit."""
    assert found.also[0] == found.declaration.place
    comment = source(found.also[0]).rpartition("# ")[2]
    return comment, found.declaration.setting, found.declaration.suits


@pytest.mark.parametrize(("bolts", "nuts", "guilty"), [(12, 4, "bolts"), (4, 12, "nuts")])
def test_the_join_that_multiplies_most_is_told_from_those_that_do_not(session, bolts, nuts, guilty):
    fill(session, 3, bolts=bolts, nuts=nuts)
    held = []
    for _ in ("new objects", "objects that the session has"):
        found = found_in(lambda: held.extend(session.query(Box).all()), "row-explosion")
        assert declared(found) == (guilty, "lazy='joined'", "lazy='selectin'")
        assert set(found.evidence["multipliers"].split(", ")) == {"Box.bolts", "Box.nuts"}
        assert "session.query(Box)" in source(found.where)


def test_a_lazy_load_names_its_mixin_and_a_dynamic_one_its_line(session):
    fill(session, 8)
    found = found_in(lambda: [box.maker for box in session.query(Box)])
    assert declared(found) == ("maker", "lazy='select'", "lazy='joined'")
    found = found_in(lambda: [list(box.notes) for box in session.query(Box)])
    assert declared(found) == ("notes", "lazy='dynamic'", "lazy='selectin'")


def test_an_option_that_overrides_the_relationship_is_named_instead(session):
    def query(lazy_fields):
        return session.query(Box).options(*map(orm.lazyload, lazy_fields))

    def read():
        lazy_fields = [Box.bolts]  # option
        return [box.bolts for box in query(lazy_fields)]

    fill(session, 8)
    assert declared(found_in(read)) == ("option", "lazyload()", "selectinload()")


def test_an_eager_relationship_is_not_blamed_for_an_expired_object(session):
    fill(session, 8)
    boxes = session.query(Box).all()
    for box in boxes:
        session.expire(box, ["bolts"])
    assert found_in(lambda: [box.bolts for box in boxes]).declaration is None


def test_an_eager_collection_is_blamed_only_if_it_brings_the_bulk(session):
    fill(session, 60, bolts=1)
    assert found_in(lambda: session.query(Box).all()).declaration is None
    session.execute(sa.insert(Nut), [{"box_id": 1}] * 200)
    found = found_in(lambda: session.query(Box).filter_by(id=1).one())
    assert found.kind == "over-fetch"
    assert declared(found) == ("nuts", "lazy='joined'", "lazy='select'")


def with_notes(context, model, query):
    return query.outerjoin(Note, Note.box_id == Box.id)  # hook


def with_maker(query, filters):
    return query.join(Maker, Maker.id == Box.maker_id)


def with_any_note(context, model, conditions):
    return sa.and_(Box.id > 0, Note.id > 0)  # filter


@pytest.mark.filterwarnings("ignore:.*cartesian product")
@pytest.mark.parametrize(
    ("hooks", "expected"),
    [
        ((with_notes, None), ("hook", "query_hook", "")),
        ((None, with_any_note), ("filter", "filter_hook", "")),
    ],
)
def test_a_hook_that_multiplies_is_told_from_one_that_does_not(
    session, monkeypatch, hooks, expected
):
    fill(session, 3, notes=20)
    monkeypatch.setitem(model_query._model_query_hooks, Box, {})
    model_query.register_hook(Box, "test", *hooks, result_filters=with_maker)
    context = SimpleNamespace(session=session, is_admin=True)
    found = found_in(
        lambda: model_query.get_collection_query(context, Box, {"id": [1, 2, 3]}).all(),
        "row-explosion",
    )
    assert declared(found) == expected
    assert "with_maker" not in found.evidence["multipliers"]


def test_wide_rows_name_the_column_and_hold_no_value(session):
    fill(session, 300, text="zq" * 2000)
    trace = traced(lambda: session.query(Box).all())
    [span] = [span for span in trace.spans if tag.ROW_BYTES in span.tags]
    assert span.tags[tag.WIDEST_COLUMNS] == "lids.text=4000"
    assert "zqzq" not in repr(trace)
    trace.spans[0].tags[tag.ITEMS] = 300
    [found] = [each for each in explain([trace]).findings if each.kind not in TIMED]
    assert (found.kind, declared(found)[0]) == ("wide-rows", "lid")
    trace.spans[0].tags[tag.HTTP_RESPONSE_SIZE] = 300 * 4000
    assert [each for each in explain([trace]).findings if each.kind not in TIMED] == []


def test_a_flush_is_credited_to_the_code_that_made_each_change(session):
    def add():
        session.add(Note(box_id=1))

    def add_another():
        session.add(Note(box_id=2))

    def rename():
        first.name = "new"

    def rename_another():
        third.name, third.maker_id = "new", 1

    def remove():
        session.delete(lid)

    def work():
        second.name = second.name  # It changes nothing.
        for change in (add, add_another, rename, rename_another, remove):
            change()
        session.query(Maker).count()
        session.execute(sa.update(Box).where(Box.id == 2).values(name="by hand"))
        add()
        session.commit()

    fill(session, 3)
    first, second, third = session.query(Box).order_by(Box.id)
    lid = session.get(Lid, 1)
    writes = [
        span for span in traced(work).spans if span.name[:6] in ("INSERT", "UPDATE", "DELETE")
    ]
    assert [(span.name, parse_stack(span.tags[tag.STACK])[0].function) for span in writes] == [
        ("UPDATE boxes", "rename"),
        ("UPDATE boxes", "rename_another"),
        ("INSERT notes", "add"),
        ("INSERT notes", "add_another"),
        ("DELETE lids", "remove"),
        ("UPDATE boxes", "work"),
        ("INSERT notes", "add"),
    ]
    assert "count()" in source(parse_stack(writes[0].tags[tag.FLUSH_STACK])[0])


def test_a_flushed_write_is_blamed_on_the_change_and_not_on_the_flush(session):
    def note(number):
        session.add(Note(box_id=number))

    def settle():
        session.flush()

    def work():
        for number in range(8):
            note(number)
            settle()

    found = found_in(work)
    assert found.where.function == "note"
    assert Acceptance("n-plus-one", found.where.file, "note", "*").covers(found)
    assert not Acceptance("n-plus-one", found.where.file, "settle", "*").covers(found)


@pytest.mark.parametrize(
    ("strategy", "rows", "us", "suits"),
    [
        ("subquery", 200, 50_000, ["lazy='selectin'"]),
        ("selectin", 0, 50_000, ["lazy='select'"]),
        ("selectin", 200, 50_000, []),
        ("subquery", 200, 500, []),
    ],
)
def test_a_costly_eager_load(strategy, rows, us, suits):
    stack = ["neutron/things.py:5 in get_things"]
    place = Frame("neutron/models.py", 7, "Part")
    loader = format_declared([Declared("relationship", "Thing.parts", strategy, place, many=True)])
    query = sql("SELECT things", stack, rows=200, objects=200, items=200, us=50_000)
    load = sql("SELECT parts", stack, "id IN (...)", rows=rows, us=us, loaded_by=loader)
    found = findings(request(call("Plugin.get_things", query, load), items=200))
    assert [each.declaration.suits for each in found if each.kind == "eager-load"] == suits


@pytest.mark.parametrize(
    "text", ["", "a | b", " | " * 12, "a | b | c | f.py:1 in g | t | True | x | 1 | 1 | 1"]
)
def test_a_damaged_tag_names_nothing(text):
    assert parse_declared(text) == ()
