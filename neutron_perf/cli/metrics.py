"""neutron-perf metrics: serve one host's counters to Prometheus."""

import argparse
import ipaddress

from prometheus_client import CollectorRegistry, start_http_server

from neutron_perf.basics.errors import UserError, printable
from neutron_perf.basics.files import user_path
from neutron_perf.basics.messages import warn
from neutron_perf.counters.prometheus.metrics import FolderCollector
from neutron_perf.counters.store.reader import CounterFolder, find, usual_folders

PORT = 19696
MAX_PORT = 65_535


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "folder",
        nargs="?",
        type=user_path,
        metavar="FOLDER",
        help="the server's counters_folder (default: this host's)",
    )
    add("--port", type=int, default=PORT, metavar="N", help=f"0 takes a free one (default: {PORT})")
    add(
        "--listen",
        type=ipaddress.ip_address,
        default="127.0.0.1",
        metavar="ADDRESS",
        help="an IP address of this host; no login is asked for (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> int:
    if not 0 <= args.port <= MAX_PORT:
        raise UserError(f"--port takes a number from 0 to {MAX_PORT}")
    folder, *more = find(args.folder) if args.folder else usual_folders()
    if more:
        raise UserError(f"found counters in both {folder} and {more[0]}; name one host's folder")
    CounterFolder(folder)  # a folder that cannot be read stops it now, not at the first scrape

    registry = CollectorRegistry()
    registry.register(FolderCollector(folder, warn))
    host = f"[{args.listen}]" if args.listen.version == 6 else args.listen
    try:
        server, thread = start_http_server(args.port, str(args.listen), registry)
    except OSError as error:
        raise UserError(f"cannot listen on {host}:{args.port}: {error.strerror}") from None
    if not args.listen.is_loopback:
        warn("anyone who reaches this port can read project ids, clients and operations")
    url = f"http://{host}:{server.server_port}/metrics"
    print(printable(f"Serving the counters in {folder} at {url}"), flush=True)
    thread.join()
    return 0
