"""The agents' process, which runs with Neutron's Python: a thread for each simulated agent."""

import contextlib
import gc
import json
import os
import threading
import time
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import oslo_messaging
from neutron import objects
from neutron.agent.l2 import l2_agent_extensions_manager
from neutron.common import config
from neutron.conf import service as service_options
from neutron.conf.agent import common as agent_options
from neutron.conf.agent.database import agents_db as agents_db_options
from neutron_lib import rpc
from oslo_config import cfg

from neutron_perf.lab.config import ALIAS
from neutron_perf.lab.inside import config_arguments
from neutron_perf.workloads.agent_storm.agents import BY_TYPE, Agent, acting
from neutron_perf.workloads.agent_storm.journal import AGENTS_FILE, GO_FILE, Call, Writer

REHEARSED_ITEMS = 10


class OwnTimeouts:
    """Neutron doubles a method's timeout for the whole process. Here each agent has its own."""

    def __getitem__(self, method: str) -> int:
        return int(acting.agent.timeouts[method])

    def __setitem__(self, method: str, seconds: int) -> None:
        acting.agent.timeouts[method] = seconds


def note_calls(journal: Writer, tracer: Any) -> None:
    """Beneath Neutron's client, whose sleep after a timeout is no part of the call."""
    original = rpc.TRANSPORT._send

    def send(target: Any, ctxt: Any, message: dict[str, Any], **how: Any) -> Any:
        agent, method, arguments = acting.agent, message["method"], message["args"]
        traced = tracer and agent.most
        outcome: Any = "error"
        reply, error = None, ""
        with tracer.trace(f"agent {method}") if traced else contextlib.nullcontext() as trace_id:
            sent = time.monotonic()
            try:
                reply = original(target, ctxt, message, **how)
                outcome = "ok"
                return reply
            except oslo_messaging.MessagingTimeout:
                outcome = "timeout"
                raise
            except Exception as raised:
                error = getattr(raised, "exc_type", type(raised).__name__).removesuffix("_Remote")
                raise
            finally:
                call = Call(
                    method=method,
                    subject=arguments.get("resource_type", ""),
                    seconds=time.monotonic() - sent,
                    timeout=how["timeout"],
                    outcome=outcome,
                    items=longest_list([reply, *arguments.values()]),
                    trace_id=trace_id,
                    error=error,
                )
                journal.note("call", call)

    rpc.TRANSPORT._send = send
    rpc._BackingOffContextWrapper._METHOD_TIMEOUTS = OwnTimeouts()


def longest_list(values: Iterable[object]) -> int:
    return max((len(value) for value in values if isinstance(value, list)), default=0)


def load_neutron() -> Any:
    """Gives our agent extension, if the lab has it."""
    config.register_common_config_options()
    agent_options.register_agent_state_opts_helper(cfg.CONF)
    agents_db_options.register_db_agents_opts()
    service_options.register_service_opts(service_options.RPC_EXTRA_OPTS, cfg.CONF)
    config.init(config_arguments())
    config.setup_logging()
    objects.register_objects()
    extensions = l2_agent_extensions_manager.L2AgentExtensionsManager(cfg.CONF)
    return extensions[ALIAS].obj if ALIAS in extensions else None


def end_process(failure: threading.ExceptHookArgs) -> None:
    """An agent that died unseen would look like one that the server kept waiting."""
    traceback.print_exception(failure.exc_value)
    os._exit(1)


def main() -> None:
    journal = Writer(Path())
    note_calls(journal, load_neutron())
    described = json.loads(Path(AGENTS_FILE).read_text())

    def agent_of(each: dict[str, Any], most: int | None = None) -> Agent:
        return BY_TYPE[each["state"]["agent_type"]](each, most)

    # The last of each type restarts alone, and traced. That also warms the server up.
    for last in {each["state"]["agent_type"]: each for each in described}.values():
        alone = agent_of(last, REHEARSED_ITEMS)
        alone.act()
        alone.restart()

    go = threading.Event()

    def restart(agent: Agent) -> None:
        agent.act()
        go.wait()
        agent.restart()
        journal.note("settled", time.monotonic())

    threading.excepthook = end_process
    for each in described:
        threading.Thread(target=restart, args=[agent_of(each)], daemon=True).start()
    gc.freeze()  # a full collection would hold up all the agents at once
    journal.note("ready")
    while not Path(GO_FILE).exists():
        time.sleep(0.02)
    journal.note("began", time.monotonic())
    go.set()
    threading.Event().wait()


if __name__ == "__main__":
    main()
