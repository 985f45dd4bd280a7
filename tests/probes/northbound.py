"""Real ovsdbapp on a real northbound database, and code that uses it badly.

As a program, with the arguments ADDRESS FOLDER threads|eventlet, it is a worker with counters.
"""

import sys

if __name__ == "__main__" and sys.argv[3] == "eventlet":
    import eventlet

    eventlet.monkey_patch()

import os
import threading
import time
from pathlib import Path

from ovsdbapp.backend.ovs_idl import command, connection
from ovsdbapp.schema.ovn_northbound.impl_idl import OvnNbApiIdlImpl

BURN_US = 300_000


def connect(address, **options):
    idl = connection.OvsdbIdl.from_server(address, "OVN_Northbound")
    # ovsdbapp keeps the connection in the class.
    api = type("Api", (OvnNbApiIdlImpl,), {"_ovsdb_connection": None})
    return api(connection.Connection(idl, 300), **options)


class Calling(command.BaseCommand):
    def __init__(self, api, function):
        super().__init__(api)
        self.function = function

    def run_idl(self, txn):
        self.function()


def burn(us=BURN_US):
    """Other green threads get a turn now and then."""
    while us > 0:
        began = time.thread_time_ns()
        while (used := time.thread_time_ns() - began) < 5_000_000:
            pass
        us -= used // 1000
        time.sleep(0.001)


def switch_with_ports(api, name, ports):
    with api.transaction(check_error=True) as txn:
        txn.add(api.ls_add(name))
    with api.transaction(check_error=True) as txn:
        for number in range(ports):
            txn.add(api.lsp_add(name, f"{name}-{number}"))
    return name


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def work(address, folder):
    from neutron.common.ovn.exceptions import HashRingIsEmpty

    from neutron_perf.counters.model import Gauges
    from neutron_perf.counters.store.writer import CounterWriter
    from neutron_perf.probes import catalog
    from neutron_perf.recording import background
    from neutron_perf.recording.nodes import SpanLabel
    from neutron_perf.recording.tracer import TRACER

    writer = CounterWriter(folder, 2**28, gauges=Gauges(background=background.take))
    background.is_on, TRACER.count = True, writer.submit
    catalog.install(["thread_names", "threads", "runtime", "ovsdb"])
    api = connect(address)

    def request():
        Calling(api, burn).execute(check_error=True)
        assert len(api.lsp_list(switch_with_ports(api, "s", 30)).execute()) == 30

    neighbour = threading.Thread(target=burn)
    neighbour.start()
    catalog.installed["threads"].run(TRACER.begin(SpanLabel("PUT /a", "api")), request)
    neighbour.join()
    assert writer.flush(60)
    before = api.idl._last_seqno
    with api.ovsdb_connection.lock:
        api.ovsdb_connection.force_reconnect()
    wait_for(lambda: api.idl._last_seqno != before and api.idl.state == api.idl.IDL_S_MONITORING)
    HashRingIsEmpty(key="row", node_count=0)
    assert writer.flush(60)
    print(time.process_time_ns() // 1000, flush=True)
    os._exit(0)


if __name__ == "__main__":
    work(sys.argv[1], Path(sys.argv[2]))
