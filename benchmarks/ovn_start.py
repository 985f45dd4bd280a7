"""What one API worker's start costs on OVN, in clouds of several sizes. It prints counts."""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from neutron_perf.lab import Lab, LabSettings
from neutron_perf.lab.config import ALIAS

START = ("start-up ", "ovsdb event ")


def restart(lab: Lab, counters: Path) -> None:
    """The new worker counts into that folder. It has handled its first events on return."""
    lab.configure({ALIAS: {"counters_folder": counters}})
    for file in lab.folder.glob("api-worker-*.ready"):
        file.unlink()
    os.kill(lab.pids["api"][0], signal.SIGHUP)
    lab._launcher._wait_for_api(1)
    lab.agent.pause()
    lab.agent.wait_until_idle()
    lab.agent.resume()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", required=True)
    parser.add_argument("--transport", required=True)
    parser.add_argument("--fill", type=int, nargs="+", default=[200, 1000])
    args = parser.parse_args()
    servers = {"database": args.database, "transport": args.transport, "api_workers": 1}
    with tempfile.TemporaryDirectory() as folder:
        with Lab(LabSettings(backend="ovn", fill=min(args.fill), **servers)) as lab:
            for ports in sorted(args.fill):
                lab.fill(ports)
                restart(lab, Path(folder, str(ports)))
        for ports in sorted(args.fill):
            top = ["top", f"{folder}/{ports}", "--by", "operation", "--json"]
            ranking = subprocess.check_output([sys.executable, "-m", "neutron_perf", *top])
            for row in json.loads(ranking)["rows"]:
                if row["name"].startswith(START):
                    print(ports, json.dumps(row))


if __name__ == "__main__":
    main()
