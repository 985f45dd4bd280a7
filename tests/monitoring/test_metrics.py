import random
import socket
import time

import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from neutron_perf.cli.main import main
from neutron_perf.counters import tally
from neutron_perf.counters.model import (
    FIELDS,
    MANY_FILTERS,
    MAX_NAME_BYTES,
    MAXIMA,
    TABLES,
    WAITS,
    Counted,
)
from neutron_perf.counters.prometheus.metrics import FolderCollector
from neutron_perf.counters.prometheus.names import COUNTING_PROBES, METRICS
from neutron_perf.counters.store import layout
from neutron_perf.counters.store.reader import CounterFolder
from neutron_perf.probes.catalog import SERVER_PROBES
from neutron_perf.traces.probes_off import unknown_counts, unseen_work
from tests.counters.simulated_counters import DAY, EVER, Host, blind
from tests.monitoring.prometheus import MONITORING, get, metrics, store

# docs/how-to/prometheus.md promises these.
MOST_SERIES, MOST_SERIES_WITH_PROBES_OFF, MOST_BYTES = 90_000, 135_000, 60 * 2**20


def scraped(url):
    families = text_string_to_metric_families(get(url).text)
    return [sample for family in families for sample in family.samples]


def values(samples, name):
    return [sample.value for sample in samples if sample.name == f"neutron_perf_{name}"]


def test_it_serves_on_loopback_through_a_folders_life(tmp_path, capfd):
    with metrics(tmp_path) as url:
        assert url.startswith("http://127.0.0.1:")
        assert values(scraped(url), "last_count_timestamp_seconds") == [0]

        client = 'a "b"\\\n\udc80'
        store(tmp_path, time.time(), [Counted("GET /", client=client, time_us=1_500_000)] * 2)
        samples = scraped(url)
        assert values(samples, "requests_total") == [2]
        assert values(samples, "time_seconds_total") == [3]
        assert values(samples, "request_duration_seconds_bucket") == [0] * 8 + [2] * 7
        assert {"client": 'a "b"\\\n\\udc80'} in [sample.labels for sample in samples]

        (tmp_path / layout.ROOT / layout.TOTAL).write_text("torn")
        for _ in range(2):
            assert [(s.name, s.value) for s in scraped(url)] == [
                ("neutron_perf_folder_problems", 1)
            ]
    assert capfd.readouterr().err.count("total.zip is damaged") == 1


def test_every_figure_that_adds_up_has_a_metric():
    served = {field for metric in METRICS["operations"] for field in metric.fields}
    assert served == set(FIELDS[MAXIMA:])


def fullest(*names, statement, code, kind, event):
    """A request that needs every series that it can."""
    waits = dict.fromkeys(WAITS, 1)
    sql, codes = [(statement, 1, 1, 1, 1)], [(code + end, kind, 1, 1) for end in "ab"]
    return Counted(*names, time_us=99, sql=sql, waits_us=waits, code=codes, events={event: 1})


def test_series_are_bounded_whatever_callers_send(tmp_path):
    def named(n):
        more = {"statement": f"SELECT {n}", "code": f"f{n}", "kind": "driver", "event": f"e{n}"}
        request = fullest("GET /", f"f{n}", f"p{n}", f"c{n}", **more)
        return request, request._replace(waits_us={})

    for start in (0, 1100):
        store(tmp_path, time.time(), [each for n in range(1100) for each in named(start + n)])
    assert MOST_SERIES * 0.97 < len(samples_of(tmp_path)) <= MOST_SERIES


def scrape(folder):
    return generate_latest(FolderCollector(folder, pytest.fail))


def samples_of(folder):
    return [
        each for family in FolderCollector(folder, pytest.fail).collect() for each in family.samples
    ]


def test_a_scrape_has_its_bounds_with_the_longest_names_and_every_probe_off(tmp_path):
    def named(n):
        longest = {name: str(n).ljust(limit, "x") for name, limit in MAX_NAME_BYTES.items()}
        more = {name: longest[name] for name in ("statement", "code", "event")}
        more |= {"code": longest["code"][:-1], "kind": longest["code_kind"]}
        seen = fullest(*map(longest.get, TABLES["requests"]), **more)
        off = blind(seen, *SERVER_PROBES, eventlet=True)
        return seen, blind(seen, "orm"), off._replace(unknown=(*off.unknown, *WAITS))

    store(tmp_path, time.time(), [each for n in range(1100) for each in named(n)])
    text = scrape(tmp_path)
    assert MOST_SERIES < text.count(b"\nneutron_perf_") <= MOST_SERIES_WITH_PROBES_OFF
    assert MOST_BYTES * 0.7 < len(text) <= MOST_BYTES


def long_lists(count):
    dice, names = random.Random(1), [f"attribute_{n}" for n in range(300)]
    lists = (",".join(sorted(dice.sample(names, 100))) for _ in range(count))
    return [Counted("GET /v2.0/ports", each, time_us=1000) for each in lists]


def test_long_lists_of_filters_take_one_series(tmp_path):
    store(tmp_path, time.time(), long_lists(1000))
    assert len(scrape(tmp_path)) < 30_000
    assert sum(path.stat().st_size for path in tmp_path.rglob("*.zip")) < 20_000
    (served,) = (
        each for each in samples_of(tmp_path) if each.name == "neutron_perf_requests_total"
    )
    assert (served.labels["filters"], served.value) == (MANY_FILTERS, 1000)


def test_a_folder_that_an_earlier_release_let_grow_is_served_small_and_read_whole(
    tmp_path, monkeypatch
):
    host, requests = Host(tmp_path), long_lists(200)
    with monkeypatch.context() as earlier:
        earlier.setattr(tally, "bounded", lambda column, name: name)
        host.count(time.time(), *requests)
        host.merge()
        host.count(time.time(), *requests)
    total = host.root / layout.TOTAL
    assert total.stat().st_size > 50_000
    for _ in range(2):
        assert len(scrape(tmp_path)) < 30_000
        assert values(samples_of(tmp_path), "requests_total") == [400]
        rows = CounterFolder(tmp_path).read("operations", EVER, {}).rows
        assert set(rows) == {request[:2] for request in requests}
        host.merge()
    assert total.stat().st_size < 5000


def test_counts_from_the_future_do_not_hide_that_a_server_stopped(tmp_path):
    stopped = layout.SLOTS.start_of(time.time() - 3600)
    for moment in (stopped - 600, stopped + 365 * DAY, stopped):
        store(tmp_path, moment, [Counted("GET /")])
    assert values(samples_of(tmp_path), "last_count_timestamp_seconds") == [stopped]


def test_a_count_that_no_call_has_is_not_served(tmp_path):
    store(tmp_path, time.time(), [blind(Counted("GET /", statements=2, objects=3), "sql", "joins")])
    samples = samples_of(tmp_path)
    assert values(samples, "statements_total") == values(samples, "db_seconds_total") == []
    assert values(samples, "requests_without_sql_total") == [1]
    assert values(samples, "objects_total") == [3]
    reports = {each.labels["probe"]: each.value for each in samples if "probe" in each.labels}
    assert reports == dict.fromkeys(COUNTING_PROBES, 0) | {"sql": 1, "joins": 1}


def test_the_alert_and_the_dashboard_watch_each_probe_that_counts():
    counting = [
        name for name in sorted(SERVER_PROBES) if unknown_counts([name]) or unseen_work([name])
    ]
    assert tuple(counting) == COUNTING_PROBES
    for name in ("alerts.yaml", "dashboard.json"):
        assert "|".join(counting) in (MONITORING / name).read_text()


def test_bad_input_gets_one_line(tmp_path, capsys):
    for host in "ab":
        store(tmp_path / host, time.time(), [Counted("GET /")])
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, said in [
            ([tmp_path / "missing"], "does not exist"),
            ([tmp_path], "name one host's folder"),
            ([tmp_path / "a", "--port", taken.getsockname()[1]], "Address already in use"),
            ([tmp_path / "a", "--port", 70_000], "--port takes"),
            ([tmp_path / "a", "--listen", "everywhere"], "--listen"),
        ]:
            assert main(["metrics", *map(str, arguments)]) == 2
            (line,) = capsys.readouterr().err.splitlines()
            assert said in line
