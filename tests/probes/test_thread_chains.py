"""Work that is handed on for ever takes no more memory as it goes."""

import gc
import threading

from neutron_perf.probes import catalog
from neutron_perf.probes.base import Probe
from neutron_perf.recording.ledger import Ledger
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.recording.tracer import TRACER
from neutron_perf.traces.tags import Layer


def test_a_thread_that_starts_its_successor_holds_no_earlier_ledger(monkeypatch):
    catalog.install(["threads"])
    monkeypatch.setattr(TRACER, "count", lambda counted: None)
    threads, reached, may_end = [], threading.Event(), threading.Event()

    def step():
        if len(threads) < 20:
            threads.append(threading.Thread(target=step))
            threads[-1].start()
        else:
            reached.set()
            may_end.wait()

    try:
        Probe("test").run(TRACER.begin(SpanLabel("task chain", Layer.TASK)), step)
        assert reached.wait(60)
        for thread in threads[:-1]:
            thread.join()
        gc.collect()
        ledgers = [each for each in gc.get_objects() if type(each) is Ledger]
        assert sum(ledger.operation.endswith("task chain") for ledger in ledgers) == 1
    finally:
        may_end.set()
