"""The subscribers of neutron-lib's callback registry."""

from functools import partial
from typing import Any

from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.naming import code_tags, short_name
from neutron_perf.recording.ledger import current
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.traces import tags as tag
from neutron_perf.traces.tags import Layer

MAX_KNOWN = 4096


def install(probe: Probe) -> None:
    labels: dict[tuple[object, str, str], SpanLabel] = {}

    def label_of(
        subscriber: Any, resource: str, event: str, /, *args: Any, **kwargs: Any
    ) -> SpanLabel:
        function = getattr(subscriber, "__func__", subscriber)
        key = (function, resource, event)
        if key not in labels:
            if len(labels) >= MAX_KNOWN:
                labels.clear()
            tags = {tag.EVENT: f"{resource}.{event}", **code_tags(subscriber)}
            labels[key] = SpanLabel(f"callback {short_name(subscriber)}", Layer.CALLBACK, tags)
        return labels[key]

    def call(subscriber: Function, /, *args: Any, **kwargs: Any) -> Any:
        return subscriber(*args, **kwargs)

    notify = probe.spanned(call, label_of)

    # The registry makes one such tuple per subscriber and event. Its own tables stay as they are.
    def wrapping(callback_tuple: Function) -> Function:
        def make(callback_id: str, subscriber: Function, *rest: Any) -> Any:
            if current() is not None:
                subscriber = partial(notify, subscriber)
            return callback_tuple(callback_id, subscriber, *rest)

        return make

    probe.patch("neutron_lib.callbacks.manager:Callback", wrapping)
