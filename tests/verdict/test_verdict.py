"""Each kind of cause on simulated counters, and healthy noise that must draw no alarm."""

import json

import pytest

from neutron_perf.cli.main import main
from neutron_perf.counters.model import WAITS
from neutron_perf.counters.top.verdict.cause import WAITED_FOR
from tests.verdict.simulated_cloud import LIST, START, TASK, UPDATE, Cloud

SINCE, UNTIL = 300, 330


@pytest.fixture
def top(tmp_path, capsys):
    def ask(cloud, *flags, since=0, **how):
        if not (tmp_path / "host").exists():
            cloud.write(tmp_path / "host", **how)
        window = "--since", START + since, "--until", START + cloud.seconds
        assert main(["top", *map(str, (tmp_path, *window, *flags))]) == 0
        return capsys.readouterr().out

    return ask


@pytest.fixture
def verdict(top):
    return lambda cloud, *flags, **how: json.loads(top(cloud, "--json", *flags, **how))["verdict"]


def named(found):
    return [(cause["kind"], cause["subject"]) for cause in found["causes"]]


def wait(name, ms, operation=None, since=SINCE, until=UNTIL, service=""):
    def fault(cloud):
        for call in cloud.during(since, until, operation):
            call.waits[name] += ms
            call.events.update({f"{service}_us": ms * 1000} if service else {})

    return fault


def further_database(cloud, since=SINCE, until=UNTIL, ms=8):
    for call in cloud.during(since, until):
        call.each = {name: each + ms for name, each in call.each.items()}


def slower(statement, ms):
    def fault(cloud):
        for call in cloud.during(SINCE, UNTIL):
            if statement in call.each:
                call.each[statement] += ms

    return fault


def dearer_callback(cloud):
    for call in cloud.during(SINCE, UNTIL, UPDATE):
        call.code["sign"] = 24


def debug_logging(cloud):
    for call in cloud.during(SINCE, UNTIL):
        call.code["logging"], call.events["debug_lines"] = 5, 20


def uncached(**events):
    def fault(cloud):
        for call in cloud.during(SINCE, UNTIL):
            call.events.clear()
            call.events.update(token_validations=1, **events)
            call.waits["keystone"] = 90

    return fault


def failing(**events):
    def fault(cloud):
        for call in cloud.during(SINCE, UNTIL, UPDATE):
            call.errors = 1
            call.events.update(events)

    return fault


def on_galera(part, ms, **events):
    def fault(cloud):
        for call in cloud.during(SINCE, UNTIL, UPDATE):
            call.events.update(events)
            if part == "database":
                call.each["UPDATE ports"] += ms
            else:
                call.waits[part] += ms

    return fault


def more_cpu(cloud):
    for call in cloud.during(SINCE, UNTIL, UPDATE):
        call.cpu += 400


def more_statements(cloud):
    for call in cloud.during(SINCE, UNTIL, "GET /v2.0/networks"):
        call.runs["SELECT subnets"] += 300
        call.cpu += 300


def flood(cloud):
    cloud.add(SINCE, UNTIL - 10, 50, UPDATE, "greedy")


def poller(cloud):
    cloud.add(SINCE, UNTIL, 22, UPDATE, "eager")


def refused(cloud):
    cloud.add(SINCE, UNTIL, 6, UPDATE, "stubborn")
    for call in cloud.calls:
        call.refusals = int(call.project == "stubborn")


def small_pool(cloud):
    cloud.facts |= {"threads": 8, "pool_size": 2, "pool_overflow": 0}
    cloud.add(SINCE, UNTIL, 30)
    wait("pool", 300)(cloud)


FAULTS = {
    ("slow-service", "token_cache"): wait("token_cache", 100),
    ("slow-service", "keystone"): wait("keystone", 400),
    ("slow-service", "ovsdb"): wait("ovsdb", 400, UPDATE),
    ("slow-service", "broker"): wait("broker", 400, UPDATE),
    ("slow-service", "rpc"): wait("rpc", 900, UPDATE),
    ("slow-service", "http"): wait("http", 900, UPDATE),
    ("lock", "locks"): wait("locks", 900, UPDATE),
    ("retries", "retry"): wait("retry", 500, UPDATE),
    ("starved-cpu", "core"): wait("core", 200),
    ("unnamed-wait", UPDATE): wait("rest", 500, UPDATE),
    ("database-latency", "database"): further_database,
    ("statement", "SELECT subnets"): slower("SELECT subnets", 60),
    ("statement", "UPDATE ports"): slower("UPDATE ports", 1500),
    ("dearer-code", "sign"): dearer_callback,
    ("debug-logging", "logging"): debug_logging,
    ("token-cache-down", "token_cache"): uncached(token_cache_failures=1),
    ("tokens-not-cached", "token_cache"): uncached(),
    ("errors", UPDATE): failing(),
    ("failing-service", "database"): failing(database_failures=1),
    ("cpu", UPDATE): more_cpu,
    ("more-work", "GET /v2.0/networks"): more_statements,
    ("busy-workers", UPDATE): flood,
    ("small-pool", "pool"): small_pool,
    ("heavy-caller", UPDATE): poller,
    ("refused-calls", UPDATE): refused,
    ("slow-service", "nova"): wait("http", 900, UPDATE, service="nova"),
    ("failing-service", "ovn_northbound"): failing(ovn_northbound_failures=1),
    ("commit-conflicts", "database"): on_galera(
        "retry", 500, commit_conflicts=1, database_failures=1
    ),
    ("flow-control", "database"): on_galera("database", 900, flow_control_us=850_000),
    ("database-failover", "database"): on_galera("pool", 2000, database_failovers=1),
}


@pytest.mark.parametrize(("seed", "cause"), list(enumerate(FAULTS)), ids=str)
def test_a_fault_that_is_over_is_named_alone_with_its_time(verdict, seed, cause):
    FAULTS[cause](cloud := Cloud(seed))
    found = verdict(cloud)
    assert (found["state"], named(found)) == ("recovered", [cause])
    times = [found["causes"][0][edge] - START for edge in ("start", "end")]
    assert times == pytest.approx([SINCE, UNTIL], abs=10)


@pytest.mark.parametrize("seed", range(12))
def test_healthy_noisy_traffic_draws_no_alarm(verdict, seed):
    rate, seconds = [(0.05, 3000), (1, 1800), (5, 600), (20, 300)][seed % 4]
    found = verdict(Cloud(seed, seconds, rate))
    assert (found["state"], found["causes"]) == ("healthy", [])


def test_a_burst_that_nobody_waits_for_is_only_mentioned(verdict):
    (cloud := Cloud()).add(SINCE, UNTIL, 15, LIST, "eager")
    found = verdict(cloud)
    assert found["state"] == "healthy"
    assert f"{LIST} of project eager" in " ".join(found["notes"])


def test_large_requests_are_no_fault(verdict):
    cloud = Cloud()
    for call in cloud.during(SINCE, UNTIL, "GET /v2.0/networks")[::15]:
        call.enlarge(400)
    found = verdict(cloud)
    assert found["state"] == "healthy"
    assert "slow because it was large" in " ".join(found["notes"])


def test_a_start_up_is_no_fault(verdict):
    cloud = Cloud()
    for call in cloud.during(SINCE, UNTIL)[:12]:
        call.cpu += 1200
        call.events["first_calls"] = 1
    found = verdict(cloud)
    assert found["state"] == "healthy"
    assert "as workers started" in " ".join(found["notes"])


def test_a_flood_of_a_new_operation_is_no_start_up(verdict):
    flood(cloud := Cloud())
    for call in cloud.during(SINCE, UNTIL, UPDATE)[:4]:
        call.events["first_calls"] = 1
    assert named(verdict(cloud)) == [("busy-workers", UPDATE)]


def test_an_idle_cloud_has_nothing_wrong(top, verdict):
    cloud = Cloud(seconds=60)
    cloud.add(60, 7200, 1 / 100, TASK)
    cloud.seconds = 7200
    assert verdict(cloud, since=3600)["state"] == "idle"
    assert "Nothing is wrong" in top(cloud, since=3600)


@pytest.mark.parametrize("part", ["rest", "database", "cpu"])
def test_one_stalled_request_is_named_by_its_id_and_time(verdict, part):
    cloud = Cloud()
    call = cloud.during(SINCE, UNTIL, UPDATE)[0]
    call.waits["rest"] += 8000 * (part == "rest")
    call.each["UPDATE ports"] += 8000 * (part == "database")
    call.cpu += 8000 * (part == "cpu")
    found = verdict(cloud)
    assert named(found) == [("stalled-request", f"req-{cloud.calls.index(call)}")]
    assert found["causes"][0]["start"] == pytest.approx(START + call.at, abs=0.1)


def test_a_stall_is_found_among_many_calls_and_in_long_steps(verdict):
    cloud = Cloud()
    cloud.during(SINCE, UNTIL, LIST)[0].waits["rest"] += 8000
    (cause,) = verdict(cloud, since=-86_400)["causes"]
    assert cause["kind"] == "stalled-request"


def test_five_seconds_are_found_in_an_hour(verdict):
    further_database(cloud := Cloud(seconds=3600), 1000, 1005, 10)
    (cause,) = verdict(cloud)["causes"]
    assert (cause["kind"], cause["start"]) == ("database-latency", START + 1000)


def test_a_lack_of_cpu_is_no_effect_of_a_slow_service(verdict):
    wait("keystone", 400)(cloud := Cloud())
    wait("core", 200)(cloud)
    assert named(verdict(cloud)) == [("slow-service", "keystone"), ("starved-cpu", "core")]


def test_a_queue_is_put_down_to_the_service_that_held_the_workers(verdict):
    wait("token_cache", 1500)(cloud := Cloud())
    (cause,) = verdict(cloud)["causes"]
    assert cause["subject"] == "token_cache" and "queue" in cause["effects"]
    assert "more workers are no cure" in " ".join(cause["evidence"])


@pytest.mark.parametrize(
    ("cores", "advice"), [(16, "from 4 to 8"), (6, "from 4 to 6"), (4, "would not help")]
)
def test_more_workers_are_advised_only_where_cores_allow(verdict, cores, advice):
    flood(cloud := Cloud(cores=cores))
    (cause,) = verdict(cloud, listen_limit=20)["causes"]
    assert cause["caller"] == {"operation": UPDATE, "project": "greedy", "client": "terraform"}
    assert cause["figures"]["queue_us"] > 1e6 and cause["figures"]["busy"] > 0.8
    assert advice in cause["advice"] and "listen = 1024" in cause["advice"]


def test_busy_workers_are_seen_where_the_queue_is_not(verdict):
    flood(cloud := Cloud())
    (cause,) = verdict(cloud, shows_queue=False, listen_limit=0)["causes"]
    assert (cause["kind"], cause["caller"]["project"]) == ("busy-workers", "greedy")
    assert "How long calls queued is not known" in " ".join(cause["evidence"])


def test_several_incidents_come_worst_first_and_one_goes_on(top, verdict):
    cloud = Cloud()
    wait("ovsdb", 400, UPDATE, 100, 120)(cloud)
    further_database(cloud, 400, 600)
    found = verdict(cloud)
    assert named(found) == [("database-latency", "database"), ("slow-service", "ovsdb")]
    assert [cause["goes_on"] for cause in found["causes"]] == [True, False]
    assert "Neutron was not healthy in this window." in top(cloud)


def test_a_fault_that_fills_the_window_is_told_by_the_time_before(verdict):
    further_database(cloud := Cloud(), 300, 600)
    for flags in ([], ["--against"]):
        assert named(verdict(cloud, *flags, since=300)) == [("database-latency", "database")]


def test_a_quiet_window_leads_to_an_incident_before_it(top, tmp_path, capsys):
    wait("keystone", 400)(cloud := Cloud())
    said = top(cloud, since=450)
    assert (
        "Nothing is wrong in this window" in said and "Keystone" in said.partition("before it")[2]
    )
    assert main(["top", str(tmp_path), *said.split()[-4:], "--json"]) == 0
    assert named(json.loads(capsys.readouterr().out)["verdict"]) == [("slow-service", "keystone")]


@pytest.mark.parametrize(
    ("kind", "facts", "fault"),
    [
        ("no-token-cache", {"token_cache": 0}, lambda cloud: None),
        ("small-pool", {"threads": 8, "pool_overflow": 0}, wait("pool", 200, None, 0, 600)),
        ("database-latency", {}, lambda cloud: further_database(cloud, 0, 600, 20)),
    ],
)
def test_a_fault_that_was_always_there_is_said(top, verdict, kind, facts, fault):
    fault(cloud := Cloud(**facts))
    assert [cause["kind"] for cause in verdict(cloud)["causes"]] == [kind]
    assert "All along: " in top(cloud)


@pytest.mark.parametrize(
    ("since", "until", "kind"), [(SINCE, UNTIL, "slow-service"), (0, 600, "slow-host")]
)
def test_the_one_host_that_is_worse_is_named(verdict, tmp_path, since, until, kind):
    for seed in (1, 2):
        Cloud(seed).write(tmp_path / f"peer{seed}")
    wait("http" if kind == "slow-host" else "token_cache", 300, None, since, until)(
        cloud := Cloud()
    )
    (cause,) = verdict(cloud)["causes"]
    assert (cause["kind"], cause["hosts"]) == (kind, ["host"])


def test_the_text_ends_with_it_the_page_begins_with_it_and_a_filter_has_none(top, tmp_path):
    further_database(cloud := Cloud())
    page = tmp_path / "top.html"
    last = " ".join(top(cloud, "--html", page).rpartition("\nVerdict\n")[2].split())
    assert last.startswith("Neutron had an incident") and last.endswith("needs tuning.")
    assert 0 < page.read_text().index('id="verdict"') < page.read_text().index('id="rows"')
    assert json.loads(top(cloud, "--json", "--project", "p1"))["verdict"] is None


def test_every_wait_has_words():
    assert set(WAITS) <= set(WAITED_FOR)
