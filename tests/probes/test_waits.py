"""A wait that is planted in a request lands under its own name, though nobody asked for a trace."""

import time
from http.server import BaseHTTPRequestHandler, HTTPServer  # eventlet.wsgi rebinds http.server

import pytest

from neutron_perf.traces import tags as tag
from tests.cli.relay import serving
from tests.lab.client import Api
from tests.probes.split import Split, events_in
from tests.probes.traces import trace_of

pytestmark = pytest.mark.releases

# A wait gives up a part to the wait for a core, which a busy machine has at each wake-up.
MOST = 0.7


def plant(lab, action, times=1):
    split = Split(lab.counters_folder, Api(lab))
    for _ in range(times):
        split.request("POST", "networks", {"network": {"description": f"do:refuse {action}"}})
    return split


@pytest.fixture
def slow_service():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            time.sleep(0.4)
            self.send_error(503)

    server = HTTPServer(("127.0.0.1", 0), Handler)
    with serving(server):
        yield f"http://127.0.0.1:{server.server_port}"


def test_each_wait_lands_under_its_name(witnessed_lab, slow_service):
    planted = {
        "locks": ("lock any", 250_000),  # Its holder began to sleep a little before.
        "command": ("nap 0.4", 400_000),
        "http": (f"http {slow_service}", 400_000),
        "rpc": ("rpc_timeout", 900_000),
        "rest": ("sleep 0.4", 400_000),
        "retry": ("retry 3", 100_000),  # Only the first sleep has no jitter.
    }
    splits = {name: plant(witnessed_lab, action) for name, (action, _) in planted.items()}
    for name, split in splits.items():
        waits = split.waits()
        assert waits[name] >= MOST * planted[name][1], waits
        assert not any(waits[other] for other in planted.keys() - {name, "rest"}), waits
        assert waits["queue"] is not None
    events = events_in(witnessed_lab.counters_folder)
    assert events["placement_us"] >= MOST * 400_000
    assert events["placement_failures"] >= 1
    assert events["rpc_failures"] >= 1


def test_cpu_time_is_no_wait(witnessed_lab):
    split = plant(witnessed_lab, "burn 0.3")
    split.waits()
    assert split.usage.cpu_us >= 300_000


def test_waits_for_a_turn_are_not_put_down_to_the_database(witnessed_lab, admin):
    admin.succeed("GET", "agents")
    if trace_of(witnessed_lab, admin.trace_id).roots[0].process.tags[tag.CONCURRENCY] == "eventlet":
        waits = plant(witnessed_lab, "sleep 0").waits()
        assert (waits["gil"], waits["core"]) == (None, None)
        return
    plant(witnessed_lab, "share_core 0.1")  # From now on, the wait for a core is read.
    core = plant(witnessed_lab, "share_core 0.3")
    waits = plant(witnessed_lab, "share_gil 200").waits()
    assert waits["gil"] > 0
    assert waits["gil"] + (waits["core"] or 0) > max(waits["database"], waits["rest"]), waits
    assert core.waits()["core"] >= 150_000


def test_a_header_that_no_proxy_vouches_for_is_ignored(witnessed_lab):
    split = Split(witnessed_lab.counters_folder, Api(witnessed_lab))
    split.api.headers["X-Request-Start"] = f"t={time.time() - 3000:.3f}"
    split.request("GET", "agents")
    assert split.waits()["queue"] is not None  # and within what the client saw


def test_a_trace_holds_the_same_split(witnessed_lab, admin, do):
    do("refuse nap 0.2")
    (root,) = trace_of(witnessed_lab, admin.trace_id).roots
    waits = dict(pair.split("=") for pair in root.tags[tag.WAITS_US].split(","))
    assert int(waits["command"]) >= MOST * 200_000
