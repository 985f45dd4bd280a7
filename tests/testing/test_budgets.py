import contextlib
import gc
import subprocess
import sys
import threading
import time
import urllib.request
import uuid
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import sqlalchemy as sa
from sqlalchemy import orm

from neutron_perf.probes import catalog
from neutron_perf.probes.database import questions
from neutron_perf.testing import budget, measure, waiting
from neutron_perf.traces.trace_reader import read_traces
from tests.testing.shop import Shelf


def test_counts_are_exact(shop):
    with budget(statements=4, rows=9, objects=9) as used:
        shop.books_lazily()
    assert (used.statements, used.rows, used.objects) == (4, 9, 9)


@pytest.mark.parametrize(("count", "limit"), [("statements", 3), ("rows", 8), ("objects", 8)])
def test_one_over_fails_with_statement_line_and_trace(shop, saved_traces, count, limit):
    with pytest.raises(AssertionError) as failure, budget(**{count: limit}):
        shop.books_lazily()
    lines = str(failure.value).splitlines()
    assert lines[0] == f"Over budget by 1: {limit + 1} {count}, and the limit is {limit}."
    assert lines[2:4] == ["  SELECT books by shelf_id", "      statements 3, rows 6, objects 6"]
    assert "tests/testing/shop.py" in lines[4] and lines[4].endswith("in books_lazily")
    [file] = saved_traces.iterdir()
    assert str(file) in lines[-1]
    assert read_traces([file])[0].costs[:3] == (4, 9, 9)


def test_as_a_decorator(shop):
    @budget(statements=2)
    def run(work):
        return work()

    assert run(shop.books_at_once) == run(shop.books_at_once) == [2, 2, 2]
    with pytest.raises(AssertionError, match="4 statements"):
        run(shop.books_lazily)


def test_what_it_could_never_check_is_refused():
    async def later():
        pass

    with pytest.raises(TypeError, match="plain functions"):
        budget(rows=1)(later)
    for limits in ({}, {"rows": -1}, {"rows": "5"}, {"rows": float("nan")}, {"rows": True}):
        with pytest.raises(ValueError, match="rows"):
            budget(**limits)


def test_per_table(shop):
    with budget(statements=1, rows=3, table="shelves"), budget(statements=0, table="tills"):
        shop.books_lazily()
    with pytest.raises(AssertionError, match="6 rows on books"), budget(rows=5, table="books"):
        shop.books_lazily()
    with pytest.raises(AssertionError, match="tables: shelves"), budget(rows=5, table="shelfs"):
        shop.shelves()


def test_budgets_nest(shop):
    with measure() as outer:
        shop.shelves()
        with pytest.raises(AssertionError), budget(statements=3) as inner:
            shop.books_lazily()
        shop.shelves()
    assert (inner.statements, outer.statements) == (4, 6)


def test_the_blocks_own_error_wins(shop):
    with pytest.raises(KeyError), budget(statements=0):
        shop.shelves()
        raise KeyError
    assert gc.isenabled()


def test_threads_count_even_after_the_block_and_the_background_does_not(shop):
    def late():
        time.sleep(0.1)
        shop.shelves()

    asked, done = threading.Event(), threading.Event()
    threading.Thread(target=lambda: asked.wait() and shop.books_lazily() and done.set()).start()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(shop.shelves).result()
        with measure() as used:
            asked.set()
            assert done.wait(60)
            pool.submit(shop.shelves)
            threading.Thread(target=late).start()
    assert used.statements == 2


def test_a_thread_that_never_ends_is_named(shop, monkeypatch):
    monkeypatch.setattr(waiting, "WAIT_SECONDS", 0.05)
    stop = threading.Event()
    with pytest.raises(AssertionError, match=r"not ended: thread .*wait"), budget(rows=1):
        threading.Thread(target=stop.wait).start()
    stop.set()


def test_rpc_handlers_count_and_a_cast_to_nobody_is_not_awaited(shop):
    import oslo_messaging
    from oslo_config import cfg

    class Endpoint:
        def count(self, context):
            time.sleep(0.1)
            return shop.shelves()

    transport = oslo_messaging.get_rpc_transport(cfg.ConfigOpts(), "fake:/")
    target = oslo_messaging.Target(topic=str(uuid.uuid4()), server="here")
    server = oslo_messaging.get_rpc_server(transport, target, [Endpoint()], executor="threading")
    server.start()
    client = oslo_messaging.get_rpc_client(transport, target, timeout=60)
    try:
        with measure() as used:
            assert client.call({}, "count") == 3
            client.prepare(topic="nobody").cast({}, "count")
            client.prepare(server="elsewhere").cast({}, "count")
            client.cast({}, "count")
    finally:
        server.stop()
        server.wait()
    assert used.statements == 2


def test_objects_do_not_shift_with_the_collector(shop):
    def read_twice(session):
        for _ in range(2):
            # A shelf and its books refer to each other, so only the collector frees them.
            [book.shelf for shelf in session.scalars(sa.select(Shelf)) for book in shelf.books]
            [[] for _ in range(5000)]

    counts, usual = set(), gc.get_threshold()
    try:
        for threshold in (10, 10**6):
            gc.set_threshold(threshold, 1, 1)
            with orm.Session(shop.engine) as session:
                read_twice(session)
                with measure() as used:
                    read_twice(session)
            counts.add(used.objects)
    finally:
        gc.set_threshold(*usual)
    assert counts == {9}


@contextlib.contextmanager
def another_server():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield lambda path: urllib.request.urlopen(
                f"http://127.0.0.1:{server.server_port}{path}"
            ).close()
        finally:
            server.shutdown()


def test_work_that_cannot_be_counted_does_not_pass(shop):
    with another_server() as get:
        with pytest.raises(AssertionError, match=r"not counted: GET /v2\.0/ports"), budget(rows=9):
            shop.shelves()
            get("/v2.0/ports")
        with pytest.raises(AssertionError, match="no statement here"), budget(statements=0):
            get("/network")
        with budget(statements=1):
            shop.shelves()
            get("/compute/events")
    with pytest.raises(AssertionError, match="another program"), budget(statements=5):
        subprocess.run([sys.executable, "-Sc", ""], check=True)


def test_a_budget_for_what_the_database_examines(shop):
    shop.stock(200)
    with budget(examined=50, table="shelves") as used:
        shop.shelves(1)
        shop.books_on(1)
    assert used.examined > 400
    with pytest.raises(AssertionError) as failure, budget(statements=2, examined=used.examined - 1):
        shop.shelves(1)
        shop.books_on(1)
    lines = str(failure.value).splitlines()
    assert lines[0].startswith(f"Over budget by 1: {used.examined:,} SQLite steps, and the limit")
    assert lines[2] == "  SELECT books by shelf_id" and ", examined " in lines[3]


def test_a_database_that_does_not_count_passes_no_budget_for_examined(shop, monkeypatch):
    monkeypatch.setattr(questions, "SQLITE_STEPS", "SELECT n FROM missing WHERE sql = ?")
    shop.engine.dispose()
    with pytest.raises(AssertionError, match="did not say"), budget(examined=10**6):
        assert shop.books_on(1) == 2


def test_a_probe_that_was_off_for_a_while_passes_no_budget(shop):
    with pytest.raises(AssertionError, match="The orm probe was off"), budget(objects=0):
        probe = catalog.installed["orm"]
        probe.rest()
        shop.shelves()
        while not probe.wake_if_due():
            time.sleep(0.1)
