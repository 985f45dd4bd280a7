"""The counts that each patch changes. Neutron boots once per patch, on the same data.

Run from the checkout: python -m benchmarks.patch_effects [--only LIST]
"""

import argparse
import importlib.util
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from neutron_perf.basics.flags import whole_number
from neutron_perf.lab import LabSettings
from neutron_perf.lab.client import Resource
from neutron_perf.lab.services import database
from neutron_perf.patching import applying, patch_files
from neutron_perf.testing import measure
from neutron_perf.testing.counted_lab import CountedLab
from neutron_perf.workloads.audit.cloud import Cloud
from tests.patches.trunks import add_one, boot, new_trunk

LARGE, BOUND, LISTED = 512, 4, 8
LISTS = ("ports", "security-group-rules", "qos/policies", "address-scopes", "address-groups")


class Data(NamedTuple):
    tables: database.Snapshot
    large: Resource
    unbound: Resource


def fill(lab: CountedLab, large: int) -> Data:
    lab.agent.pause()
    Cloud(lab, lab.admin, copy_rows=True).grow_to(LISTED)
    trunks = [boot(lab, lab.admin, new_trunk(lab.admin, size)) for size in (large, BOUND)]
    lab.settle()
    return Data(database.snapshot(lab.database_url), *trunks)


def figures(lab: CountedLab, data: Data) -> dict[str, float]:
    lab.agent.pause()
    database.restore(lab.database_url, data.tables)
    found: dict[str, float] = {}

    def take(name: str, operation: Callable[[], object]) -> None:
        with measure(name) as cost:
            operation()
        found.update({f"{name}: statements": cost.statements, f"{name}: objects": cost.objects})

    bind = partial(
        lab.agent.call, "update_subport_bindings", parent_port_id=data.unbound["port_id"]
    )
    take(f"bind {BOUND} subports", bind)
    large = len(data.large["sub_ports"])
    take(f"list the parent of {large}", lambda: lab.admin.list("ports", device_id=data.large["id"]))
    for collection in LISTS:
        take(f"list {collection} as member", partial(lab.member.list, collection))
    lab.settle()
    take(f"add one subport to {large}", lambda: add_one(lab.admin, data.large))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="LIST", help="these, and those they need")
    parser.add_argument("--subports", type=whole_number(1, 4000), default=LARGE)
    args = parser.parse_args()
    series = applying.series_for("29")
    spec = importlib.util.find_spec("neutron")
    assert spec and spec.origin
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch)
        shutil.copytree(Path(spec.origin).parent, source / "neutron")
        settings = LabSettings(source=source)
        with CountedLab(settings) as lab:
            data = fill(lab, args.subports)
            before = figures(lab, data)
        for patch in patch_files.choose(patch_files.read_series(series), args.only):
            list(applying.in_place(source, series, only=str(patch.number)))
            with CountedLab(settings) as lab:
                after = figures(lab, data)
            print(patch.name, flush=True)
            for name, old in before.items():
                if after[name] != old:
                    print(f"    {name}: {old:,} -> {after[name]:,}", flush=True)
            before = after


if __name__ == "__main__":
    main()
