"""Stages incidents one after another on one cloud, and keeps each in a folder of its own.

The healthy period after one incident is the one before the next. Each folder has the counters and
traces of its incident and of those two periods, as if the cloud had run for no longer.
"""

import contextlib
import fcntl
import itertools
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from neutron_perf.counters.store import layout
from neutron_perf.counters.store.merge import Merger
from neutron_perf.traces.trace_reader import read_traces
from tests.incidents.clients import Clients
from tests.incidents.cloud import WORKERS, running_cloud
from tests.incidents.incident import TRUTH_FILE, Truth

SLOT = layout.SLOTS.seconds
HEALTHY_SECONDS, INCIDENT_SECONDS = 2 * SLOT, SLOT
ENDING_SECONDS = 1.3  # of an incident's time, for its last requests to be answered
WARMING_ROUNDS = 4


def record(incidents, folder, stretch=1):
    """`stretch` makes each period so many times as long. The logs stay in FOLDER/cloud-*."""
    folder.mkdir(parents=True, exist_ok=True)
    # A setup is not undone, so those that have one come last.
    ordered = sorted(incidents, key=lambda incident: incident.setup is not contextlib.nullcontext)
    logs = Path(tempfile.mkdtemp(prefix="cloud-", dir=folder)).absolute()
    with running_cloud(logs) as cloud, _unmerged(cloud.state_folder / "counters"):
        clients = Clients(cloud)
        for setup, group in itertools.groupby(ordered, lambda incident: incident.setup):
            with setup(cloud):
                truths = _stage(group, cloud, clients, stretch)
            for name, truth in truths.items():
                calls = (call for call in clients.calls if truth.since <= call.start < truth.until)
                truth.calls = sorted(calls)
                _keep(truth, cloud.state_folder, folder / name)


def _stage(incidents, cloud, clients, stretch):
    truths = {}
    _warm_up(clients)
    with clients.ordinary_load():
        since = _next_slot()
        start, before = _stay_healthy(since, stretch)
        for incident in incidents:
            print(f"{time.strftime('%X')} staging {incident.name}", file=sys.stderr)
            facts = incident.happen(cloud, clients, INCIDENT_SECONDS * stretch - ENDING_SECONDS)
            clients.wait_for_answers()
            end = _next_slot()
            until, after = _stay_healthy(end, stretch)
            cloud.check()
            times = (since, start, end, until)
            truths[incident.name] = Truth(*times, [before, after], clients.projects, facts, [])
            since, start, before = end, until, after
    _sleep_until(start + 1)  # for the workers to write the last slot
    return truths


def _warm_up(clients):
    """A worker's first call of each kind is slow. Calls that come together reach every worker.

    They may fail: Neutron refuses what a second thread asks while the first loads the policy.
    """
    with ThreadPoolExecutor(WORKERS) as pool:
        for calls in zip(*map(clients.ordinary_second, range(WARMING_ROUNDS)), strict=True):
            list(pool.map(lambda send: send(), calls))


def _stay_healthy(since, stretch):
    """Gives the end of the period, and how much of the host's CPU was in use."""
    _sleep_until(since)
    until = since + HEALTHY_SECONDS * stretch
    return until, psutil.cpu_percent(until - time.time())


def _next_slot():
    return layout.SLOTS.start_of(time.time()) + SLOT


def _sleep_until(moment):
    time.sleep(max(moment - time.time(), 0))


@contextlib.contextmanager
def _unmerged(counters):
    """Keeps the workers' batches in the inbox, since a merged file cannot be cut by time."""
    with open(layout.create(counters / layout.ROOT / layout.LOCK), "wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _keep(truth, state_folder, folder):
    if (folder / TRUTH_FILE).exists():
        shutil.rmtree(folder)
    source, root = (each / "counters" / layout.ROOT for each in (state_folder, folder))
    (root / layout.INBOX).mkdir(parents=True)
    for slot, name in layout.listing(source / layout.INBOX):
        if truth.since <= slot < truth.until:
            shutil.copy(source / layout.INBOX / name, root / layout.INBOX)
    Merger(root, 2**30, sys.exit).run()
    (folder / "traces").mkdir()
    for file in (state_folder / "traces").glob("*.json"):
        starts = (span.start_us / 1e6 for trace in read_traces([file]) for span in trace.spans)
        if any(truth.since <= start < truth.until for start in starts):
            shutil.copy2(file, folder / "traces")
    truth.save(folder)
