"""Each real service in turn is slowed by a relay. No option of neutron-perf is set."""

from concurrent.futures import ThreadPoolExecutor

import oslo_messaging
import pytest
from oslo_config import cfg

from neutron_perf.counters.model import Usage
from neutron_perf.counters.store.reader import CounterFolders
from neutron_perf.traces import tags as tag
from neutron_perf.traces.trace_reader import read_traces
from tests.incidents.cloud import WORKERS, running_cloud
from tests.lab.client import Api
from tests.probes.split import Split, events_in, ever
from tests.probes.traces import eventually

pytestmark = pytest.mark.timeout(900)

LIST = ("GET", "subnetpools")
CREATE = ("POST", "networks", {"network": {}})


@pytest.fixture(scope="module")
def cloud(tmp_path_factory):
    with running_cloud(tmp_path_factory.mktemp("cloud")) as running:
        running.counters_folder = running.state_folder / "counters"
        yield running
        assert "probe o" not in running.logs["api"].read_text()


@pytest.fixture
def split(cloud):
    """Its token is new."""
    return Split(cloud.counters_folder, Api(cloud))


def assert_waited(split, name, planted_us):
    """A part of any wait may rightly have gone to those for a core and the GIL."""
    waits = split.waits()
    assert waits[name] + waits["gil"] + (waits["core"] or 0) >= 0.98 * planted_us, waits
    assert waits[name] >= planted_us / 2, waits


def kept_spans(cloud, response):
    def found():
        request_id = response.headers["X-OpenStack-Request-ID"]
        traces = read_traces(list(cloud.state_folder.glob("traces/*.json")))
        ours = (each for each in traces if each.roots[0].tags.get(tag.REQUEST_ID) == request_id)
        return next(ours, None)

    return eventually(found).spans


@pytest.mark.parametrize(
    ("service", "call", "wait", "span"),
    [
        ("memcached", LIST, "token_cache", "wait token cache"),
        ("keystone", LIST, "keystone", "HTTP GET identity"),
        ("northbound", CREATE, "ovsdb", "ovsdb transaction OVN_Northbound"),
        ("broker", ("POST", "subnetpools", {"subnetpool": {}}), "broker", "notify subnetpool"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_slow_service_is_named_in_the_counters_and_the_trace(
    cloud, split, service, call, wait, span
):
    with cloud.relays[service].slowed(1.1):
        response = split.request(*call)
    assert_waited(split, wait, 1_100_000)
    slowest = max(
        (each for each in kept_spans(cloud, response) if each.name.startswith(span)),
        key=lambda each: each.duration_us,
    )
    assert slowest.duration_us >= 1_000_000
    if call is not LIST:  # No line of Neutron's calls the middleware.
        assert tag.STACK in slowest.tags


def test_pings_and_rollbacks_are_the_databases_and_connecting_is_the_pools(cloud, split):
    with cloud.relays["database"].slowed(0.2):
        assert split.request(*LIST).ok
    split.waits()
    assert_waited(split, "database", (split.usage.statements + 2) * 200_000)

    again = Split(cloud.counters_folder, Api(cloud))
    with cloud.relays["database"].cut():
        pass
    with cloud.relays["database"].slowed(0.2):
        assert again.request(*LIST).ok
    assert_waited(again, "pool", 200_000)


def test_a_dead_memcached_shows_as_failures_and_validations(cloud, split):
    def gains():
        nonlocal events
        split.waits()
        before, events = events, events_in(cloud.counters_folder)
        names = ("cache_hits", "cache_misses", "cache_failures", "validations")
        return [events[f"token_{name}"] - before[f"token_{name}"] for name in names]

    events = events_in(cloud.counters_folder)
    for _ in range(4):
        split.request(*LIST)
    assert gains() == [3, 1, 0, 1]
    with cloud.relays["memcached"].cut():
        for _ in range(4):
            assert split.request(*LIST).ok
    assert gains() == [0, 4, 4, 4]


def test_with_the_queue_the_time_is_what_clients_saw(cloud, split):
    with cloud.relays["database"].slowed(0.4), ThreadPoolExecutor(3 * WORKERS) as clients:
        assert all(clients.map(lambda _: split.request(*LIST).ok, range(3 * WORKERS)))
    queued = split.waits()["queue"]
    assert queued >= 2 * WORKERS * 400_000
    assert split.usage.time_us + queued >= 0.8 * split.seen_us

    workers = CounterFolders([cloud.counters_folder]).workers(ever())
    (api,) = (each for each in workers if each.kind == "api")
    facts = {"processes": WORKERS, "threads": 1, "token_cache": 1, "debug": 0}
    assert api.facts.items() >= facts.items()
    assert api.facts.keys() >= {"pool_size", "pool_overflow", "cores", "listen_limit"}
    assert api.load.listen_peak >= WORKERS


def test_a_message_queues_for_a_thread(cloud):
    def handled():
        where = {"operation": ["rpc get_device_details"]}
        rows = CounterFolders([cloud.counters_folder]).read("operations", ever(), where).rows
        return next((use for use in map(Usage.from_row, rows.values()) if use.calls == 70), None)

    conf = cfg.ConfigOpts()
    conf([], default_config_files=[str(cloud.config_files[0])], default_config_dirs=[])
    transport = oslo_messaging.get_rpc_transport(conf)
    target = oslo_messaging.Target(exchange="neutron", topic="q-plugin")
    client = oslo_messaging.get_rpc_client(transport, target)
    with cloud.relays["database"].slowed(0.2):
        for _ in range(70):
            client.cast({"is_admin": True}, "get_device_details", device="none", host="any")
        transport.cleanup()
        usage = eventually(handled, 120)
    assert usage.waits_us["queue"] >= 200_000
    workers = CounterFolders([cloud.counters_folder]).workers(ever())
    (rpc,) = (each for each in workers if each.kind == "rpc")
    assert rpc.facts["threads"] == 64
    assert rpc.facts["processes"] >= 1
