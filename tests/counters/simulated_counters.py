"""Counters folders with made-up requests at chosen times, through the real batches and merge."""

import itertools

from neutron_perf.counters.model import Usage, Window
from neutron_perf.counters.store import layout
from neutron_perf.counters.store.file import Header, encode
from neutron_perf.counters.store.merge import Merger
from neutron_perf.counters.store.reader import CounterFolders
from neutron_perf.counters.tally import Tally, total
from neutron_perf.traces.probes_off import unknown_counts

DAY = 86_400
MIDNIGHT = 20_000 * DAY  # in October 2024
EVER = Window(0, 2**32)

_numbers = itertools.count()


class Host:
    def __init__(self, folder, max_bytes=2**28, trace_stores=()):
        self.folder = folder
        self.root = folder / layout.ROOT
        self.reports = []
        self._trace_stores = list(trace_stores)
        self._merger = Merger(self.root, max_bytes, self.reports.append)

    def count(self, at, *requests, worker="abc"):
        slot = layout.SLOTS.start_of(at)
        header = Header(self.folder.name, slot, trace_stores=self._trace_stores)
        path = self.root / layout.INBOX / f"{slot}-{worker}-{next(_numbers)}.zip"
        layout.write(path, encode(header, Tally.of(requests, slot)))

    def merge(self):
        self._merger.run()


def blind(request, *probes, eventlet=False):
    """The request as it is reported if these probes were off for a part of it."""
    return request._replace(probes_off=probes, unknown=unknown_counts(probes, eventlet=eventlet))


def usage_in(folder, window=EVER, table="operations"):
    rows = CounterFolders([folder]).read(table, Window(*window), {}).rows
    return Usage.from_row(total(list(rows.values())))
