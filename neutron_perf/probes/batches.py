"""Ends a trace in the thread that batches events for Nova and Placement.

That thread sends its own request's events, then sleeps and goes on to serve other requests.
"""

import functools
from typing import Any

from neutron_perf.model.tags import Layer
from neutron_perf.probes.base import Function, Probe
from neutron_perf.recording.recorder import CURRENT, current


def install(probe: Probe) -> None:
    def first_batch_only(original: Function) -> Function:
        @functools.wraps(original)
        def notify(notifier: Any) -> None:
            recording = current()
            try:
                original(notifier)
            finally:
                if recording is not None and recording.root.point.layer == Layer.THREAD:
                    CURRENT.set(None)
                    probe.finish(recording)

        return notify

    probe.patch("neutron.notifiers.batch_notifier:BatchNotifier._notify", first_batch_only)
