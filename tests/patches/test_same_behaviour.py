"""Stock and patched Neutron answer, store, publish and push the same."""

import pytest

from tests.conftest import new_vhost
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


@pytest.mark.slow
def test_many_seeded_requests_on_mariadb(database_url):
    with (
        new_vhost() as one,
        new_vhost() as other,
        witnessed_lab(database=database_url, transport=one) as stock,
        witnessed_lab(database=database_url, transport=other, patched=True) as patched,
    ):
        play(stock, patched, seed=2, steps=150)
