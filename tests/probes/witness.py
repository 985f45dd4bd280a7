"""A service plugin for the tests' Neutron.

It counts each request's work by its own means, and does on demand what Neutron does only
now and then. A network whose description is "do:ACTION ARGUMENT" sets off that action.
"""

import collections
import concurrent.futures
import functools
import itertools
import json
import logging
import os
import subprocess
import threading
import time
import uuid

import futurist
import oslo_messaging
import paste.urlmap
import sqlalchemy as sa
from futurist import periodics
from keystoneauth1 import session, token_endpoint
from neutron.notifiers.batch_notifier import BatchNotifier
from neutron_lib import context as neutron_context
from neutron_lib import exceptions, rpc
from neutron_lib.callbacks import events, registry, resources
from neutron_lib.db import api as db_api
from neutron_lib.services.base import ServicePluginBase
from oslo_concurrency import lockutils, processutils
from oslo_db import exception as db_exception
from oslo_service import loopingcall

seen = threading.local()


def count(what):
    if getattr(seen, "counts", None) is not None:
        seen.counts[what] += 1


def count_statement(connection, cursor, *arguments):
    count("statements")
    cursor.row_factory = lambda cursor, row: count("rows") or row


def query(table, times=1):
    context = neutron_context.get_admin_context()
    with db_api.CONTEXT_READER.using(context):
        for _ in range(times):
            context.session.execute(sa.text(f"SELECT count(*) FROM {table}")).all()


def burn(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        pass


def late_subscriber(resource, event, trigger, payload):
    burn(payload.metadata["seconds"])


class DearText:
    @functools.cached_property
    def text(self):
        burn(0.001)
        return "hello"

    def __str__(self):
        return self.text


class Endpoint:
    def dawdle(self, context):
        time.sleep(2)
        query("agents")

    def refuse(self, context, text):
        raise ValueError(text)


class Witness(ServicePluginBase):
    __filter_validation_support = True

    def __init__(self):
        super().__init__()
        sa.event.listen(sa.engine.Engine, "before_cursor_execute", count_statement)
        sa.event.listen(sa.orm.Mapper, "load", lambda *arguments: count("objects"))
        original = paste.urlmap.URLMap.__call__

        def call(url_map, environ, start_response):
            seen.counts = collections.Counter()

            def respond(status, headers, *error):
                report = ("X-Witness", json.dumps(seen.counts))
                return start_response(status, [*headers, report], *error)

            return original(url_map, environ, respond)

        paste.urlmap.URLMap.__call__ = call
        self.pools = {
            "stdlib": concurrent.futures.ThreadPoolExecutor(1),
            "futurist": futurist.ThreadPoolExecutor(1),
        }
        self.failures_left = 0
        self.listener = self.l3_client = None
        registry.subscribe(self.act, resources.NETWORK, events.BEFORE_CREATE)

    def get_plugin_type(self):
        return "witness"

    def get_plugin_description(self):
        return "Counts and misbehaves for the tests"

    def act(self, resource, event, trigger, payload):
        description = payload.desired_state.get("description", "")
        if description.startswith("do:"):
            action, _, argument = description[3:].partition(" ")
            getattr(self, f"do_{action}")(argument)

    def do_refuse(self, action):
        """Do another action, if one is given, and spare the work of creating the network."""
        if action:
            name, _, argument = action.partition(" ")
            getattr(self, f"do_{name}")(argument)
        raise exceptions.InvalidInput(error_message="as asked")

    def do_hoard(self, megabytes):
        """Slowly enough to be seen, and in pieces too large for malloc to keep."""
        hoard = []
        for _ in range(int(megabytes) // 33):
            hoard.append(bytes(itertools.repeat(1, 33 * 2**20)))
        burn(0.1)
        query("agents")

    def do_l3_update(self, _):
        from tests.probes import l3_agent

        self.l3_client = self.l3_client or l3_agent.start()
        routers = [str(uuid.uuid4())]
        self.l3_client.cast(neutron_context.get_admin_context(), "routers_updated", routers=routers)

    def do_thread(self, table):
        thread = threading.Thread(target=query, args=(table,))
        thread.start()
        thread.join()

    def do_late_thread(self, table):
        threading.Timer(0.5, query, (table,)).start()

    def do_pool(self, argument):
        pool, table = argument.split()
        self.pools[pool].submit(query, table).result()

    def do_batches(self, _):
        tables = []

        def send(events):
            query(events[0])
            if not tables:
                tables.append("routers")
                notifier._pending_events.put("routers")

        notifier = BatchNotifier(0.1, send)
        notifier.queue_event("agents")

    def do_many(self, times):
        query("agents", int(times))

    def do_sleep(self, seconds):
        query("agents")
        time.sleep(float(seconds))
        query("routers")

    def do_burn(self, seconds):
        burn(float(seconds))

    def do_share_gil(self, times):
        """Runs statements beside a thread that never waits."""
        done = []

        def spin():
            while not done:
                pass

        threading.Thread(target=spin).start()
        try:
            query("agents", int(times))
        finally:
            done.append(True)

    def do_share_core(self, seconds):
        """Burns beside a process that has only the same core."""
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {min(cores)})
        with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as rival:
            try:
                burn(float(seconds))
            finally:
                rival.kill()
                os.sched_setaffinity(0, cores)

    def do_nap(self, seconds):
        processutils.execute("sleep", seconds)

    def do_nested(self, seconds):
        """Burns once itself and twice in a new subscriber, and sleeps."""
        registry.subscribe(late_subscriber, "witness", events.AFTER_READ)
        payload = events.EventPayload(None, metadata={"seconds": 2 * float(seconds)})
        registry.publish("witness", events.AFTER_READ, self, payload)
        burn(float(seconds))
        time.sleep(5 * float(seconds))

    def do_debug(self, times):
        """Each message takes 1 ms to build, and 1 ms to format."""
        logger = logging.getLogger(__name__)
        logger.setLevel(logging.DEBUG)
        for _ in range(int(times)):
            if logger.isEnabledFor(logging.DEBUG):
                burn(0.001)
                logger.debug("the witness says %s", DearText())

    def do_retry(self, times):
        self.failures_left = int(times)
        self.deadlock()

    @db_api.retry_db_errors
    def deadlock(self):
        if self.failures_left:
            self.failures_left -= 1
            raise db_exception.DBDeadlock()

    def do_lock(self, name):
        taken = threading.Event()

        def hold():
            with lockutils.lock(name):
                taken.set()
                time.sleep(0.5)

        threading.Thread(target=hold).start()
        taken.wait()
        with lockutils.lock(name):
            pass

    def do_http(self, url):
        client = session.Session(token_endpoint.Token(url, "member"))
        client.session.trust_env = False
        client.get("", endpoint_filter={"service_type": "placement"}, raise_exc=False)

    def do_commands(self, argument):
        from tests.probes import commands

        commands.run_each(*argument.split())

    def do_bad_sql(self, text):
        context = neutron_context.get_admin_context()
        with db_api.CONTEXT_WRITER.using(context):
            # SQLite quotes a bad JSON path in its error.
            context.session.execute(sa.text(f"SELECT json_extract('1', '{text}') -- {text}"))

    def client(self):
        if self.listener is None:
            self.listener = rpc.Connection()
            self.listener.create_consumer("witness", [Endpoint()])
            self.listener.consume_in_threads()
        return rpc.get_client(oslo_messaging.Target(topic="witness"))

    def do_rpc_timeout(self, _):
        self.client().prepare(timeout=1).call(neutron_context.get_admin_context(), "dawdle")

    def do_rpc_error(self, text):
        self.client().call(neutron_context.get_admin_context(), "refuse", text=text)

    def do_tasks(self, _):
        def poll_once():
            query("agents")
            raise loopingcall.LoopingCallDone()

        @periodics.periodic(1, run_immediately=True)
        def maintain_once():
            query("routers")
            worker.stop()

        loopingcall.FixedIntervalLoopingCall(poll_once).start(1).wait()
        worker = periodics.PeriodicWorker([(maintain_once, (), {})])
        worker.start()
