"""Counters folders with made-up requests at chosen times, through the real batches and merge."""

import itertools

from neutron_perf.export.counter_merge import Merger
from neutron_perf.formats import counter_layout as layout
from neutron_perf.formats.counter_file import Header, encode
from neutron_perf.formats.counter_folder import CounterFolders
from neutron_perf.model.counters import Usage, Window
from neutron_perf.model.probes_off import unknown_counts
from neutron_perf.model.tally import Tally, total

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
