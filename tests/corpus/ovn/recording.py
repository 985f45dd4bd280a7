"""Traces each bug's call with and without the bug, in one server that runs on."""

import contextlib
import os
import shutil

from neutron_perf.lab import Lab, LabSettings
from neutron_perf.traces.tags import Layer
from tests.corpus.ovn import column_reads
from tests.corpus.ovn.bugs import NOTIFICATION, RETRY, SMALL_HELPER, START_UP
from tests.corpus.ovn.scenes import Scenes
from tests.corpus.planting import forget_slow_calls, private_copy, server_with
from tests.corpus.recording import SERVED
from tests.lab.traces import eventually, whole_trace

PLANTED, STOCK = "planted", "stock"
READS_FILE = "column-reads.txt"
OVN, PLAIN, MARIADB = "ovn", "plain", "mariadb"


def folder_of(bug, parent, which):
    return parent / bug.commit / which


def lab_for(bug):
    if bug is RETRY:  # SQLite's writers take turns, so none can lose a race.
        return MARIADB
    return PLAIN if bug in (START_UP, SMALL_HELPER, NOTIFICATION) else OVN


def settings_of(name):
    if name == MARIADB:
        return {"database": os.environ["NEUTRON_PERF_TEST_DATABASE"]}
    if name == PLAIN:
        return {"config": {"ml2_type_vlan": {"network_vlan_ranges": "public:1:4094"}}}
    return {
        "backend": "ovn",
        "service_plugins": (*LabSettings().service_plugins, "log"),
        "config": {
            "DEFAULT": {"max_routes": 1000},
            "ovn": {"enable_distributed_floating_ip": True},
        },
    }


@contextlib.contextmanager
def stock_server(name):
    with private_copy() as copy:
        column_reads.count_in(copy)
        with Lab(LabSettings(source=copy, **settings_of(name))) as lab:
            yield lab


def record(bug, lab, parent):
    shutil.rmtree(parent / bug.commit, ignore_errors=True)
    if bug is START_UP:
        _record_start(lab, parent)
        return
    scenes = Scenes(lab)
    with contextlib.contextmanager(getattr(scenes, bug.scene))() as call:
        call()  # It fills the server's caches.
        forget_slow_calls(lab)
        _trace(scenes, call, folder_of(bug, parent, STOCK))
        with server_with(bug, lab):
            _trace(scenes, call, folder_of(bug, parent, PLANTED))


def _trace(scenes, call, folder):
    scenes.trace_ids, scenes.column_reads = [], 0
    call()
    folder.mkdir(parents=True)
    for trace_id in scenes.trace_ids:
        eventually(lambda trace_id=trace_id: _has_ended(scenes.lab, trace_id))
        for file in scenes.lab.trace_folder.glob(f"{trace_id}-*.json"):
            shutil.copy(file, folder)
    (folder / READS_FILE).write_text(f"{scenes.column_reads}\n")


def _has_ended(lab, trace_id):
    return whole_trace(lab, trace_id).roots[0].layer in {*SERVED, Layer.OVSDB_EVENT}


def _record_start(stock_lab, parent):
    """All that a server has written by itself when it has answered its first request."""

    def store(lab, which):
        scenes = Scenes(lab)
        whole_trace(lab, last := scenes.admin.request("GET", "networks", trace=True).trace_id)
        (folder := folder_of(START_UP, parent, which)).mkdir(parents=True)
        for file in lab.trace_folder.glob("*.json"):
            if not file.name.startswith(last):
                shutil.copy(file, folder)

    store(stock_lab, STOCK)
    with server_with(START_UP, stock_lab, from_its_start=True) as lab:
        store(lab, PLANTED)
