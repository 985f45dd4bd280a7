"""A simulated hour of five hosts must read the same from a real Prometheus as from folders."""

import json
import random
import shutil
import time

import pytest

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.login import Login
from neutron_perf.basics.times import format_time
from neutron_perf.cli.main import main
from neutron_perf.counters.model import TABLES, WAITS, Counted, Usage, Window
from neutron_perf.counters.prometheus.reader import PrometheusSource
from neutron_perf.counters.store.reader import CounterFolders
from neutron_perf.counters.tally import summed
from tests.counters.simulated_counters import blind
from tests.export.receivers import free_port
from tests.monitoring.frontend import TENANT, TOKEN, frontend
from tests.monitoring.prometheus import (
    DASHBOARD,
    as_grafana_sends,
    prometheus,
    promtool,
    query,
    scrape,
    store,
)

START = (int(time.time()) // 3600 - 6) * 3600
MINUTES = range(0, 61, 2)  # of the scrapes; the requests come a minute before each
ODD = 'a"b\\c|.*(é\n{x}'
OUTAGES = {24: ("sql",), 26: ("orm", "sql"), 56: ("orm",)}  # by minute


def at(minute):
    return START + 60 * minute


def window(first, last):
    return Window(at(first), at(last))


def requests_at(minute, dice):
    # New projects keep turning up, and some operations are rare.
    for _ in range(8):
        operation = dice.choices(["GET /v2.0/ports", "rpc sync", "PUT /{id}"], [9, 9, 1])[0]
        project = dice.choice(["", "steady", f"new-{minute // 10}"])
        key = (operation, dice.choice(["", "device_id,fields"]), project, dice.choice(["cli", ODD]))
        time_us = int(10 ** dice.uniform(3, 9))
        figures = [dice.randrange(10**6) for _ in range(7)]
        sql = [(dice.choice(["SELECT ports", "COMMIT"]), 1 + figures[0], *figures[1:4])]
        made = Counted(*key, dice.random() < 0.2, dice.random() < 0.2, time_us, *figures, sql=sql)
        waits = {name: dice.randrange(999) for name in dice.sample(WAITS, 3)}
        made = made._replace(
            waits_us=waits if minute > 8 else None,  # as after an upgrade
            events={"pool_checkouts": figures[0]},
            code=[("policy checks", "policy", 2, figures[1]), ("logging", "logging", 1, 9)],
            code_weight=dice.choice([0, 10]),
        )
        yield blind(made, *OUTAGES.get(minute, ()))


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    root, dice, lines = tmp_path_factory.mktemp("fleet"), random.Random(12), []
    for minute in MINUTES:
        for host in ("steady", "gap", "late", "gone", "wiped"):
            if host == "wiped" and minute == 32:
                shutil.rmtree(root / host)
            if minute or host != "steady":
                store(root / host, at(minute - 1), list(requests_at(minute, dice)))
            (root / host).mkdir(exist_ok=True)
            unscraped = {"gap": 10 < minute < 50, "late": minute < 22, "gone": minute > 38}
            if not unscraped.get(host):
                job = "well" if host in ("steady", "gap") else "troubled"
                lines += scrape(root / host, at(minute), job=job, instance=host)
    lines += scrape(root / "empty", at(-60), job="clash", instance="x", project="cloud")
    (root / "samples").write_text("".join(lines) + "# EOF\n")
    promtool("tsdb", "create-blocks-from", "openmetrics", root / "samples", root / "data")
    with prometheus(root, {}) as url:
        yield url, root


def comparable(table, rows):
    """Without what Prometheus does not hold."""
    unknown = {"slowest_us": 0, "largest_growth_bytes": 0}
    unknown |= {} if table == "operations" else {"histogram": ()}
    return {key: Usage.from_row(row)._replace(**unknown) for key, row in rows.items()}


def assert_agree(source, folders, table, asked, true=None, where=None):
    theirs = CounterFolders(folders).read(table, true or asked, where or {}).rows
    assert theirs
    assert comparable(table, source.read(table, asked, where or {}).rows) == comparable(
        table, theirs
    )


@pytest.mark.parametrize(
    "table", [name for name in TABLES if name not in ("workers", "memory", "leaks")]
)
@pytest.mark.parametrize("minutes", [(0, 60), (6, 54)])
def test_each_table_is_the_folders_to_the_last_digit(fleet, table, minutes):
    url, root = fleet
    source = PrometheusSource(url, ["job=well"])
    assert_agree(source, [root / "steady", root / "gap"], table, window(*minutes))
    assert not source.warnings


@pytest.mark.parametrize(
    "where",
    [{"client": {ODD}}, {"project": {"", "new-3"}, "filters": {""}}, {"project": {"new-5"}}],
)
def test_filters_match_whole_names(fleet, where):
    url, root = fleet
    source = PrometheusSource(f"{url}/graph?g0.expr=up", ['instance="steady"'])
    assert_agree(source, [root / "steady"], "requests", window(0, 60), where=where)
    assert not source.read("requests", window(0, 60), {"project": {"new-.*", "new"}}).rows


@pytest.mark.parametrize(("host", "scraped"), [("late", (22, 60)), ("gone", (0, 38))])
def test_a_host_counts_from_its_first_scrape_to_its_last(fleet, host, scraped):
    url, root = fleet
    source = PrometheusSource(url, [f"instance={host}"])
    assert_agree(source, [root / host], "operations", window(0, 60), window(*scraped))
    assert source.read("clients", window(0, 60), {}).covered == window(*scraped)


@pytest.mark.parametrize("minutes", [(2, 58), (6, 56), (50, 60)])
def test_a_frontend_that_rounds_range_queries_changes_nothing(fleet, minutes):
    url, root = fleet
    with frontend(url) as front:
        source = PrometheusSource(front, ["instance=steady"], Login(TENANT, TOKEN))
        assert_agree(source, [root / "steady"], "operations", window(*minutes))
        steps = source.timeline("clients", window(*minutes), {})
        whole = summed(pair for step in steps for pair in step.rows.items())
        assert whole == source.read("clients", window(*minutes), {}).rows
    assert not source.warnings


def test_top_sends_a_tenant_and_a_token(fleet, capsys, tmp_path):
    (token := tmp_path / "token").write_text(f"{TOKEN}\n")
    with frontend(fleet[0]) as front:
        words = ["top", "--prometheus", front, "--label", "instance=steady", "--json"]
        words += ["--since", format_time(at(2)), "--until", format_time(at(58))]
        assert main(words) == 2
        assert "HTTP 401: no org id; give a tenant with --tenant" in capsys.readouterr().err
        assert main([*words, "--tenant", TENANT, "--token-file", str(token)]) == 0
    assert json.loads(capsys.readouterr().out)["total"]["calls"] == 8 * 28


def test_hosts_that_miss_part_of_the_window_are_named(fleet):
    source = PrometheusSource(fleet[0])
    source.read("clients", window(0, 60), {})
    said = sorted(warning.rsplit(" ", 1)[0] for warning in source.warnings)
    assert said == [f"Prometheus has no counters of {end}" for end in ("gone after", "late before")]


def test_an_emptied_folder_starts_again_from_zero(fleet):
    rows = PrometheusSource(fleet[0], ["instance=wiped"]).read("clients", window(20, 60), {}).rows
    assert sum(Usage.from_row(row).calls for row in rows.values()) == 8 * 20


def test_the_timeline_adds_up_to_the_table(fleet):
    source = PrometheusSource(fleet[0], ["job=well", "instance=steady", "instance=gap"])
    steps = source.timeline("projects", window(0, 60), {})
    assert (steps[0].covered.since, steps[-1].covered.until) == window(0, 60)
    whole = summed(pair for step in steps for pair in step.rows.items())
    assert whole == source.read("projects", window(0, 60), {}).rows
    assert not any(("new-5",) in step.rows for step in steps if step.covered.until < at(50))


@pytest.mark.parametrize(
    ("minutes", "reports"), [((0, 22), {}), ((22, 24), {"sql": 1}), ((0, 60), {"sql": 2, "orm": 2})]
)
def test_probes_that_were_off_are_those_of_the_folder(fleet, minutes, reports):
    url, root = fleet
    for source in (PrometheusSource(url, ["instance=steady"]), CounterFolders([root / "steady"])):
        assert source.probes_off(window(*minutes)) == reports


@pytest.mark.parametrize("title", ["Statements per call", "Rows per call", "ORM objects per call"])
def test_the_dashboard_has_a_gap_while_a_probe_is_off(fleet, title):
    (panel,) = (each for each in DASHBOARD["panels"] if each["title"] == title)
    expression = as_grafana_sends(panel["targets"][0]["expr"])

    def operations(minute):
        return {
            each["metric"]["operation"] for each in query(fleet[0], expression, time=at(minute))
        }

    assert "rpc sync" in operations(20) - operations(30)


def test_a_window_without_scrapes_says_so(fleet):
    source = PrometheusSource(fleet[0])
    assert not source.read("clients", window(120, 180), {}).rows
    assert "does it scrape" in source.warnings[0]


def test_a_target_label_that_hides_ours_is_refused(fleet):
    with pytest.raises(UserError, match="label 'project'"):
        PrometheusSource(fleet[0]).read("projects", window(-60, -58), {})


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("prometheus:9090", "must look like"),
        ("http://127.0.0.1:port", "must look like"),
        ("http://me:secret@127.0.0.1:{closed}", "Connection refused"),
        ("{real}/elsewhere", "sent no query result (HTTP 404)"),
    ],
)
def test_a_wrong_url_gets_one_line(fleet, capsys, url, said):
    assert main(["top", "--prometheus", url.format(real=fleet[0], closed=free_port())]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert said in line
    assert "secret" not in line


@pytest.mark.parametrize("label", ["east", "project=x", "a b=c", "__name__=up"])
def test_a_bad_label_is_refused(label):
    with pytest.raises(UserError, match="--label takes"):
        PrometheusSource("http://127.0.0.1", [label])
