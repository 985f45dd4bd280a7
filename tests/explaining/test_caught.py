"""What the server catches in the act: on real Neutron with faults planted, and made up."""

import dataclasses
import fcntl
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from neutron_perf.cli.main import main
from neutron_perf.explaining.explanation import explain
from neutron_perf.lab import Lab
from neutron_perf.traces.frames import Frame, format_samples
from tests.explaining.synthetic import call, findings, request, sql
from tests.explaining.test_real_neutron import Examiner, planted
from tests.lab.traces import eventually

HANG = "        __import__('fcntl').flock(open({lock!r}), 1)\n"
ALLOCATION = "        held = [str(number) for number in range(3_000_000)]\n"
LOOP = """\
        import os, time
        def work():
            return sum(range(200_000))
        def check():
            return os.path.exists("/")
        until = time.monotonic() + 3
        while time.monotonic() < until:
            work()
            check()
"""
SCOPES = (
    "        pager = base_obj.Pager(sorts, limit, page_reverse, marker)\n        address_scopes"
)
POOLS = "        filters = filters or {}\n        subnetpools = subnetpool_obj.SubnetPool"
ADDRESSES = "        for key, val in API_TO_DB_COLUMN_MAP.items():\n            if key in filters"


@pytest.fixture(scope="module")
def lock(tmp_path_factory):
    return tmp_path_factory.mktemp("lock") / "lock"


@pytest.fixture(scope="module")
def faulty(lab, lab_settings, tmp_path_factory, lock):
    faults = [
        ("db/db_base_plugin_v2.py", POOLS, HANG.format(lock=str(lock)) + POOLS),
        ("db/l3_db.py", ADDRESSES, ALLOCATION + ADDRESSES),
        ("db/address_scope_db.py", SCOPES, LOOP + SCOPES),
    ]
    source = planted(lab, tmp_path_factory.mktemp("caught"), faults)
    config = {"neutron_perf": {"partial_after_seconds": 1}}
    with Lab(dataclasses.replace(lab_settings, source=source, config=config)) as running:
        examiner = Examiner(running, "member")
        examiner.client.list("networks")  # The first request is slow by itself.
        yield examiner


@pytest.fixture
def worst(faulty, capsys):
    """The command's worst finding of these kinds in what the member asks from now on."""
    since, project = str(time.time()), faulty.lab.project_id("member")

    def find(operation, *kinds):
        flags = ["--since", since, "--project", project, "--operation", operation, "--json"]
        main(["explain", str(faulty.lab.trace_folder), *flags])
        document = json.loads(capsys.readouterr().out or '{"findings": []}')
        found = (each for each in document["findings"] if each["kind"] in kinds)
        return next(({**document, **each} for each in found), None)

    return find


@pytest.mark.slow
@pytest.mark.parametrize("traced", [False, True])
def test_a_planted_hang(faulty, worst, lock, traced):
    operation = "GET /v2.0/subnetpools"
    with ThreadPoolExecutor() as pool, lock.open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        answer = pool.submit(faulty.client.request, "GET", "subnetpools", trace=traced)
        found = eventually(lambda: worst(operation, "hang"))
        time.sleep(1)  # so that the hang is most of the request, also on a busy machine
    answer.result()
    assert found["unfinished"] == 1
    assert "wait" not in [each["kind"] for each in found["findings"]]
    assert found["sampling"][0]["reason"] == ("asked" if traced else "overdue")
    assert faulty.source(Frame(**found["where"])).strip().startswith("__import__('fcntl')")

    def finished():
        later = worst(operation, "hang", "wait")
        return later if later and not later["unfinished"] else None

    later = eventually(finished)
    assert (later["kind"], later["where"]) == ("wait", found["where"])


@pytest.mark.parametrize("traced", [False, True])
def test_a_planted_allocation(faulty, worst, traced):
    faulty.client.request("GET", "floatingips", trace=traced)
    found = eventually(lambda: worst("GET /v2.0/floatingips", "memory-jump"))
    assert faulty.source(Frame(**found["where"])).strip().startswith("held = [")
    assert found["evidence"]["bytes"] > 100 * 2**20


@pytest.mark.slow
@pytest.mark.parametrize(("traced", "kind"), [(False, "hang"), (True, "cpu-bound")])
def test_planted_work_beside_a_system_call(faulty, worst, traced, kind):
    faulty.client.request("GET", "address-scopes", trace=traced)
    found = eventually(lambda: worst("GET /v2.0/address-scopes", kind))
    line = faulty.source(Frame(**found["where"])).strip()
    if "cannot tell which line" in found["summary"]:
        assert line.startswith("while time.monotonic()")
    else:
        assert line in ("work()", "return sum(range(200_000))")


def overdue(samples, *children, **tags):
    stacks = {"\n".join(stack): count for count, *stack in samples}
    return request(*children, partial=True, stack_samples=format_samples(stacks), **tags)


def test_a_busy_loop_is_named_by_the_line_that_it_never_leaves():
    loop = ["app.py:12 in bind_all", "api.py:1 in index"]
    samples = [(4, f"core.py:{line} in update", *loop) for line in range(5)]
    [found] = findings(overdue(samples, us=30 * 10**6, counts_only=True))
    assert (found.kind, found.where) == ("hang", Frame("app.py", 12, "bind_all"))
    assert "20 of 20 samples" in found.summary


def test_a_statement_that_hangs_is_one_finding_at_its_caller():
    stack = ["neutron_lib/db/api.py:3 in run", "app.py:5 in save"]
    update = sql("UPDATE things", stack, us=30 * 10**6, partial=True)
    [found] = findings(overdue([(20, *stack)], update, running_statement="UPDATE things"))
    assert (found.kind, found.where.line, found.statement) == ("hang", 5, "UPDATE things")
    assert "was in a statement" in found.suggestion


@pytest.mark.parametrize("text", ["", "20", "0\napp.py:1 in f", "many\n\n\n", 7])
def test_samples_without_a_line_still_report_the_hang(text):
    [found] = findings(request(us=10**7, partial=True, counts_only=True, stack_samples=text))
    assert (found.kind, found.where.file) == ("hang", "")


def test_a_request_without_spans_is_not_taken_for_busy_python():
    trace = request(us=10**7, counts_only=True, sql_us=9 * 10**6, memory_growth=2**26)
    explanation = explain([trace])
    [found] = explanation.findings
    assert (found.kind, found.where.file) == ("memory-jump", "")
    assert explanation.breakdown == {"SQL": 9 * 10**6, "outside SQL, not traced": 10**6}


def test_a_jump_without_a_stack_is_named_by_its_span():
    trace = request(call("Core.get_things", stack=["app.py:5 in show"]), memory_growth=2**26)
    trace.spans[0].tags["neutron_perf.memory_span"] = trace.spans[1].span_id
    [found] = findings(trace)
    assert found.where.line == 5
    assert found.summary.startswith("The worker's memory grows by 64 MB in Core.get_things")
