"""What top says in words must follow from the counters. They are simulated."""

import time

import pytest

from neutron_perf.cli.main import main
from neutron_perf.counters.model import Counted
from tests.cli.top_minutes import START, top_of
from tests.counters.simulated_counters import Host, blind

MB = 2**20
LIST = Counted("GET /v2.0/networks", "", "alpha", "nova", 0, 0, 18_600, 14_800, 2000, 4, 9, 9, 3)
PORTS = LIST._replace(operation="GET /v2.0/ports", project="beta", client="poller")


@pytest.fixture
def top(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")

    def run(before, now, *arguments):
        host = Host(tmp_path / str(time.monotonic_ns()), trace_stores=["file:///elsewhere"])
        return top_of(host, capsys, before, now, *arguments)

    return run


@pytest.mark.parametrize(
    ("dearer", "why", "parts"),
    [
        ({"cpu_us": 19_300}, "CPU", "CPU +4.5 ms, database 0.0 ms, waiting 0.0 ms"),
        ({"db_us": 6500}, "database", "CPU 0.0 ms, database +4.5 ms, waiting 0.0 ms"),
        ({}, "waiting", "CPU 0.0 ms, database 0.0 ms, waiting +4.5 ms"),
        ({"cpu_us": 16_800}, "waiting, CPU", "CPU +2.0 ms, database 0.0 ms, waiting +2.5 ms"),
        # The driver's CPU, which is inside the statements' time.
        ({"cpu_us": 19_300, "db_us": 6500}, "CPU", "CPU +4.5 ms, database 0.0 ms, waiting 0.0 ms"),
    ],
)
def test_a_rise_is_split_into_cpu_database_and_waiting(top, dearer, why, parts):
    text, document = top([LIST] * 9, [LIST._replace(time_us=23_100, **dearer)] * 9, "--against")
    assert f"dearer calls ({why})" in text and f"a call takes 4.5 ms longer: {parts}." in text
    assert document["rows"][0]["change"]["only_waits"] == ("CPU" not in why)


def test_the_advice_to_sample_says_how_a_running_server_takes_it_back(top):
    text, _ = top([LIST], [LIST])
    assert "include = GET /v2.0/networks" in text
    assert "write the old values back, such as `include =`" in text


def test_a_mean_that_one_call_raised_is_said_to_be_so(top):
    said = "Most of that rise is from one call"
    assert said in top([LIST] * 9, [*[LIST] * 8, LIST._replace(time_us=90_000)], "--against")[0]
    assert said not in top([LIST] * 9, [LIST._replace(time_us=30_000)] * 9, "--against")[0]


def test_calls_that_got_dearer_are_not_hidden_by_there_being_fewer(top):
    text, _ = top([LIST] * 9, [LIST._replace(time_us=3 * LIST.time_us)] * 3, "--against")
    assert "fewer but dearer calls (waiting)" in text


@pytest.mark.parametrize("against", [[], ["--against"]])
@pytest.mark.parametrize(
    ("sort", "costs", "said"),
    [
        ("memory", {"memory_bytes": 5 * MB}, "Its memory growth: 5 MB"),
        ("errors", {"errors": 1}, "Its errors: 1"),
        ("rows", {"rows": 900}, "Its rows: 900"),
        ("slowest", {"time_us": 90_000}, "Project beta made that call."),
    ],
)
def test_the_closing_advice_follows_the_sort(top, sort, costs, said, against):
    now = [*[LIST] * 20, PORTS._replace(**costs)]
    text, document = top([LIST, PORTS], now, "--sort", sort, *against)
    story = document["story"]
    assert (story["operation"], story["project"]) == (PORTS.operation, "beta")
    assert said in text


def test_nothing_is_blamed_for_what_nothing_has(top):
    text, document = top([LIST], [LIST], "--sort", "memory")
    assert document["story"] is None and "The counters hold no memory growth" in text


def test_a_jump_does_not_lead_to_the_trace_of_a_call_that_did_not_grow(top):
    now = [LIST._replace(memory_bytes=90 * MB), LIST._replace(trace_id="a" * 32, memory_bytes=4096)]
    _, document = top([LIST], now, "--sort", "memory")
    for lead in (document["story"], *document["memory_jumps"], *document["rows"]):
        assert lead["trace_id"] is None and lead["settings"]


def test_calls_without_a_project_are_not_said_to_be_spread_over_many(top):
    text, _ = top([LIST], [LIST, *[LIST._replace(project="")] * 9])
    assert "No project has most" not in text
    assert "alpha, accounts for 10 % of its time. Another 90 % has no project" in text


def test_a_rise_in_the_folded_row_is_not_called_calm(top):
    text, _ = top([LIST], [LIST, Counted("other", "other", time_us=10**7)], "--against")
    assert "No operation takes" not in text and 'summed as "other" stand out' in text


def test_statements_are_not_sorted_by_what_they_lack(top):
    now = [LIST._replace(sql=[("SELECT a", 1, 5, 1, 1), ("SELECT b", 1, 50, 1, 1)])]
    text, document = top(now, now, "--by", "statement", "--sort", "cpu")
    assert "cannot be sorted by cpu" in text and "Statements by time" in text
    assert document["rows"][0]["name"] == "SELECT b"


def test_a_threads_row_leads_to_its_request(top):
    thread = LIST._replace(operation=f"thread push for {LIST.operation}", time_us=10**6)
    assert top([LIST], [thread])[1]["story"]["settings"]["include"] == LIST.operation
    traced = LIST._replace(filters="name", trace_id="a" * 32)
    assert top([LIST], [thread, traced])[1]["story"]["trace_id"] == "a" * 32


def test_counts_of_a_probe_that_was_off_are_not_zero(top):
    text, document = top([LIST], [blind(LIST, "sql")] * 3)
    assert "15 ms ? ? ? 9 3" in text and "the sql probe was off for 3 of 3 calls" in text
    assert document["probes_off"] == ["sql"]
    for figures in (document["total"], document["rows"][0]):
        assert [figures[key] for key in ("statements", "rows", "db_us")] == [None] * 3
        assert (figures["objects"], figures["calls_without_sql"]) == (27, 3)


def test_one_blind_worker_makes_no_call_look_cheaper(top):
    text, document = top([LIST], [LIST, blind(LIST._replace(statements=1), "sql")])
    assert "15 ms 2.0 ms 4 9 9 3" in text
    assert document["total"]["statements"] is None
    assert document["total"]["means_of_known"]["statements"] == 4


def test_database_time_that_is_not_known_is_not_called_waiting(top):
    text, document = top([LIST], [blind(LIST._replace(time_us=50_000), "sql")], "--against")
    assert "dearer calls (not known)" in text and "waiting" not in text
    assert not document["rows"][0]["change"]["only_waits"]


def test_statements_that_were_not_counted_are_not_gone(top):
    ran = LIST._replace(sql=[("SELECT networks", 4, 2000, 9, 9)])
    _, document = top([ran], [blind(ran, "sql")], "--against", "--by", "statement")
    change = document["rows"][0]["change"]
    assert (change["cause"], change["time_us"]) == ("not known", None)


def test_calls_that_were_not_counted_are_not_fewer(top):
    sync = Counted("rpc sync", time_us=1000)
    text, document = top([LIST, sync] * 9, [LIST, blind(sync, "http")], "--against")
    causes = {row["name"]: row["change"]["cause"] for row in document["rows"]}
    assert causes == {LIST.operation: "not known", "rpc sync": "fewer calls"}
    assert "API requests may be missing" in text and "No operation takes" not in text


@pytest.fixture
def page(tmp_path, capsys, monkeypatch):
    """Of an hour and the one a day before, from the requests of each of their minutes."""

    def run(requests_at):
        host = Host(tmp_path / "counters")
        for minute in (*range(-1440, -1380, 5), *range(0, 60, 5)):
            host.count(START + 60 * minute, *requests_at(minute))
        words = ["--since", START, "--until", START + 3600, "--against", "1d"]
        assert (
            main(list(map(str, ["top", host.folder, *words, "--html", tmp_path / "a.html"]))) == 0
        )
        return (tmp_path / "a.html").read_text()

    with monkeypatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield run
    time.tzset()


def test_the_page_says_when_a_change_began(page):
    dear = LIST._replace(time_us=60_000)
    html = page(
        lambda minute: [dear if minute >= 20 else LIST, *[PORTS] * (9 if minute >= 0 else 1)]
    )
    began = "rose from 19 ms to 60 ms at about Sat 2024-10-05 00:20:00 UTC."
    assert f"{LIST.operation}: the time of a call {began}" in html
    between = "between Fri 2024-10-04 01:00:00 UTC and Sat 2024-10-05 00:00:00 UTC."
    assert f"{PORTS.operation}: calls a minute rose from 0.2 to 1.8, at some time {between}" in html
    assert "<tr><td>00:20</td><td>" in html  # values that need no pointer


def test_the_page_draws_no_unknown_count_and_invents_no_moment(page):
    html = page(lambda minute: [blind(LIST, "sql") if minute >= 20 else LIST])
    assert "No moment stands out" in html
    assert "Database rows a second, now" not in html and "a probe was off" in html
