"""An instance's port is created, bound and deleted, on stock and on patched Neutron.

Run from the checkout: python -m benchmarks.port_life --database URL [--backend ovn]

Two stock servers and a patched one take turns. The second stock server is the control. The figures
are from the servers' counters: the three requests, and the messages and events that they set off.
"""

import argparse
import contextlib
import dataclasses
import itertools
import sys
import time
from collections import Counter
from collections.abc import Callable

from benchmarks.patches import COUNTERS_DELAY, Usage, print_row, since, usage
from neutron_perf.basics.flags import whole_number
from neutron_perf.lab import Lab, flags
from neutron_perf.lab.bodies import boot_fields
from neutron_perf.lab.client import Client

MOST_STATEMENTS, MOST_CPU = 1 / 3, 0.5  # over stock's
WARM_UPS = 2
EVENT_SECONDS = 0.1  # for OVN to report a new port, before it is bound
OPERATIONS = ("POST /v2.0/ports", "PUT /v2.0/ports", "DELETE /v2.0/ports", "rpc ", "ovsdb event ")


def life_on(lab: Lab) -> Callable[[], None]:
    """A member creates the port. Nova binds and deletes it."""
    member, nova = (Client(lab.url, lab.headers(role)) for role in ("member", "admin"))
    network = member.create("networks")["id"]
    member.create("subnets", network_id=network, ip_version=4, cidr="10.0.0.0/24")

    def live() -> None:
        port = member.create("ports", network_id=network)["id"]
        time.sleep(EVENT_SECONDS)
        lab.agent.wait_until_idle()
        nova.update("ports", port, **boot_fields(lab.agent.host))
        lab.agent.wait_until_idle()
        time.sleep(EVENT_SECONDS)
        nova.delete("ports", port)
        lab.agent.wait_until_idle()

    return live


def usages(labs: list[Lab]) -> list[Usage]:
    time.sleep(COUNTERS_DELAY)
    return [usage(lab, delay=0) for lab in labs]


def total(spent: Usage) -> Counter[str]:
    """The simulated agent's own handlers run no statement."""
    own = (n for name, n in spent.items() if name.startswith(OPERATIONS) and n["statements"])
    return sum(own, Counter())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ports", type=whole_number(1, 1000), default=18, help="on each server")
    flags.add_arguments(parser)
    args = parser.parse_args()
    settings = dataclasses.replace(flags.settings(args), follow_use=False, follow_ports=False)
    with contextlib.ExitStack() as stack:
        labs = [
            stack.enter_context(Lab(dataclasses.replace(settings, patched=patched)))
            for patched in (False, False, True)
        ]
        lives = list(map(life_on, labs))
        for live in lives * WARM_UPS:
            live()
        before = usages(labs)
        for order in itertools.islice(itertools.cycle(itertools.permutations(lives)), args.ports):
            for live in order:
                live()
        spent = list(map(since, before, usages(labs)))
    stock, control, patched = map(total, spent)

    print(f"{'':44}{'stock':>9}{'patched':>9}")
    for name in spent[0]:
        if total({name: spent[0][name]}):
            counts = (each[name]["statements"] / args.ports for each in (spent[0], spent[2]))
            print_row(f"  {name}"[:43], *counts)
    verdicts = []
    for label, key, unit, most in (
        ("statements", "statements", 1, MOST_STATEMENTS),
        ("CPU ms", "cpu_us", 1000, MOST_CPU),
    ):
        print_row(f"{label} for a port", *(n[key] / unit / args.ports for n in (stock, patched)))
        ratios = (each[key] / stock[key] for each in (control, patched))
        verdicts.append(print_row("  over stock's: control, and patched", *ratios, most))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
