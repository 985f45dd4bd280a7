"""What the flags ask for, and what that needs of a cloud."""

import pytest

from neutron_perf.cli.main import parse
from neutron_perf.workloads.runner.runner import plan_of


def plan(words):
    return plan_of(parse(["run", *words.split()]))


@pytest.mark.parametrize(
    ("flags", "sizes", "batch"),
    [
        ("", [1, 4, 16], 4),
        ("--batch 8", [1, 4, 16], 8),
        ("--batch 32", [1, 4, 16, 32], 32),
        ("--sizes 1,4,16", [1, 4, 16], 2),
        ("--sizes 4 --batch 32", [4], 4),
    ],
)
def test_a_trunks_flags_keep_their_meaning(flags, sizes, batch):
    chosen = plan(f"trunk {flags}")
    assert (chosen.sizes, chosen.batch) == (sizes, batch)


@pytest.mark.parametrize(
    ("words", "needs"),
    [
        ("trunk", {"network": 17, "subnet": 17, "port": 62, "trunk": 6, "server": 7}),
        (
            "subnet-router-create,netcreate-boot --times 4 --concurrency 2 --networks 3",
            {"router": 4, "network": 12, "subnet": 12, "port": 12, "server": 4},
        ),
        (
            "create-list-security-group --times 8 --concurrency 1",
            {"security_group": 8, "security_group_rule": 16},
        ),
        (
            "create-list-network,create-list-port --times 1 --concurrency 1",
            {"network": 2, "port": 1},
        ),
    ],
)
def test_the_most_that_a_run_holds_at_once(words, needs):
    assert plan(words).needs == needs
