"""CPU time by code, in the counters and in compare, on real Neutron."""

import dataclasses
import re
import uuid
from collections import Counter

import paste.urlmap
import pytest
import webob.dec

from neutron_perf.compare.folders import compare_folders
from neutron_perf.compare.traffic import Traffic
from neutron_perf.counters.model import Usage
from neutron_perf.counters.store.reader import CounterFolder
from neutron_perf.lab import Lab
from neutron_perf.probes.base import Probe
from neutron_perf.probes.neutron import middleware
from neutron_perf.recording.code import cpu_by_code
from neutron_perf.recording.group import Group
from neutron_perf.recording.ledger import CURRENT, Ledger
from neutron_perf.recording.nodes import SpanLabel
from tests.lab.client import Api
from tests.probes.test_catching import client_named, counted
from tests.probes.traces import eventually, trace_of
from tests.probes.witness import burn

pytestmark = pytest.mark.releases

CREATE = "POST /v2.0/networks"


def spent(lab, operation, times, act):
    """Microseconds by function in so many calls, and in all."""

    def totals():
        tables = CounterFolder(lab.counters_folder).totals().tables
        rows = tables["code"].items()
        return Counter({key[0]: Usage.from_row(r).time_us for key, r in rows if operation in key})

    def flush(api, calls):
        name = api.headers["User-Agent"].partition("/")[0]
        eventually(lambda: sum(u.calls for u in counted(lab, "requests", name).values()) == calls)
        return sum(usage.cpu_us for usage in counted(lab, "requests", name).values())

    first, api = (client_named(lab, uuid.uuid4().hex) for _ in range(2))
    act(first)
    flush(first, 1)
    before = totals()
    for _ in range(times):
        act(api)
    whole = flush(api, times)
    return totals() - before, whole


def test_each_callback_has_its_own_cpu_time_in_every_request(witnessed_lab, do):
    used, _ = spent(witnessed_lab, CREATE, 3, lambda api: do("refuse nested 0.024", api))
    assert used["callback Witness.act"] == pytest.approx(3 * 24_000, rel=0.2)
    assert used["callback late_subscriber"] == pytest.approx(3 * 48_000, rel=0.2)


def test_logging_has_the_building_of_its_messages_and_leaves_their_lines(witnessed_lab, do):
    used, _ = spent(witnessed_lab, CREATE, 3, lambda api: do("refuse debug 20", api))
    assert used["logging"] > 3 * 20 * 1900 > 10 * used["callback Witness.act"]
    assert sum(u.calls for u in counted(witnessed_lab, "events", "debug_lines").values()) == 80
    log = witnessed_lab.logs["api"].read_text()
    assert re.search(r"the witness says hello", log)
    assert "process/logs.py" not in log


def test_every_kind_of_code_is_named_and_fits_in_the_whole(witnessed_lab, admin):
    port = admin.port_on_new_network()["id"]

    def update(api):
        api.update("port", port, name=uuid.uuid4().hex)

    used, whole = spent(witnessed_lab, "PUT /v2.0/ports/{id}", 40, update)
    assert used.keys() >= {
        "callback _ObjectChangeHandler.handle_event",
        "openvswitch.update_port_precommit",
        "port_security.process_update_port",
        "extend QosExtensionDriver.extend_port_dict",
        "extend TrunkPlugin._extend_port_trunk_details",
        "policy checks",
        "middleware NeutronKeystoneContext",
        "middleware TokenFilter",
        "middleware CORS",
    }
    assert 0.1 * whole < used.total() < 0.9 * whole
    assert sum(us for name, us in used.items() if name.startswith("middleware")) < 0.15 * whole


def test_middleware_of_any_shape_has_only_its_own_time(monkeypatch):
    def api(environ, start_response):
        burn(0.04)
        start_response("200 OK", [])
        return [b"answer"]

    def closure(app):
        def audit(environ, start_response):
            burn(0.02)
            return app(environ, start_response)

        return audit

    class Plain:
        def __init__(self, application):
            self._app = application

        def __call__(self, environ, start_response):
            burn(0.01)
            return self._app(environ, start_response)

    class Decorated(Plain):
        @webob.dec.wsgify
        def __call__(self, request):
            burn(0.03)
            return self._app

    monkeypatch.setattr(paste.urlmap.URLMap, "__setitem__", paste.urlmap.URLMap.__setitem__)
    middleware.install(probe := Probe("middleware"))
    probe.apply()
    url_map = paste.urlmap.URLMap()
    url_map["/"] = Plain(closure(Decorated(api)))
    url_map["/again"] = Plain(api)
    ledger = Ledger(SpanLabel("GET /", "api"), Group(100))
    ledger.code_weight, token = 1, CURRENT.set(ledger)
    try:
        assert webob.Request.blank("/").get_response(url_map).body == b"answer"
    finally:
        CURRENT.reset(token)
    used = {re.split(r"\W", name)[-1]: us for name, _, _, us in cpu_by_code(ledger)}
    assert used == pytest.approx({"Plain": 10_000, "audit": 20_000, "Decorated": 30_000}, rel=0.2)


def traffic(*sides):
    """Each side is a lab and what to do there. They take turns, so all meet the same machine."""
    apis, traces = [Api(lab, traced=True) for lab, _ in sides], [[] for _ in sides]
    for _ in range(13):
        for (lab, act), api, own in zip(sides, apis, traces, strict=True):
            act(api)
            own.append(trace_of(lab, api.trace_id))
    return [Traffic("traces", own[1:]) for own in traces]


def dearer(before, after):
    found = compare_folders(before, after)
    return found.failed, {change.function for each in found.operations for change in each.cpu}


def test_compare_names_the_callback_that_burns_and_passes_the_control(witnessed_lab, do):
    usual, again, burning = traffic(
        *((witnessed_lab, lambda api, s=seconds: do(f"burn {s}", api)) for seconds in (0, 0, 0.024))
    )
    assert dearer(usual, again) == (False, set())
    assert dearer(usual, burning) == (True, {"callback Witness.act"})


def test_compare_names_debug_logging(lab_settings):
    def updates(lab):
        port = Api(lab).port_on_new_network()["id"]
        return lab, lambda api: api.update("port", port, name=uuid.uuid4().hex)

    # Both are new, so that they differ in the one option, and not in their data or their age.
    quiet, debugging = (
        Lab(dataclasses.replace(lab_settings, config={"DEFAULT": {"debug": debug}}))
        for debug in (False, True)
    )
    with quiet, debugging:
        assert dearer(*traffic(updates(quiet), updates(debugging))) == (True, {"logging"})
