import dataclasses
from pathlib import Path

import pytest

from neutron_perf.lab import Lab
from tests.lab.client import Api
from tests.probes.traces import eventually


@pytest.fixture(scope="package")
def witnessed_lab(lab_settings, tmp_path_factory):
    counters = tmp_path_factory.mktemp("counters")
    settings = dataclasses.replace(
        lab_settings,
        service_plugins=(*lab_settings.service_plugins, "tests.probes.witness.Witness"),
        python_path=[Path(__file__).parents[2]],
        members_may_trace=False,
        config={
            "profiler": {"trace_sqlalchemy": True},
            # These tests count traces, and on a busy machine any request can be slow.
            "neutron_perf": {"counters_folder": counters, "keep_slower_than_ms": 0},
        },
    )
    with Lab(settings) as running:
        running.counters_folder = counters
        yield running
        log = running.logs["api"].read_text()
    assert "probe off" not in log
    assert "probe out" not in log


@pytest.fixture
def admin(witnessed_lab):
    return Api(witnessed_lab, "admin", traced=True)


@pytest.fixture
def do(admin):
    """Have the witness act inside a request."""

    def act(action, api=admin):
        return api.request("POST", "networks", {"network": {"description": f"do:{action}"}})

    return act


@pytest.fixture
def configure(witnessed_lab):
    """Change options in the file, as an operator would, and wait until the server has them."""

    applied = {}

    def changes():
        Api(witnessed_lab).request("GET", "extensions/request-tracing")
        return witnessed_lab.logs["api"].read_text().count("[neutron_perf] options changed")

    def change(**options):
        if options == applied:
            return
        applied.clear()
        applied.update(options)
        before = changes()
        witnessed_lab.configure({"neutron_perf": options})
        eventually(lambda: changes() > before)

    yield change
    change()
