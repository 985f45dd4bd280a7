"""neutron-perf metrics: serve one host's counters to Prometheus."""

import argparse
import gc
import ipaddress

from neutron_perf.basics.errors import UserError, printable
from neutron_perf.basics.files import user_path
from neutron_perf.basics.messages import warn
from neutron_perf.counters.prometheus.metrics import serve
from neutron_perf.counters.store.reader import find, usual_folders

PORT = 19696
MAX_PORT = 65_535
OBJECTS_A_COLLECTION = 200_000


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
    url, thread = serve(folder, args.listen, args.port, warn)
    if not args.listen.is_loopback:
        warn("anyone who reaches this port can read project ids, clients and operations")
    print(printable(f"Serving the counters in {folder} at {url}"), flush=True)
    # A scrape makes millions of rows and no cycles, which the collector would walk again and again.
    gc.set_threshold(OBJECTS_A_COLLECTION)
    thread.join()
    return 0
