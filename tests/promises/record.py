"""Records what a release stores and offers, as VERSION-COMMIT.tar.xz beside this file.

Run it once for each release, with that release's Python. It needs OVN and Open vSwitch.

    cd tests && RELEASE/bin/python -m promises.record RELEASE_CHECKOUT WORK_FOLDER

A second run with the same WORK_FOLDER resumes.
"""

import importlib.metadata
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import requests

from neutron_perf import read_traces
from neutron_perf.lab import Lab, LabSettings, patching

from . import reading, surface

RUNS = {
    "trunk": "run trunk --sizes 1,2,6 --batch 3 --repeats 1 --flame",
    "load": "run create-list-port,netcreate-boot --backend ovn --times 2 --concurrency 1,2 "
    "--reruns 2 --traced 1 --sla-seconds 100",
    "ovsdb-ports": "run ovsdb-ports --sizes 2,4,8 --methods ovs-vsctl,ovsdbapp",
    "audit": "audit --sizes 2,8 --only list --resources qos-policies,security-group-rules",
    "check": "check -k qos --repeat 2 --baselines check-baselines --update",
}


def command(*words):
    return [sys.executable, "-m", "neutron_perf", *words]


def record_server():
    """A server's own traces and counters, and py-spy's samples of those requests."""
    config = {"neutron_perf": {"counters_folder": str(Path("counters").absolute())}}
    with Lab(LabSettings(sample_rate=1, trace_folder=Path("server"), config=config)) as lab:
        pids = [str(pid) for pids in lab.pids.values() for pid in pids]
        flags = ["--traces", "server", "--out", "flame", "--duration", "600", "--pause"]
        flame = subprocess.Popen(command("flame", *flags, "--pid", *pids), stderr=subprocess.PIPE)
        flame.stderr.readline()
        for _ in range(3):
            requests.post(f"{lab.url}/v2.0/networks", json={"network": {}})
        requests.get(f"{lab.url}/v2.0/networks/missing")
        flame.terminate()
        flame.communicate()


def store():
    for name, words in RUNS.items():
        if not Path(name).exists():
            subprocess.run(command(*words.split(), "--out", name), check=True)
    if not Path("server").exists():
        record_server()
    if not Path(reading.USER_BASELINES).exists():
        with tempfile.TemporaryDirectory() as folder:
            done = reading.run_user_module(Path(folder), os.environ, "--neutron-perf-update")
            done.check_returncode()
            shutil.copy(Path(folder, reading.USER_BASELINES), ".")
    for page in Path().glob("*/report.html"):
        page.unlink()  # Nothing reads these.
    for file in [*Path().glob("*/traces/*.json"), *Path().glob("server/*.json")]:
        file.write_text(file.read_text().replace(f'"{socket.gethostname()}"', '"lab"'))


def read_back():
    for name in reading.TRACE_FOLDERS:
        Path(f"{name}.findings").write_text(json.dumps(reading.findings(name)))
        Path(f"{name}.accepted").unlink(missing_ok=True)
        surface.printed("explain", name, "--accept", "all", "--accepted", f"{name}.accepted")
    made = {
        "traces": {n: reading.digests(read_traces([Path(n)])) for n in reading.TRACE_FOLDERS},
        "elastic": {name: reading.documents(name) for name in RUNS},
        "flame": reading.time_by_function(),
        "counters": reading.counters(),
    }
    Path("made.json").write_text(json.dumps(made))


def offered(checkout):
    main = surface.command()
    commands = [[name] for name in surface.flags(main, [])["argument 0"]["choices"]]
    workloads = re.search(r"one of (.*?)\.", " ".join(help_of("run").split()))[1]
    commands += [["run", name] for name in workloads.replace("- ", "-").split(", ")]
    pages = "".join(page.read_text() for page in sorted(checkout.glob("docs/**/*.md")))
    lines = re.findall(r"^(?:\$ | *)neutron-perf (.*)", pages.replace("\\\n", ""), re.MULTILINE)
    source = "".join(file.read_text() for file in checkout.glob("neutron_perf/**/*.py"))
    documented, read = (set(re.findall(r"NEUTRON_PERF_\w+", text)) for text in (pages, source))
    table = next(checkout.glob("docs/**/devstack.md")).read_text().partition("## Settings")[2]
    cells = re.findall(r"^\| (`[A-Z].*?) \|", table, re.MULTILINE)
    points = importlib.metadata.distribution("neutron-perf").entry_points
    return {
        "options": surface.options(),
        "vocabulary": surface.policy_and_extras(),
        "commands": {" ".join(words): surface.flags(main, words) for words in [[], *commands]},
        "patching": surface.flags(patching.main, []),
        "documented commands": [
            line
            for line in (re.split(r" +[#>]", line)[0] for line in lines)
            if surface.parses(main, shlex.split(line))
        ],
        "entry points": {point.group: [point.name, point.value] for point in points},
        "variables": sorted(documented & read),
        "devstack": [f"NEUTRON_PERF_{n}" for n in re.findall(r"`(\w+)`", "".join(cells))],
    }


def help_of(name):
    return subprocess.check_output(command(name, "--help"), text=True)


def anonymous(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def main(checkout, folder):
    commit = subprocess.check_output(["git", "rev-parse", "--short", "HEAD"], cwd=checkout)
    name = f"{importlib.metadata.version('neutron-perf')}-{commit.decode().strip()}"
    stem = Path(__file__).absolute().with_name(name)
    folder.mkdir(exist_ok=True)
    os.chdir(folder)
    store()
    read_back()
    Path("offered.json").write_text(json.dumps(offered(checkout), indent=1))
    with tarfile.open(f"{stem}.tar.xz", "w:xz") as archive:
        archive.add(".", filter=anonymous)


if __name__ == "__main__":
    main(*(Path(word).absolute() for word in sys.argv[1:]))
