"""What the ovsdb probe adds to commands and scans, on a real northbound database.

    python -m benchmarks.ovsdb [--rounds 40]

Three processes take turns: one without the probe, a control without it, and one with it. Each
does the same work as a request that is only counted. Exit status 1 means that a target was missed.
"""

import argparse
import contextlib
import itertools
import multiprocessing
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from multiprocessing.connection import Connection
from statistics import median
from typing import Any

from neutron_perf.lab.process import daemons
from neutron_perf.probes import catalog
from neutron_perf.recording import background
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.recording.tracer import TRACER
from neutron_perf.traces.tags import Layer

SIDES = ("without", "control", "with")
ROWS, REQUESTS = 2000, 10
PORT, TABLE, LISTS = "a port's commands", "a scan of a table", "a short list in each row"
# The most that the probe may add to a port's commands: 1 % of a request that takes 50 ms.
MOST_ADDED_US, MOST_FOR_A_SCAN = 500, 1.03


def _works(address: str) -> dict[str, Callable[[], object]]:
    from ovsdbapp.backend.ovs_idl import connection
    from ovsdbapp.schema.ovn_northbound.impl_idl import OvnNbApiIdlImpl

    idl = connection.OvsdbIdl.from_server(address, "OVN_Northbound")
    api: Any = OvnNbApiIdlImpl(connection.Connection(idl, 300))
    with api.transaction(check_error=True) as txn:
        txn.add(api.ls_add("switch"))
        for number in range(ROWS):
            txn.add(api.lr_add(f"r{number}"))
    with api.transaction(check_error=True) as txn:
        for number in range(ROWS):
            txn.add(api.lr_route_add(f"r{number}", "10.0.0.0/8", "10.0.0.1"))
    numbers = itertools.count()

    def port() -> None:
        """Seven commands, as many as Neutron 29 runs to create a port."""
        name = f"p{next(numbers)}"
        api.ls_get("switch").execute()
        with api.transaction(check_error=True) as txn:
            txn.add(api.lsp_add("switch", name))
            txn.add(api.lsp_set_options(name, a="b"))
            txn.add(api.lsp_set_addresses(name, ["unknown"]))
        api.lsp_get(name).execute()
        api.lsp_get_addresses(name).execute()
        api.lsp_del(name, "switch").execute(check_error=True)

    routers = api.tables["Logical_Router"].rows
    return {
        PORT: lambda: [port() for _ in range(REQUESTS)],
        TABLE: lambda: api.db_find_rows("Logical_Router", ("enabled", "=", [False])).execute(),
        LISTS: lambda: [row.static_routes for row in routers.values()],
    }


def _serve(pipe: Connection, address: str, side: str) -> None:
    background.is_on, TRACER.count = True, lambda counted: None
    catalog.install(["threads", "ovsdb"] if side == "with" else ["threads"])
    works = _works(address)
    pipe.send(0)
    while name := pipe.recv():
        began = time.process_time_ns()
        catalog.installed["threads"].run(TRACER.begin(SpanLabel(name, Layer.API)), works[name])
        pipe.send((time.process_time_ns() - began) / 1000)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=40)
    rounds = parser.parse_args().rounds
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    with daemons.lone_switch_database() as running, contextlib.ExitStack() as stack:
        schema, pipes = daemons.find_schema("ovn-northd", "ovn", "ovn-nb.ovsschema"), {}
        for side in SIDES:
            running.start_database(side, side, schema)
            pipes[side], its = multiprocessing.Pipe()
            arguments = its, running.address(side), side
            child = multiprocessing.get_context("spawn").Process(target=_serve, args=arguments)
            child.start()
            stack.callback(child.kill)
            its.close()
            pipes[side].recv()
        for _, name, side in itertools.product(range(rounds), (PORT, TABLE, LISTS), SIDES):
            pipes[side].send(name)
            times[name, side].append(pipes[side].recv())
    cpu = {key: median(each) for key, each in times.items()}
    print("| Work | CPU without the probe | Control | With the probe |\n|---|--:|--:|--:|")
    for name in (PORT, TABLE, LISTS):
        plain, each = cpu[name, "without"], REQUESTS if name == PORT else 1
        ratios = " | ".join(f"{cpu[name, side] / plain:.2f}" for side in SIDES[1:])
        print(f"| {name} | {plain / each / 1000:.1f} ms | {ratios} |")
    added_us = (cpu[PORT, "with"] - cpu[PORT, "without"]) / REQUESTS
    print(f"\nIt adds {added_us:.0f} µs to {PORT}. The target is {MOST_ADDED_US}.")
    scan = cpu[TABLE, "with"] / cpu[TABLE, "without"]
    return int(added_us > MOST_ADDED_US or scan > MOST_FOR_A_SCAN)


if __name__ == "__main__":
    sys.exit(main())
