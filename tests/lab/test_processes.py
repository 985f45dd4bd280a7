"""What the supervisor says when a request to one of its children fails."""

import contextlib

import pytest

from neutron_perf.basics.errors import UserError
from neutron_perf.lab.process.processes import Supervisor


@pytest.fixture
def supervisor():
    with contextlib.closing(Supervisor()) as supervisor:
        yield supervisor


def test_a_death_that_shows_after_the_failure_is_named(supervisor, tmp_path):
    supervisor.start("api", ["sh", "-c", "sleep 0.3; exit 3"], tmp_path)
    with pytest.raises(UserError, match="ended with status 3"), supervisor.naming_deaths():
        raise UserError("connection refused")


def test_a_failure_stands_while_every_child_lives(supervisor, tmp_path):
    supervisor.start("api", ["sleep", "600"], tmp_path)
    with pytest.raises(UserError, match="connection refused"), supervisor.naming_deaths():
        raise UserError("connection refused")
