"""The owner's handle on the simulated Open vSwitch agent."""

import contextlib
import json
import socket
from pathlib import Path
from typing import Any, NamedTuple

from neutron_perf.basics.errors import UserError
from neutron_perf.lab.config import AGENT_HOST

IDLE_SECONDS = 600
CALL_SECONDS = 3600  # an RPC call ends sooner by itself, at its own timeout
GRACE_SECONDS = 60  # for an answer that says why a wait has failed


class AgentError(UserError):
    """The agent could not do what was asked of it."""


class CallResult(NamedTuple):
    trace_id: str | None  # None without the plugin
    seconds: float
    result: Any


class Agent:
    """It plugs each compute port that is bound to its host, as if Nova had booted on it."""

    host = AGENT_HOST

    def __init__(self, control_socket: Path) -> None:
        self._control_socket = control_socket

    def is_ready(self) -> bool:
        return self._control_socket.exists()

    def wait_until_idle(self, timeout: float = IDLE_SECONDS) -> None:
        if not self._ask("wait_until_idle", timeout=timeout):
            raise TimeoutError(f"the simulated agent was still busy after {timeout:g} s")

    def failures(self) -> list[dict[str, str]]:
        """Its failed calls since the last reset, each with a call, an error and a resource."""
        return list(self._ask("failures"))

    def record(self) -> None:
        """Start a new list of the notifications that it receives."""
        self._ask("record")

    def notifications(self) -> list[dict[str, Any]]:
        return list(self._ask("notifications"))

    def pause(self) -> None:
        """Have it and the DHCP agent ignore ports and subports, so that only the server works."""
        self._ask("set_paused", paused=True)

    def resume(self) -> None:
        self._ask("set_paused", paused=False)

    def call(self, method: str, **arguments: object) -> CallResult:
        """Make one of the agents' RPC calls, in a trace of its own."""
        return CallResult(*self._ask("call", method=method, arguments=arguments))

    def tell(self, method: str, **arguments: object) -> None:
        """The same, with no trace and no answer."""
        self._ask("tell", method=method, arguments=arguments)

    def register(self, agent_type: str, *, host: str = AGENT_HOST, tunnel_ip: str = "") -> None:
        """Report an agent, such as an "L3 agent", so that its calls get answers."""
        self._ask("register", agent_type=agent_type, host=host, tunnel_ip=tunnel_ip)

    def answer_for_dhcp_agents(self, hosts: list[str]) -> None:
        """Take the notifications for agents that only the database knows."""
        self._ask("answer_for_dhcp_agents", hosts=hosts)

    def forget(self) -> None:
        self._ask("forget")

    def rewriting(self) -> contextlib.AbstractContextManager[None]:
        """For a block that writes to the lab's databases directly. Neutron is not to react."""
        return contextlib.nullcontext()

    def _ask(self, command: str, **arguments: object) -> Any:
        return ask(self._control_socket, "the simulated agent", command, arguments)


def ask(control_socket: Path, who: str, command: str, arguments: dict[str, Any]) -> Any:
    name = arguments.get("method", command)
    seconds = arguments.get("timeout", CALL_SECONDS) + GRACE_SECONDS
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(control_socket))
            connection.settimeout(seconds)
            connection.sendall(f"{json.dumps([command, arguments])}\n".encode())
            with connection.makefile("rb") as stream:
                error, answer = json.load(stream)
    except TimeoutError:
        raise AgentError(f"{who} did not answer {name} in {seconds:g} s") from None
    except (OSError, json.JSONDecodeError):
        raise AgentError(f"{who} has ended") from None
    if error:
        raise AgentError(f"{name} failed: {error}")
    return answer
