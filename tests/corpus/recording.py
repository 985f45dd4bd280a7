"""Traces each bug's trigger with and without the bug, on the same database."""

import contextlib
import pickle
import re
import shutil
import time

from neutron_perf.lab import Lab, LabSettings
from neutron_perf.lab.services import database
from neutron_perf.traces.tags import Layer
from tests.corpus.planting import private_copy, server_with
from tests.corpus.scenes import Scene
from tests.lab.traces import eventually, whole_trace

POLICY_CACHE_SECONDS = 5


def stock_folder(bug, parent):
    return parent / "stock" / bug.scene


def planted_folder(bug, parent):
    return parent / "planted" / re.sub(r"\W+", "-", bug.name)


@contextlib.contextmanager
def stock_server():
    with private_copy() as copy, Lab(LabSettings(source=copy)) as lab:
        yield lab


def record(bug, stock_lab, parent):
    rows, trigger = _staged(bug.scene, stock_lab, parent)
    if not (folder := stock_folder(bug, parent)).exists():
        _trace(stock_lab, rows, trigger, folder)
    with server_with(bug, stock_lab) as lab:
        _trace(lab, rows, trigger, planted_folder(bug, parent))


def _staged(scene, lab, parent):
    """A scene's database and trigger. They are kept, for other bugs and for later recordings."""
    if not (file := parent / f"{scene}.pickle").exists():
        lab.reset()
        lab.agent.pause()
        trigger = getattr(Scene(lab), scene)()
        lab.agent.wait_until_idle()
        parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(pickle.dumps((database.snapshot(lab.database_url), trigger)))
    return pickle.loads(file.read_bytes())


def _trace(lab, rows, trigger, folder):
    """The first call fills the server's caches. That of the parents in policy checks runs out."""
    lab.agent.pause()
    for warm in (False, True):
        database.restore(lab.database_url, rows)
        if warm and trigger.role == "member":
            time.sleep(POLICY_CACHE_SECONDS)
        trace_id = trigger(lab)
        lab.agent.wait_until_idle()
    served = {Layer.API, Layer.RPC_HANDLER}
    eventually(lambda: served & {span.layer for span in whole_trace(lab, trace_id).spans})
    folder.mkdir(parents=True)
    for file in lab.trace_folder.glob(f"{trace_id}-*.json"):
        shutil.copy(file, folder)
