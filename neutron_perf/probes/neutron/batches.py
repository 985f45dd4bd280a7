"""The thread that batches events for Nova, Ironic and Placement. Each batch counts as a task.

That thread sends its own request's events, then sleeps and goes on to serve other requests.
So a trace ends after the first batch.
"""

import functools
from typing import Any

from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.naming import code_tags, short_name
from neutron_perf.recording.ledger import CURRENT, traced
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.recording.run import RUN, Run
from neutron_perf.recording.stack_room import run_named
from neutron_perf.recording.tracer import TRACER
from neutron_perf.traces.tags import Layer


def _label_of(notifier: Any) -> SpanLabel:
    return SpanLabel(
        f"task {short_name(notifier.callback)}", Layer.TASK, code_tags(notifier.callback)
    )


def _begin(notifier: Any) -> Run:
    return TRACER.choose(TRACER.begin(_label_of(notifier)))


def _count_as_batch(run: Run, notifier: Any) -> None:
    TRACER.count_as(run, _label_of(notifier).name, None)


def install(probe: Probe) -> None:
    def counting(original: Function) -> Function:
        @functools.wraps(original)
        def notify(notifier: Any) -> None:
            run = RUN.get()
            if traced() is None:
                probe.run(probe.safely(_begin, notifier), functools.partial(original, notifier))
            elif run is None or run.ledger.root.label.layer != Layer.THREAD:
                original(notifier)
            else:
                probe.safely(_count_as_batch, run, notifier)
                try:
                    run_named(run.ledger.operation, lambda: original(notifier), room=False)
                except Exception as error:
                    probe.safely(run.ledger.root.fail, type(error).__name__)
                    raise
                finally:
                    CURRENT.set(None)
                    probe.finish(run)

        return notify

    probe.patch("neutron.notifiers.batch_notifier:BatchNotifier._notify", counting)
