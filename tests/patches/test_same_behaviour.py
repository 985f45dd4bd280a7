"""Stock and patched Neutron answer, store, publish and push the same."""

import pytest

from tests.conftest import new_vhost
from tests.patches.bulk_scenario import BulkScenario
from tests.patches.conftest import witnessed_lab
from tests.patches.scenario import Scenario
from tests.patches.twins import Twins

MUST_BE_SEEN = {
    *((token, status) for token in ("admin", "member") for status in (200, 400, 404, 409)),
    ("member", 403),
    ("callback", "subports.precommit_create"),
    ("callback", "subports.after_delete"),
    ("callback", "port.before_update"),
    ("callback", "port.provisioning_complete"),
    ("driver", "bind_port"),
    ("driver", "update_port_precommit"),
    ("driver", "update_port_postcommit"),
    ("cast", "port_update"),
    ("cast", "port_create_end"),
    ("cast", "port_update_end"),
    ("nova", "network-changed"),
    ("push", "Port"),
    ("push", "SubPort"),
}


def play(stock, patched, seed, steps):
    assert patched.patches and not stock.patches
    with Twins(stock, patched) as twins:
        scenario = Scenario(twins, seed)
        scenario.build()
        for _ in range(steps):
            scenario.step()
        scenario.list_everything()
        scenario.tear_down()
    assert MUST_BE_SEEN - twins.seen.keys() == set()


def test_seeded_requests(stock_lab, patched_lab):
    play(stock_lab, patched_lab, seed=1, steps=60)


def play_in_bulk(stock, patched, *parts):
    with Twins(stock, patched) as twins:
        scenario = BulkScenario(twins)
        for part in parts:
            part(scenario)
    assert twins.seen["chunked"]
    return twins.seen


def test_chunks_with_bad_ports(stock_lab, patched_lab):
    parts = BulkScenario.boot_with_a_failing_driver, BulkScenario.stop_at_an_unbindable_port
    assert play_in_bulk(stock_lab, patched_lab, *parts)["replayed"]


@pytest.mark.slow
def test_the_life_of_a_varied_trunk_with_l2population(database_url):
    settings = {"database": database_url, "mechanism_drivers": ["openvswitch", "l2population"]}
    with witnessed_lab(**settings) as stock, witnessed_lab(**settings, patched=True) as patched:
        seen = play_in_bulk(stock, patched, BulkScenario.live_a_varied_life)
    assert seen["cast", "add_arp_entry"] and seen["cast", "add_fdb_entries"]


@pytest.mark.slow
def test_many_seeded_requests_on_mariadb(database_url):
    with (
        new_vhost() as one,
        new_vhost() as other,
        witnessed_lab(database=database_url, transport=one) as stock,
        witnessed_lab(database=database_url, transport=other, patched=True) as patched,
    ):
        play(stock, patched, seed=2, steps=150)
