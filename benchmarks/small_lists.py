"""A member's small lists among thousands of networks: stock, a second stock server, and patched.

Run from the checkout: python -m benchmarks.small_lists --database URL [--owner own]
"""

import argparse
import contextlib
import random
import statistics
import sys
import time
from collections import defaultdict

from neutron_perf.basics.flags import whole_number
from neutron_perf.lab import Lab, LabSettings
from neutron_perf.lab.client import Client
from neutron_perf.lab.data import tables
from neutron_perf.patching import indexes
from tests.patches.crowd import NETWORKS, OWNERS, SMALL_LISTS, Crowd

SERVERS = ("stock", "control", "patched")
# A patched list may take this much longer than on the slower stock server.
TARGET_RATIO, TARGET_MS = 1.1, 3


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--database", required=True, metavar="URL", help="a MariaDB server")
    add("--owner", choices=OWNERS, default="shared", help="why the member sees the networks")
    add("--networks", type=whole_number(8, 60_000), default=NETWORKS)
    add("--rounds", type=whole_number(1, 1000), default=21)
    args = parser.parse_args()
    crowd = Crowd(args.owner, args.networks)
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    with contextlib.ExitStack() as stack:
        clients = {}
        for name in SERVERS:
            settings = LabSettings(plugin=False, database=args.database, patched=name == "patched")
            lab = stack.enter_context(Lab(settings))
            lab.agent.pause()
            indexes.change("drop", lab.database_url)  # they would flatter the patches
            crowd.write(lab.database_url)
            with tables.opened(lab.database_url) as opened:
                opened.analyse(crowd.rows)
            clients[name] = Client(lab.url, lab.headers("member"))
        for path in SMALL_LISTS * (1 + args.rounds):
            for name in random.sample(SERVERS, len(SERVERS)):
                start = time.perf_counter()
                clients[name].request("GET", path)
                times[path, name].append(1000 * (time.perf_counter() - start))

    ms = {key: statistics.median(each[1:]) for key, each in times.items()}
    print(f"{'median ms':40}" + "".join(f"{name:>9}" for name in SERVERS))
    for path in SMALL_LISTS:
        print(f"{path:40.39}" + "".join(f"{ms[path, name]:9.1f}" for name in SERVERS))
    met = all(
        ms[path, "patched"]
        <= TARGET_RATIO * max(ms[path, "stock"], ms[path, "control"]) + TARGET_MS
        for path in SMALL_LISTS
    )
    verdict = "met" if met else "MISSED"
    print(f"patched at most {TARGET_RATIO} times stock, plus {TARGET_MS} ms: {verdict}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
