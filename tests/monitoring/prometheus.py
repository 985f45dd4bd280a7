"""A real Prometheus on loopback, and real counters folders to fill it from."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import requests
import yaml

from neutron_perf.counters.prometheus.metrics import FolderCollector
from neutron_perf.counters.store import layout
from neutron_perf.counters.store.file import Header, encode
from neutron_perf.counters.store.merge import Merger
from neutron_perf.counters.tally import Tally
from tests.export.receivers import free_port
from tests.export.samples import wait_for

MONITORING = Path(__file__).parents[2] / "monitoring"
DASHBOARD = json.loads((MONITORING / "dashboard.json").read_text())
ALERTS = MONITORING / "alerts.yaml"
RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
# A healthy lab without uWSGI and Keystone lacks their series. test_faults.py has them fire.
NEED_A_FAULT = {
    "NeutronDropsOvnEvents",
    "NeutronListenQueueIsFull",
    "NeutronRequestHangs",
    "NeutronServiceFails",
    "NeutronSettingSlowsIt",
    "NeutronThreadIsBusy",
}


def series_of(rule):
    return re.findall(r"neutron_perf_\w+(?:\{.*?\})?", rule["expr"])


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH")


def promtool(*arguments, text=None):
    command = [program("promtool"), *arguments]
    done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr


def get(url, **parameters):
    with requests.Session() as session:
        session.trust_env = False
        return session.get(url, params=parameters, timeout=60)


def as_grafana_sends(expression):
    variables = {"__rate_interval": "10m", "__range": "1h"}
    variables |= {each["name"]: each.get("allValue") for each in DASHBOARD["templating"]["list"]}
    return re.sub(r"\$(\w+)", lambda match: variables[match[1]], expression)


def query(url, expression, **more):
    answer = get(f"{url}/api/v1/query", query=expression, **more).json()
    assert answer["status"] == "success", (expression, answer)
    return answer["data"]["result"]


@contextlib.contextmanager
def prometheus(folder, config):
    (folder / "prometheus.yml").write_text(json.dumps(config))
    url = f"http://127.0.0.1:{free_port()}"
    command = [
        program("prometheus"),
        f"--web.listen-address={url.removeprefix('http://')}",
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/data",
        "--enable-feature=exemplar-storage",
        "--log.level=error",
    ]

    def is_ready():
        assert process.poll() is None
        with contextlib.suppress(requests.ConnectionError):
            return get(f"{url}/-/ready").ok

    with subprocess.Popen(command) as process:
        try:
            wait_for(is_ready, 120)
            yield url
        finally:
            process.kill()


@contextlib.contextmanager
def metrics(*arguments):
    """The command, on a free port. Gives its URL."""
    command = [Path(sys.executable).with_name("neutron-perf"), "metrics", "--port=0", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.kill()


def scrape(folder, moment, **target):
    for family in FolderCollector(folder, pytest.fail).collect():
        for sample in family.samples:
            labels = (sample.labels | target).items()
            escaped = {k: v.replace("\\", r"\\").replace('"', r"\"") for k, v in labels}
            pairs = ",".join(f'{k}="{v}"'.replace("\n", r"\n") for k, v in escaped.items())
            yield f"{sample.name}{{{pairs}}} {sample.value} {moment}\n"


def store(folder, at, counted):
    """What a worker does with the requests that ended at that time."""
    root, slot = folder / layout.ROOT, layout.SLOTS.start_of(at)
    batch = root / layout.INBOX / f"{slot}-{os.urandom(6).hex()}-1.zip"
    layout.write(batch, encode(Header(folder.name, slot), Tally.of(counted, slot)))
    Merger(root, 2**30, pytest.fail).run()
