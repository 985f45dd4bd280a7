"""The lab's own programs: all of Neutron in one process, and the agent by itself."""

import gc
import logging
import os
import signal
import socket
import socketserver
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from wsgiref import simple_server

from neutron import objects, policy, server
from neutron.common import config
from neutron_lib.callbacks import events, registry, resources
from neutron_lib.plugins import directory
from oslo_config import cfg

from neutron_perf.lab.inside import (
    CONTROL_SOCKET_VARIABLE,
    RPC_READY_FILE,
    boots,
    control,
    extensions,
    memory_broker,
    ovn_events,
    say_api_is_ready,
    sqlite,
)
from neutron_perf.lab.inside.activity import Activity
from neutron_perf.lab.inside.serving import serve_in_background

LOG = logging.getLogger(__name__)

# A message that RabbitMQ holds cannot be seen, so wait this long for one to arrive.
BROKER_QUIET_SECONDS = 0.25


class RequestHandler(simple_server.WSGIRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: Any) -> None:
        LOG.info(format, *args)


class HttpServer(socketserver.ThreadingMixIn, simple_server.WSGIServer):
    daemon_threads = True

    def __init__(self, listener: socket.socket, application: Any) -> None:
        super().__init__(listener.getsockname(), RequestHandler, bind_and_activate=False)
        self.socket.close()
        self.socket = listener
        self.server_name, self.server_port = listener.getsockname()
        self.setup_environ()
        self.set_app(application)


def run_server(listening_fd: int) -> None:
    activity = Activity(quiet_seconds=0)
    memory_broker.install(activity)

    def start() -> None:
        from neutron.server import api

        sqlite.prepare_if_used()
        application = api.api_server()
        sqlite.add_late_tables()
        extensions.take_in()
        policy.init()  # or the first request would, and others would be refused meanwhile
        for plugin in directory.get_unique_plugins():
            try:
                getattr(plugin, "start_rpc_listeners", list)()
            except NotImplementedError:
                continue
        boots.announce_if_wanted()
        ovn_events.serve_if_wanted()
        serve_in_background(HttpServer(socket.socket(fileno=listening_fd), application))
        if CONTROL_SOCKET_VARIABLE in os.environ:
            control.start_agent(activity)
        say_api_is_ready()

    _run_until_terminated(start)


def say_when_rpc_is_ready() -> None:
    registry.subscribe(_touch_ready_file, resources.PROCESS, events.AFTER_INIT)


def _touch_ready_file(*event: object, **payload: object) -> None:
    Path(RPC_READY_FILE).touch()


def run_agent() -> None:
    _run_until_terminated(lambda: control.start_agent(Activity(BROKER_QUIET_SECONDS)))


def _run_until_terminated(start: Callable[[], None]) -> None:
    def run() -> None:
        objects.register_objects()
        start()
        # A flag, because under eventlet a handler's exception lands in any green thread.
        signals: list[int] = []
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda number, frame: signals.append(number))
        while signal.SIGTERM not in signals:
            if signal.SIGHUP in signals:  # as Neutron's own services take it
                signals.remove(signal.SIGHUP)
                cfg.CONF.mutate_config_files()
            time.sleep(0.1)
        gc.freeze()  # or collecting all of Neutron's objects would delay the exit by seconds

    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until there is something to reload
    config.register_common_config_options()
    server.boot_server(run)
