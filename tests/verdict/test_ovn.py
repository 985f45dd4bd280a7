"""OVN's causes, on simulated counters."""

import dataclasses
import json

import pytest

from neutron_perf.cli.main import main
from neutron_perf.counters.model import BACKGROUND
from tests.verdict.simulated_cloud import START, UPDATE, Cloud

SINCE, UNTIL = 300, 330
IDL, UP, SLOW = BACKGROUND + "OVN northbound IDL", "ovsdb event PortUp", "ovsdb event Chassis"
ROUTERS = "POST /v2.0/routers"


@pytest.fixture
def cloud():
    """Calls that use OVN, with two updates a second, an event for each, and one new leader."""
    cloud = Cloud()
    for call in cloud.during(0, cloud.seconds, UPDATE):
        answer_us = round(call.waits["ovsdb"] * 1000)
        call.events.update(ovsdb_transactions=1, ovsdb_commands=3, ovn_northbound_us=answer_us)
        call.events.update(ovsdb_cpu_us=2000, idl_rows=600)
    cloud.add(0, cloud.seconds, 2, IDL)
    cloud.add(0, cloud.seconds, 2, UP)
    for call in cloud.during(0, cloud.seconds, IDL):
        call.events["idl_updates"] = 1
    cloud.during(100, 110, IDL)[0].events["ovsdb_reconnects"] = 1
    return cloud


@pytest.fixture
def top(cloud, tmp_path, capsys):
    def as_a_server_counts(counted):
        events = dict(counted.events)
        if counted.operation == IDL:
            cpu_us = events["idl_updates"] * 1000
            return type(counted)(IDL, cpu_us=cpu_us, events=events, is_call=False)
        lag = {"queue": events.pop("lag_us")} if "lag_us" in events else {}
        return counted._replace(waits_us=counted.waits_us | lag, events=events)

    def ask(*flags):
        if not (tmp_path / "host").exists():
            cloud.write(tmp_path / "host", edit=as_a_server_counts)
        window = "--since", START, "--until", START + cloud.seconds
        assert main(["top", *map(str, (tmp_path, *window, *flags))]) == 0
        out = capsys.readouterr().out
        return json.loads(out) if flags else " ".join(out.split())

    return ask


def wait(cloud, *, queued):
    for call in cloud.during(SINCE, UNTIL, UPDATE):
        call.waits["ovsdb"] += 400
        call.events.update(ovn_northbound_us=400_000, ovsdb_queue_us=400_000 * queued)


def slow_server(cloud):
    wait(cloud, queued=False)


def reconnects(cloud):
    wait(cloud, queued=False)
    for call in cloud.during(SINCE, UNTIL, IDL)[::10]:
        call.events["ovsdb_reconnects"] = 1


def flood(cloud):
    wait(cloud, queued=True)
    for call in cloud.during(SINCE, UNTIL, IDL):
        call.events["idl_updates"] = 100


def python(cloud):
    wait(cloud, queued=True)
    for call in cloud.during(SINCE, UNTIL, UPDATE)[::3]:
        other = dataclasses.replace(call, operation=ROUTERS, waits=call.waits.copy())
        other.waits["ovsdb"], other.events = 0, type(call.events)(ovsdb_cpu_us=300_000)
        cloud.calls.append(other)


def empty_ring(cloud):
    for call in cloud.during(SINCE, UNTIL, IDL):
        call.events["hash_ring_unowned"] = 1


def slow_handler(cloud):
    cloud.add(SINCE, UNTIL, 0.3, SLOW)
    for call in cloud.during(SINCE, UNTIL, SLOW):
        call.waits["rest"] = 2000
    for call in cloud.during(SINCE, UNTIL, UP):
        call.events["lag_us"] = 8_000_000


FAULTS = {
    ("slow-service", "ovn_northbound"): slow_server,
    ("ovsdb-reconnects", "ovsdb"): reconnects,
    ("idl-updates", "ovsdb"): flood,
    ("ovsdb-python", ROUTERS): python,
    ("empty-hash-ring", "hash_ring"): empty_ring,
    ("late-ovn-events", SLOW): slow_handler,
}


@pytest.mark.parametrize("expected", FAULTS, ids=lambda each: each[0])
def test_each_fault_gets_its_own_cause(cloud, top, expected):
    FAULTS[expected](cloud)
    [cause] = top("--json")["verdict"]["causes"]
    assert (cause["kind"], cause["subject"]) == expected
    assert cause["start"] - START == pytest.approx(SINCE, abs=15)
    assert cause["end"] - START == pytest.approx(UNTIL, abs=15)


def test_a_healthy_cloud_shows_its_counts_and_no_cause(cloud, top):
    found, text = top("--json"), top()
    calls, updates = (len(cloud.during(0, 590, name)) for name in (UPDATE, IDL))
    assert found["verdict"]["causes"] == []
    counts = found["ovsdb"]
    assert counts["ovsdb_commands"] == 3 * counts["ovsdb_transactions"] >= 3 * calls
    assert counts["idl_cpu_us"] == 1000 * counts["idl_updates"] >= 1000 * updates
    assert counts["operations"][UPDATE]["idl_rows"] == counts["idl_rows"]
    assert f"{UPDATE} had the most rows: 600 for each call" in text
    assert "had to connect again 1 time" in text
    assert "nobody" not in text
