"""The thread that batches events for Nova, Ironic and Placement. Each batch counts as a task.

That thread sends its own request's events, then sleeps and goes on to serve other requests.
So a trace ends after the first batch.
"""

import functools
from typing import Any

from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.naming import code_tags, short_name
from neutron_perf.probes.process import handed_on
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.recording.recorder import CURRENT, current
from neutron_perf.recording.run import RUN
from neutron_perf.recording.tracer import TRACER
from neutron_perf.traces.tags import Layer


def _label_of(notifier: Any) -> SpanLabel:
    return SpanLabel(
        f"task {short_name(notifier.callback)}", Layer.TASK, code_tags(notifier.callback)
    )


def install(probe: Probe) -> None:
    def send(original: Function, notifier: Any) -> None:
        work, label = functools.partial(original, notifier), probe.safely(_label_of, notifier)
        if label is None:
            work()
        elif current() is not None:
            handed_on.counted(probe, label, None, work)
        else:
            probe.run(probe.safely(lambda: TRACER.choose(TRACER.begin(label))), work)

    def counting(original: Function) -> Function:
        @functools.wraps(original)
        def notify(notifier: Any) -> None:
            run = RUN.get()
            try:
                send(original, notifier)
            finally:
                if run is not None and run.meter.root.label.layer == Layer.THREAD:
                    CURRENT.set(None)
                    probe.finish(run)

        return notify

    probe.patch("neutron.notifiers.batch_notifier:BatchNotifier._notify", counting)
