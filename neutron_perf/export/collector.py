"""What OTLP and Jaeger share: spans cut into requests, and OTLP's rules for retrying."""

import email.utils
import time
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial

from neutron_perf.export.base import Delivery, Destination, ExportError
from neutron_perf.export.endpoint import Answer, Endpoint
from neutron_perf.traces.model import Process, Span, Trace

RETRYABLE = frozenset({429, 502, 503, 504})
# Below the 1 MiB that nginx allows a request by default.
MAX_REQUEST_BYTES = 900_000


class Collector(Destination):
    content_type: str
    max_request_spans = 2000
    seconds_per_span = 0.0

    def __init__(self, name: str, endpoint: Endpoint) -> None:
        self.name = name
        self._endpoint = endpoint

    @abstractmethod
    def encode_spans(self, trace_id: str, spans: Sequence[Span]) -> Iterator[bytes]: ...

    @abstractmethod
    def encode_request(self, process: Process, spans: Sequence[bytes]) -> bytes: ...

    def rejected_spans(self, answer: Answer) -> int:
        return 0

    def check(self) -> None:
        """Sends a request without spans, and raises ExportError unless it is accepted."""
        try:
            self._post(self.encode_request(Process("neutron-perf"), []))
        finally:
            self.disconnect()

    def disconnect(self) -> None:
        self._endpoint.disconnect()

    def deliveries(self, traces: Sequence[Trace]) -> Iterator[Delivery]:
        pending: list[bytes] = []
        sender = Process("")
        size = finished = 0
        for trace in traces:
            for process, spans in _by_process(trace):
                if pending and process != sender:
                    yield self._delivery(sender, pending, finished)
                    pending, size, finished = [], 0, 0
                sender = process
                for span in self.encode_spans(trace.trace_id, spans):
                    size += len(span)
                    if pending and (
                        size > MAX_REQUEST_BYTES or len(pending) == self.max_request_spans
                    ):
                        yield self._delivery(sender, pending, finished)
                        pending, size, finished = [], len(span), 0
                    pending.append(span)
            finished += 1
        yield self._delivery(sender, pending, finished)

    def _delivery(self, process: Process, spans: Sequence[bytes], traces: int) -> Delivery:
        send = partial(self._post, self.encode_request(process, spans))
        return Delivery(send, traces, rest=len(spans) * self.seconds_per_span)

    def _post(self, body: bytes) -> int:
        answer = self._endpoint.post(body, self.content_type)
        reason = f"it answered HTTP {answer.status}"
        if answer.status in RETRYABLE:
            raise ExportError(reason, retry=True, wait=_retry_after(answer))
        if 300 <= answer.status < 400:
            raise ExportError(f"{reason}, and redirects are not followed")
        if not 200 <= answer.status < 300:
            raise ExportError(reason)
        if answer.body and answer.headers.get_content_type() == "text/html":
            raise ExportError("it answered with a web page, so this is not a collector's port")
        return self.rejected_spans(answer)


def _by_process(trace: Trace) -> list[tuple[Process, list[Span]]]:
    groups: dict[int, list[Span]] = {}
    for span in trace.spans:
        groups.setdefault(id(span.process), []).append(span)
    return [(spans[0].process, spans) for spans in groups.values()]


def _retry_after(answer: Answer) -> float:
    value = str(answer.headers.get("Retry-After", "")).strip()
    if value.isdecimal():
        return float(value)
    try:
        return max(email.utils.parsedate_to_datetime(value).timestamp() - time.time(), 0.0)
    except (ValueError, OverflowError):
        return 0.0
