"""However much a project can see, a small list costs it little more than on stock Neutron."""

import pytest

from neutron_perf.lab.client import Client
from neutron_perf.lab.data import tables
from neutron_perf.patching import indexes
from tests.patches.crowd import BY_MAC, OWNERS, SMALL_LISTS, Crowd
from tests.patches.test_who_sees_what import holding, same_list

NETWORKS = 1500
# A patch reads at most 201 ids first.
ALLOWANCE = {"statements": 1, "rows": 201, "objects": 0, "examined": 2 * 201}


@pytest.fixture(scope="module")
def without_indexes(labs_on_mariadb):
    url = labs_on_mariadb[1].database_url
    assert indexes.change("drop", url)
    yield labs_on_mariadb
    indexes.change("create", url)


@pytest.mark.parametrize("owner", OWNERS)
def test_a_small_list_does_not_pay_for_all_that_is_visible(without_indexes, owner):
    crowd, dearer = Crowd(owner, NETWORKS), {}
    with holding(without_indexes, crowd):
        for lab in without_indexes:
            with tables.opened(lab.database_url) as opened:
                opened.analyse(crowd.rows)
        for token, path in [*(("member", path) for path in SMALL_LISTS), ("admin", BY_MAC)]:
            assert len(same_list(without_indexes, token, path)[0]) <= 1
            stock, patched = (
                Client(lab.url, lab.headers(token)).request("GET", path, trace=True).timing
                for lab in without_indexes
            )
            dearer |= {
                (token, path, count): (stock[count], patched[count])
                for count, allowed in ALLOWANCE.items()
                if patched[count] > stock[count] + allowed
            }
    assert dearer == {}
