"""What the supervisor says when one of its children fails, or takes too long."""

import contextlib
import socket
from pathlib import Path

import pytest

from neutron_perf.basics.errors import UserError
from neutron_perf.lab.backends import agent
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


@pytest.mark.parametrize(
    ("said", "reason"),
    [
        ("ValueError: no route\nretrying", "api.log says: ValueError: no route"),
        ("connecting", "api.log ends: connecting"),
    ],
)
def test_a_wait_that_runs_out_gives_the_reason(supervisor, tmp_path, said, reason):
    supervisor.start("api", ["sh", "-c", 'echo "$0"; exec sleep 600', said], tmp_path)
    supervisor.wait_until(supervisor.children["api"].log.read_text, "its first words")
    with pytest.raises(UserError, match=f"The API was not ready after 0.1 s; {reason}$"):
        supervisor.wait_until(lambda: False, "The API", "api", seconds=0.1)
    with pytest.raises(UserError, match=f"had not finished after 0.1 s; {reason}$"):
        supervisor.finish("api", 0.1)


def test_an_agent_that_never_answers_is_given_up(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(agent, "GRACE_SECONDS", 0)
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind("agent.sock")
        silent.listen()
        with pytest.raises(UserError, match=r"did not answer wait_until_idle in 0\.1 s"):
            agent.Agent(Path("agent.sock")).wait_until_idle(0.1)
