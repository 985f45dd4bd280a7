"""What top says of waits, slow requests and code. The counters are simulated."""

import json
import shutil
from functools import partial
from pathlib import Path

import pytest

from neutron_perf.cli.main import main
from neutron_perf.counters.model import Counted
from neutron_perf.counters.tally import MAX_SLOW
from tests.cli.top_minutes import START, top_of
from tests.counters.simulated_counters import MIDNIGHT, Host

WAITS = {"queue": 1000, "database": 3000, "keystone": 2000}
GET = Counted("GET /v2.0/ports", "", "alpha", "nova", time_us=20_000, cpu_us=14_000, waits_us=WAITS)
PUT = GET._replace(operation="PUT /v2.0/ports/{id}", project="beta")


@pytest.fixture
def host(tmp_path):
    (tmp_path / "traces").mkdir()
    return Host(tmp_path / "counters", trace_stores=[f"file://{tmp_path}/traces"])


@pytest.fixture
def top(host, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    return partial(top_of, host, capsys)


def waited(request, **more):
    inside = sum(us for name, us in more.items() if name != "queue")
    waits = {name: WAITS.get(name, 0) + more.get(name, 0) for name in WAITS | more}
    return request._replace(time_us=request.time_us + inside, waits_us=waits)


@pytest.mark.parametrize("by", ["operation", "project", "client"])
def test_cpu_and_waits_add_up_to_what_the_client_saw(top, by):
    text, document = top([], [GET, waited(PUT, pool=6000, unheard_of=2000)], "--by", by)
    for row in (*document["rows"], document["total"]):
        seen = row["time_us"] + 1000 * row["calls"]
        assert row["cpu_us"] + sum(row["waits_us"].values()) == seen
    waits = document["total"]["waits_us"]
    assert (waits["queue"], waits["pool"], waits["gil"], waits["rest"]) == (2000, 6000, 0, 4000)
    assert "took 25 ms on average: 1.0 ms in the queue and 24 ms in a worker" in text


def test_a_wait_that_was_not_measured_is_null_and_counts_as_the_rest(top):
    unseen = GET._replace(waits_us={"keystone": 2000, "database": 3000}, unknown=["keystone"])
    text, document = top([], [unseen])
    waits = document["total"]["waits_us"]
    assert [waits[name] for name in ("queue", "keystone", "pool", "rest")] == [None, None, 0, 3000]
    assert "queue is not known" in text


def test_the_main_wait_may_be_one_without_a_name(top):
    assert "unnamed 80 %" in top([], [GET._replace(time_us=99_000)])[0]


def test_older_files_have_no_waits_and_take_new_ones(host, capsys):
    shutil.copytree(Path(__file__).parents[1] / "counters" / "counters", host.folder)

    def total():
        assert main(["top", str(host.folder), "--since", "2024-01-01", "--json"]) == 0
        return json.loads(capsys.readouterr().out)["total"]

    assert set(total()["waits_us"].values()) == {None}
    host.count(MIDNIGHT + 10, GET)
    host.merge()
    both = total()
    assert (both["calls"], both["calls_with_wait"]["keystone"]) == (3, 1)
    assert both["cpu_us"] + sum(both["waits_us"].values()) == both["time_us"] + 1000


@pytest.mark.parametrize(
    ("wait", "why"),
    [
        ("keystone", "dearer calls (Keystone)"),
        ("pool", "dearer calls (database pool)"),
        ("queue", "same, queued longer"),
    ],
)
def test_against_names_the_wait_that_grew(top, wait, why):
    text, document = top([GET] * 9, [waited(GET, **{wait: 80_000})] * 9, "--against")
    assert why in text and "+80 ms for each" in text
    for change in (document["total"]["change"], document["rows"][0]["change"]):
        assert change["grown_wait"] == wait
        assert sum(change["waits_per_call_us"].values()) == 80_000


def test_more_calls_make_no_wait_grow(top):
    text, document = top([GET] * 3, [waited(GET, keystone=500)] * 30, "--against")
    assert document["total"]["change"]["grown_wait"] is None and "wait that grew" not in text


def stalled(request, number, seconds, kept_in=None):
    trace_id = f"{number:032x}" if kept_in else ""
    if kept_in:
        (kept_in / f"{trace_id}.json").touch()
    return waited(request, database=round(seconds * 1e6))._replace(
        request_id=f"req-{number}",
        started_us=START * 10**6,
        trace_id=trace_id,
        slow=True,
        dropped=not kept_in,
    )


def test_top_leads_to_the_very_request_days_later(host, top, tmp_path):
    traces = tmp_path / "traces"
    host.count(START, stalled(PUT, 1, 12, traces), stalled(PUT, 2, 20))
    for hour in range(3):
        later = stalled(PUT, 10 + hour, 7 / 2**hour, traces)._replace(slow=False)
        host.count(START + 3600 * hour + 30, later, *(stalled(GET, n, 30) for n in range(100, 200)))
    host.merge()
    for tier in ("5s", "5m", "1h"):
        shutil.rmtree(host.root / tier)
    text, document = top([], [], "--operation", PUT.operation)
    dropped, kept = document["slowest"]
    assert (dropped["request_id"], dropped["command"]) == ("req-2", None)
    assert (kept["at"], kept["project"], kept["wait"]) == (START, "beta", "database")
    command = f"neutron-perf explain {traces} req-1"
    assert kept["command"] == document["rows"][0]["command"] == command
    assert document["story"]["command"] == command and text.count(command) == 1
    assert (document["slow_requests"], document["slow_dropped"]) == (2, 1)
    assert "2 slow calls in all, of which the budget dropped the traces of 1" in text
    assert len(top([], [])[1]["slowest"]) == MAX_SLOW


def test_a_stall_that_left_no_trace_does_not_lead_to_a_healthy_request(top, tmp_path):
    healthy = stalled(PUT, 2, 0, tmp_path / "traces")._replace(slow=False)
    _, document = top([PUT] * 9, [stalled(PUT, 1, 12), *[healthy] * 8], "--against")
    assert (document["story"]["operation"], document["story"]["command"]) == (PUT.operation, None)


def test_a_slow_request_whose_trace_has_expired_gets_no_command(top, tmp_path):
    request = stalled(PUT, 1, 12, tmp_path / "traces")
    next((tmp_path / "traces").iterdir()).unlink()
    text, document = top([], [request])
    assert document["slowest"][0]["command"] is None and "req-1 (its trace is gone)" in text


def coded(request, *code, weight=0):
    cpu_us = 10_000 + sum(entry[3] for entry in code)
    return request._replace(code=code, code_weight=weight, cpu_us=cpu_us, time_us=cpu_us + 6000)


AUDIT, BIND = ("callback audit", "callback"), ("ovs.bind_port", "driver")


@pytest.mark.parametrize(
    ("audit", "cause"),
    [((1, 24_000), "dearer calls"), ((50, 25_000), "more calls in each request")],
)
def test_code_names_the_function_that_got_dearer_not_one_that_is_called_more(top, audit, cause):
    binding = coded(PUT, (*BIND, 1, 9000))
    before = [coded(GET, (*AUDIT, 1, 500))] * 5 + [binding] * 5
    now = [coded(GET, (*AUDIT, *audit))] * 5 + [binding] * 500
    text, document = top(before, now, "--by", "code", "--against")
    causes = [(row["name"], row["kind"], row["change"]["cause"]) for row in document["rows"]]
    assert causes == [(*AUDIT, cause), (*BIND, "more requests")]
    assert document["rows"][0]["change"]["cpu_us"] == 5 * (audit[1] - 500)
    assert "callback audit (callback) now takes" in text


def test_another_mix_of_operations_makes_no_function_dearer(top):
    cheap, dear = coded(GET, (*AUDIT, 1, 100)), coded(PUT, (*AUDIT, 1, 9000))
    text, document = top([cheap] * 99 + [dear], [cheap] + [dear] * 99, "--by", "code", "--against")
    assert document["dearer_code"] is None and "No function costs" in text


def test_the_culprit_of_a_rise_in_cpu_comes_with_its_function(top):
    text, _ = top([coded(GET)] * 5, [coded(GET, ("logging", "logging", 90, 8000))] * 5, "--against")
    assert "logging (logging) now takes 8.0 ms of CPU in a request" in text


@pytest.mark.parametrize(("kind", "is_named"), [("logging", True), ("callback", False)])
def test_two_percent_more_cpu_names_only_logging(top, kind, is_named):
    before, now = (coded(GET, ("it", kind, calls, 10 * calls)) for calls in (1, 21))
    _, document = top([before] * 5, [now] * 5, "--by", "code", "--against")
    assert bool(document["dearer_code"]) == is_named


def test_sampled_code_is_scaled_and_is_unknown_without_a_sample(top):
    sampled = coded(GET, ("policy checks", "policy", 4, 2000), (*AUDIT, 1, 100), weight=7)
    rest = [coded(GET, (*AUDIT, 1, 100))] * 9
    text, document = top(rest, [sampled, *rest], "--by", "code", "--against")
    rows = {row["name"]: row for row in document["rows"]}
    policy = rows["policy checks"]
    assert (policy["cpu_us"], policy["calls"], policy["sampled"]) == (20_000, 40, True)
    assert (policy["before"]["cpu_us"], policy["change"]["cause"]) == (None, "not known")
    assert (rows[AUDIT[0]]["cpu_us"], rows[AUDIT[0]]["sampled"]) == (1000, False)
    assert "sample: 1 call of 10" in text


def test_the_page_has_the_rows_of_code(top, tmp_path):
    page = tmp_path / "pages" / "top.html"
    page.parent.mkdir()
    top([coded(GET)], [coded(GET, (*AUDIT, 1, 9000))], "--by", "code", "--against", "--html", page)
    assert "callback audit (callback) now takes" in page.read_text()


def test_code_cannot_be_filtered_by_project(host, capsys):
    host.count(START, GET)
    assert main(["top", str(host.folder), "--by", "code", "--project", "alpha"]) == 2
    assert "the only filter is --operation" in capsys.readouterr().err
