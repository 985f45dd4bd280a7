"""top on simulated counters. test_top_on_neutron.py has the real ones."""

import json
import os
import pty
import select
import subprocess
import sys
import time

import pytest

from neutron_perf.cli.main import main
from neutron_perf.counters.model import Counted
from neutron_perf.counters.store import layout
from tests.counters.simulated_counters import DAY, MIDNIGHT, Host

PORTS, UPDATE, NETWORKS = "GET /v2.0/ports", "PUT /v2.0/ports/{id}", "GET /v2.0/networks"
NOON = MIDNIGHT + 7 * DAY + 12 * 3600
HOUR = ["--since", str(NOON), "--until", str(NOON + 3600)]
TRACE, EXPIRED = "a" * 32, "b" * 32
HOSTILE = "<img/src=x>\x1b[2J[bold]"


def request(operation, ms, filters="", project="alpha", client="nova", work=1, **more):
    sql = [(f"SELECT {operation.split('/')[2]}", 2 * work, 1000 * work, 10 * work, 5 * work)]
    costs = {"cpu_us": 5000, "db_us": 1000, "statements": 2, "rows": 10, "objects": 5}
    costs = {name: amount * work for name, amount in costs.items()}
    return Counted(operation, filters, project, client, time_us=ms * 1000, sql=sql, **costs, **more)


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """A week on, beta polls a list, updates wait behind it, and networks load more."""
    folder = tmp_path_factory.mktemp("top")
    (folder / "traces").mkdir()
    (folder / "traces" / f"{TRACE}-{0:016x}.json").touch()
    made = Host(folder / "counters", trace_stores=[f"file://{folder}/traces"])
    by_device = request(PORTS, 20, "device_id,fields")
    poll = request(PORTS, 300, project="beta", client="poller", work=30)
    earlier = [*[by_device] * 50, *[request(UPDATE, 100)] * 20, *[request(NETWORKS, 10)] * 10]
    made.count(NOON - 7 * DAY, *earlier, poll._replace(project="alpha", client="nova"))
    made.count(NOON, *[by_device] * 50, *[poll] * 19, *[request(UPDATE, 500)] * 19)
    made.merge()
    made.count(NOON + 1800, poll._replace(trace_id=TRACE, memory_bytes=80 * 2**20))
    made.count(NOON + 1800, request(UPDATE, 500, errors=1, trace_id=EXPIRED))
    made.count(NOON + 1800, *[request(NETWORKS, 50, client=HOSTILE, work=5)] * 10)
    return made


@pytest.fixture
def top(host, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "160")
    monkeypatch.delenv("NEUTRON_PERF_JAEGER_URL", raising=False)

    def run(*arguments, folder=host.folder):
        assert main(["top", str(folder), *HOUR, *map(str, arguments)]) == 0
        output = capsys.readouterr().out
        return json.loads(output) if "--json" in arguments else output

    return run


def calls(document):
    return [(row["name"], row["calls"]) for row in document["rows"]]


def test_rows_come_costliest_first_with_filter_names_apart(top):
    document = top("--json")
    assert document["format"] == 1
    assert calls(document) == [(UPDATE, 20), (PORTS, 20), (PORTS, 50), (NETWORKS, 10)]
    assert [row["filters"] for row in document["rows"]] == [[], [], ["device_id", "fields"], []]
    expected = {"errors": 1, "time_us": 10**7, "cpu_us": 10**5, "statements": 40, "rows": 200}
    assert expected.items() <= document["rows"][0].items()
    assert document["window"] == {"since": NOON, "until": NOON + 3600}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--by", "project"], [("alpha", 80), ("beta", 20)]),
        (["--by", "client", "--project", "alpha"], [("nova", 70), (HOSTILE, 10)]),
        (["--project", "b*"], [(PORTS, 20)]),
        (["--by", "project", "--operation", PORTS], [("beta", 20), ("alpha", 50)]),
        (["--by", "project", "--operation", PORTS, "--filters", ""], [("beta", 20)]),
        (["--by", "client", "--operation", f"{PORTS}?fields=id&device_id=x"], [("nova", 50)]),
        (
            ["--by", "statement", "--operation", "GET *"],
            [("SELECT ports", 1300), ("SELECT networks", 100)],
        ),
        (["--statement", "SELECT net*"], [(NETWORKS, 100)]),
        (["--sort", "objects", "--limit", "1"], [(PORTS, 20)]),
        (["--project", "nobody"], []),
    ],
)
def test_grouping_filters_and_order(top, arguments, expected):
    assert calls(top("--json", *arguments)) == expected
    assert (expected[0][0] if expected else "Nothing matches") in top(*arguments)


def test_against_tells_more_calls_from_dearer_ones_and_blames_the_one_that_works(top, host):
    document = top("--json", "--against", "7d")
    keys = ("cause", "time_us", "from_calls_us", "from_cost_us", "only_waits")
    changes = [(row["name"], *map(row["change"].get, keys)) for row in document["rows"]]
    assert changes == [
        (UPDATE, "dearer calls", 8_000_000, 0, 8_000_000, True),
        (PORTS, "more calls", 5_700_000, 5_700_000, 0, False),
        (NETWORKS, "dearer calls", 400_000, 0, 400_000, False),
        (PORTS, "same", 0, 0, 0, False),
    ]
    story = top("--against", "7d").partition("What changed most")[2]
    assert story.split("\n")[1] == PORTS
    assert f"{UPDATE} gained more, 8.0 s, but little of that is CPU" in story
    assert "Project beta accounts for 100 %" in story
    assert "Client poller accounts for 100 %" in story
    assert f"neutron-perf explain {host.folder.parent}/traces {TRACE}" in story
    assert "objects from 5 to 25" in top("--against", "7d", "--operation", NETWORKS)


def test_windows_of_unequal_length_are_compared_by_rate(top):
    """Counting began half-way through the earlier window."""
    arguments = ["--against", "7d", "--since", NOON - 3600]
    assert "multiplied by 2" in top(*arguments)
    assert top("--json", *arguments)["rows"][-1]["change"]["cause"] == "fewer calls"


def test_nothing_to_compare_with_is_said(top):
    document = top("--json", "--against", "30d")
    assert document["against"] is None and len(document["rows"]) == 4
    assert any("nothing is compared" in warning for warning in document["warnings"])


def test_every_row_leads_to_a_trace_that_exists_or_to_settings(top):
    update, poll, *_ = top("--json")["rows"]
    assert (poll["trace_id"], update["trace_id"]) == (TRACE, None)
    assert update["settings"]["include"] == UPDATE
    assert update["command"].endswith(f"--operation '{UPDATE}'")
    assert top("--json", "--by", "project")["rows"][0]["settings"]["projects"] == "alpha"
    assert top("--json", "--by", "client")["rows"][0]["settings"]["include"] == UPDATE
    assert top("--json", "--by", "statement")["rows"][0]["trace_id"] == TRACE
    in_jaeger = top("--json", "--jaeger", "http://jaeger.example:16686")["rows"][0]["command"]
    assert in_jaeger == f"neutron-perf explain --jaeger http://jaeger.example:16686 {EXPIRED}"


def test_a_lead_asks_only_for_what_sampling_and_traces_can_give(top, tmp_path):
    uuid = "ab" * 16
    made = Host(tmp_path, trace_stores=[f"file://{tmp_path}"])
    made.count(NOON, Counted("GET /healthcheck", time_us=9), Counted(PORTS, "", uuid, time_us=5))
    made.count(NOON + 5, Counted(PORTS, "", "no-uuid", time_us=1))
    assert top("--json", folder=tmp_path)["rows"][0]["settings"]["exclude"] == ""
    _, real, odd = top("--json", "--by", "project", folder=tmp_path)["rows"]
    assert real["command"] == f"neutron-perf explain {tmp_path} --project {uuid}"
    assert odd["command"] == f"neutron-perf explain {tmp_path}"
    assert odd["settings"]["projects"] == "no-uuid"


def test_a_jump_in_memory_names_its_operation(top):
    assert f"{PORTS} made a worker grow by 80 MB in one call" in top()
    assert [(row["name"], row["trace_id"]) for row in top("--json")["memory_jumps"]] == [
        (PORTS, TRACE)
    ]


def test_a_filters_total_is_exact_even_where_its_details_were_folded(top, tmp_path):
    crowded = Host(tmp_path)
    count = layout.DAYS.joint_series + 1000
    crowd = [Counted(f"GET /{n % 50}", "", f"p{n % 499}", "c", time_us=n) for n in range(count)]
    crowded.count(NOON, *crowd)
    crowded.merge()
    document = top("--json", "--project", "p0", folder=tmp_path)
    assert document["total"]["calls"] == len(crowd[::499])
    assert "other" in dict(calls(document))
    crossed = top("--json", "--project", "p0", "--client", "c", folder=tmp_path)
    assert any("may match the filters" in warning for warning in crossed["warnings"])


def test_the_folded_row_is_picked_by_the_name_that_the_table_shows(top, tmp_path):
    crowded = Host(tmp_path)
    crowded.count(NOON, *(Counted(PORTS, "", "p", f"c{n}", time_us=n) for n in range(300)))
    crowded.merge()
    assert "(other)" in top("--by", "client", folder=tmp_path)
    assert top("--json", "--by", "client", "--client", "(other)", folder=tmp_path)["total"]["calls"]


def test_callers_text_stays_text_and_the_page_needs_no_network(top, tmp_path):
    printed = top("--by", "client", "--against", "7d", "--html", tmp_path / "top.html")
    assert "\x1b" not in printed and "[bold]" in printed
    page = (tmp_path / "top.html").read_text()
    assert "<img" not in page and "&lt;img" in page
    assert "http://" not in page and "https://" not in page
    assert "Calls a minute, before" in page and 'title="poller: ' in page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--since", "whenever"], "is not a time"),
        (["--since", "1h", "--until", "2h"], "must be earlier"),
        (["--since", "2999-01-01", "--until", "2999-01-02"], "in the future"),
        (["--against", "7"], "not a length of time"),
        (["--against", "9999w"], "before 1970"),
        (["--by", "statement", "--project", "beta"], "counted by operation"),
        (["--limit", "-1"], "0 for all"),
        (["--html", "counters.zip"], "name of the page"),
        (["--live", "--json"], "cannot go with"),
        (["--live"], "needs a terminal"),
        (["--prometheus", "http://prometheus.example"], "not both"),
        (["/no/such/folder"], "does not exist"),
        ([__file__], "Not a directory"),
        ([os.path.dirname(__file__)], "holds no counters"),
    ],
)
def test_bad_input_gets_one_line(host, capsys, arguments, message):
    assert main(["top", str(host.folder), *arguments]) == 2
    assert message in capsys.readouterr().err


def test_the_live_view_follows_new_counts_and_keys(tmp_path):
    live = Host(tmp_path)
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "neutron_perf", "top", tmp_path, "--live", "--since", "1h"]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100", "LINES": "30"}
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, env=environment) as process:

        def wait_for(text):
            screen, deadline = b"", time.monotonic() + 60
            while text.encode() not in screen:
                assert time.monotonic() < deadline and select.select([ours], [], [], 60)[0], screen
                screen += os.read(ours, 65536)

        try:
            wait_for("Nothing was counted")
            live.count(time.time() - 10, request(PORTS, 20))
            os.write(ours, b"p")
            wait_for("1. alpha")
            os.write(ours, b"q")
            wait_for("\x1b[?1049l")  # the terminal's own screen is back
            assert process.wait(60) == 0
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
