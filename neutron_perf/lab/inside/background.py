"""Runs Neutron's own periodic and maintenance workers, and says when they have started."""

import threading
import time
from pathlib import Path
from typing import Any

from neutron import server
from neutron.db import agentschedulers_db
from neutron_lib.callbacks import events, registry, resources
from neutron_lib.plugins import directory
from oslo_config import cfg

from neutron_perf.lab.config import AGENT_DOWN_SECONDS
from neutron_perf.lab.inside import MAINTENANCE, sqlite

LAST = 2**31  # a callback's priority
USUAL_AGENT_DOWN_SECONDS = 75


def prepare(program: str) -> None:
    read_configuration = server._init_configuration

    def configure(*args: Any, **kwargs: Any) -> None:
        read_configuration(*args, **kwargs)
        sqlite.prepare_if_used()

    def say_when_started() -> None:
        if program == MAINTENANCE:
            _wait_for_first_tasks()
        Path(f"{program}.ready").touch()

    def on_start(*event: object, **payload: object) -> None:
        threading.Thread(target=say_when_started, daemon=True).start()

    server._init_configuration = configure
    registry.subscribe(on_start, resources.PROCESS, events.AFTER_INIT, LAST)
    _check_agents_as_often_as_usual()


def _wait_for_first_tasks() -> None:
    """The lab's owner has the deadline."""
    driver = directory.get_plugin().mechanism_manager.mech_drivers["ovn"].obj
    for synchronizer in (driver.nb_synchronizer, driver.sb_synchronizer):
        if thread := getattr(synchronizer, "_thread", None):
            thread.join()
    for task in driver._maintenance_thread._worker.iter_watchers():
        while task.work.callback._periodic_run_immediately and not task.runs:
            time.sleep(0.1)


def _check_agents_as_often_as_usual() -> None:
    """The interval is half of agent_down_time, which in the lab is weeks."""
    scheduler = agentschedulers_db.AgentSchedulerDbMixin
    add_check = scheduler.add_agent_status_check_worker

    def add_usual_check(*args: Any, **kwargs: Any) -> None:
        if cfg.CONF.agent_down_time == AGENT_DOWN_SECONDS:
            cfg.CONF.set_override("agent_down_time", USUAL_AGENT_DOWN_SECONDS)
        try:
            add_check(*args, **kwargs)
        finally:
            cfg.CONF.clear_override("agent_down_time")

    scheduler.add_agent_status_check_worker = add_usual_check
