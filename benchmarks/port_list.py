"""The CPU time of a list of 1,000 ports: stock Neutron, a second stock one, and patched ones.

Run from the checkout: python -m benchmarks.port_list [--only LIST]...
"""

import argparse
import contextlib
import importlib.util
import random
import shutil
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import sqlalchemy

from benchmarks.cpu import cpu_seconds
from neutron_perf.basics.flags import whole_number
from neutron_perf.lab import Lab, LabSettings, patching
from neutron_perf.lab.client import Client
from neutron_perf.lab.services import database
from neutron_perf.patching.patch_files import LIBRARIES, NEUTRON

PORTS = 1000
TARGET = 0.5
TOKENS = ("admin", "member")


def copy_with(only: str, folder: Path) -> Path:
    for package in (NEUTRON, *LIBRARIES.values()):
        spec = importlib.util.find_spec(package)
        assert spec and spec.origin
        shutil.copytree(Path(spec.origin).parent, folder / package)
    with contextlib.redirect_stdout(None):
        if status := patching.main([str(folder), "--only", only]):
            sys.exit(status)
    return folder


def members_cloud(lab: Lab) -> database.Snapshot:
    """The filled cloud, with every port given to the member and moved to one network.

    On many networks, stock would also read each one for its owner, which would flatter the patches.
    """
    engine = sqlalchemy.create_engine(lab.database_url, poolclass=sqlalchemy.NullPool)
    with engine.begin() as connection:
        for table in ("networks", "ports"):
            statement = sqlalchemy.text(f"UPDATE {table} SET project_id = :project")
            connection.execute(statement, {"project": lab.project_id("member")})
        one_network = "UPDATE ports SET network_id = (SELECT MIN(id) FROM networks)"
        connection.execute(sqlalchemy.text(one_network))
    return database.snapshot(lab.database_url)


def list_ms(lab: Lab, token: str) -> float:
    [server] = lab.pids["api"]
    before = cpu_seconds(server)
    assert len(Client(lab.url, lab.headers(token)).list("ports")) == PORTS
    return 1000 * (cpu_seconds(server) - before)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", action="append", default=[], metavar="LIST", help="also try just these patches")
    add("--rounds", type=whole_number(1, 1000), default=15)
    add("--database", metavar="URL", help="a MariaDB server, instead of SQLite")
    args = parser.parse_args()
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    with contextlib.ExitStack() as stack:
        # In a lab of its own, so that the measured servers all have the same past.
        with Lab(LabSettings(plugin=False, database=args.database, fill=PORTS)) as filled:
            tables = members_cloud(filled)
        variants: dict[str, dict[str, Any]] = {
            "stock": {},
            "control": {},
            "patched": {"patched": True},
        }
        for only in args.only:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            variants[f"only {only}"] = {"source": copy_with(only, folder)}
        labs = {
            name: stack.enter_context(Lab(LabSettings(plugin=False, database=args.database, **its)))
            for name, its in variants.items()
        }
        for lab in labs.values():
            lab.agent.pause()
            database.restore(lab.database_url, tables)
            for token in TOKENS:
                list_ms(lab, token)
        for _ in range(args.rounds):
            for token in TOKENS:
                for name in random.sample(list(labs), len(labs)):
                    times[name, token].append(list_ms(labs[name], token))

    # Means, because full garbage collections are a part of the cost.
    ms = {key: statistics.mean(each) for key, each in times.items()}
    print(f"{'':28}" + "".join(f"{token:>18}" for token in TOKENS))
    for name in labs:
        cells = (f"{ms[name, t]:9.0f} ms {ms[name, t] / ms['stock', t]:5.2f}" for t in TOKENS)
        print(f"{name:28}{''.join(cells)}")
    met = all(ms["patched", t] <= TARGET * min(ms["stock", t], ms["control", t]) for t in TOKENS)
    print(f"patched at most {TARGET} of stock and of the control: {'met' if met else 'MISSED'}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
