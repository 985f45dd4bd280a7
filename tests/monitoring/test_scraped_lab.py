"""A real Prometheus scrapes a real Neutron's counters, with the rules and the dashboard."""

import json
import math
import re
import time
import uuid
from pathlib import Path

import pytest

from neutron_perf.cli.main import main
from tests.export.samples import wait_for
from tests.lab.client import Api
from tests.monitoring.prometheus import (
    ALERTS,
    DASHBOARD,
    NEED_A_FAULT,
    RULES,
    as_grafana_sends,
    get,
    metrics,
    prometheus,
    promtool,
    query,
    series_of,
)

CLIENT = f"client-{uuid.uuid4().hex[:8]}"


@pytest.fixture(scope="module")
def scraped(lab, tmp_path_factory):
    """Prometheus's URL, that of the metrics, and the folder, after two rounds of requests."""
    folder = lab.counters_folder
    api = Api(lab, f"member:{uuid.uuid4().hex}")
    api.headers["User-Agent"] = f"{CLIENT}/1.0"
    with metrics(folder) as exporter:
        target = {"targets": [exporter.split("/")[2]]}
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(ALERTS)],
            "scrape_configs": [{"job_name": "neutron-perf", "static_configs": [target]}],
        }
        with prometheus(tmp_path_factory.mktemp("prometheus"), config) as url:
            wait_for(lambda: query(url, "up == 1"), 120)
            # A rate needs a series that rises after its first scrape.
            for calls in (5, 10):
                port = api.port_on_new_network()
                api.succeed("GET", f"ports?network_id={port['network_id']}")
                assert api.request("GET", f"ports/{uuid.uuid4()}").status_code == 404
                counted = f'neutron_perf_client_requests_total{{client="{CLIENT}"}} == {calls}'
                wait_for(lambda counted=counted: query(url, counted), 120)
            yield url, exporter, folder


def test_promtool_accepts_the_metrics(scraped):
    promtool("check", "metrics", text=get(scraped[1]).text)


def test_promtool_accepts_the_rules_and_each_fires_when_it_should():
    promtool("check", "rules", ALERTS)
    tests = Path(__file__).with_name("alerts_test.yaml")
    promtool("test", "rules", tests)
    tested = re.findall(r"alertname: (\w+)\n +exp_alerts", tests.read_text())
    assert tested == re.findall(r"alert: (\w+)", ALERTS.read_text())


def test_the_rules_read_series_that_exist_and_are_quiet(scraped):
    url = scraped[0]
    for rule in RULES:
        assert not query(url, rule["expr"]), rule["alert"]
        for series in () if rule["alert"] in NEED_A_FAULT else series_of(rule):
            assert query(url, series), (rule["alert"], series)


def test_every_query_of_the_dashboard_returns_data(scraped):
    url = scraped[0]
    panels = [panel for panel in DASHBOARD["panels"] if panel["type"] != "row"]
    for panel in panels:
        for target in panel["targets"]:
            found = query(url, as_grafana_sends(target["expr"]))
            assert any(math.isfinite(float(each["value"][1])) for each in found), panel["title"]
            for label in re.findall(r"\{\{(\w+)\}\}", target.get("legendFormat", "")):
                assert any(label in each["metric"] for each in found), (panel["title"], label)
    for variable in DASHBOARD["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        assert query(url, as_grafana_sends(series))[0]["metric"][label]


@pytest.mark.parametrize("by", ["operation", "project", "client"])
def test_top_gives_the_same_rows_from_prometheus_as_from_the_folder(scraped, capsys, by):
    url, _, folder = scraped

    def rows(*source):
        assert main(["top", *source, "--by", by, "--client", CLIENT, "--json"]) == 0
        keys = ("name", "calls", "errors", "time_us", "cpu_us", "statements", "rows", "objects")
        return [[row[key] for key in keys] for row in json.loads(capsys.readouterr().out)["rows"]]

    from_folder = rows(str(folder))
    assert sum(row[1] for row in from_folder) == 10
    assert rows("--prometheus", url) == from_folder


def test_top_draws_its_page_from_prometheus(scraped, tmp_path, capsys):
    page = tmp_path / "top.html"
    since = f"@{time.time() - 300:.0f}"
    assert main(["top", "--prometheus", scraped[0], "--since", since, "--html", str(page)]) == 0
    assert "POST /v2.0/ports" in capsys.readouterr().out
    assert "POST /v2.0/ports" in page.read_text()
