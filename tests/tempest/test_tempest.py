"""OpenStack's own API tests give the same results on stock, with our plugin, and patched."""

import pytest

from tests.patches.fallbacks import refuse_fallbacks, watch_patched_labs  # noqa: F401
from tests.tempest.cloud import run_tempest

SLICE = (
    "tempest.api.network.test_ports",
    "tempest.api.network.admin.test_ports",
    "neutron_tempest_plugin.api.test_trunk_details",
    "neutron_tempest_plugin.api.test_trunk_negative",
    "neutron_tempest_plugin.api.admin.test_shared_network_extension",
)
SERVERS = {
    "stock": {"plugin": False},
    "plugin": {"sample_rate": 0.5},  # so that both traced and untraced requests are tried
    "patched": {"plugin": False, "patched": True},
}


def differences(stock, other):
    missing = ["did not run", ""]
    return {
        name: (stock.get(name, missing), other.get(name, missing))
        for name in stock | other
        if stock.get(name, missing)[0] != other.get(name, missing)[0]
    }


@pytest.mark.parametrize(
    ("names", "least_passed"),
    [
        pytest.param(SLICE, 83, id="slice"),
        pytest.param(["tempest.api.network"], 227, id="tempest", marks=pytest.mark.slow),
        pytest.param(["neutron_tempest_plugin.api"], 645, id="plugin", marks=pytest.mark.slow),
    ],
)
@pytest.mark.usefixtures("patch_program")
def test_every_server_passes_and_fails_the_same_tests(names, least_passed, database_url, tmp_path):
    results = {
        server: run_tempest(names, tmp_path / server, database=database_url, **settings)
        for server, settings in SERVERS.items()
    }
    stock = results.pop("stock")
    assert sum(outcome == "passed" for outcome, _ in stock.values()) >= least_passed
    for server, outcomes in results.items():
        assert differences(stock, outcomes) == {}, server
