"""Remembers a worker's latest calls, to say which of them made a later one wait in the queue."""

from collections import Counter, deque
from collections.abc import Iterable

from neutron_perf.recording.ledger import Ledger
from neutron_perf.traces import tags as tag

REMEMBERED = 2000
LEAST_WAIT_US = 100_000

_Call = tuple[int, int, str, str]  # its end, start, layer and operation


def _call(ledger: Ledger, end: int) -> _Call:
    return end, ledger.root.start, ledger.root.label.layer, ledger.operation


class QueueHolders:
    def __init__(self) -> None:
        self._ended: deque[_Call] = deque(maxlen=REMEMBERED)

    def note(self, ledger: Ledger) -> None:
        self._ended.append(_call(ledger, ledger.root.start + ledger.root.duration))

    def tag(self, victim: Ledger, running: Iterable[Ledger]) -> None:
        """With the operation that ran for longest during its wait, if it had one."""
        root = victim.root
        waited_us = victim.queue_wait_us or int(root.get(tag.QUEUE_WAIT_US, 0))
        if waited_us < LEAST_WAIT_US:
            return
        since, until = root.start - waited_us * 1000, root.start
        open_calls = [_call(ledger, until) for ledger in running]
        times: Counter[str] = Counter()
        calls: Counter[str] = Counter()
        for end, start, layer, operation in (*open_calls, *reversed(self._ended.copy())):
            if end <= since:
                break
            if layer == root.label.layer and start < until:
                times[operation] += min(end, until) - max(start, since)
                calls[operation] += 1
        for operation, time_ns in times.most_common(1):
            root.set(tag.QUEUE_HOLDER, operation)
            root.set(tag.QUEUE_HOLDER_US, time_ns // 1000)
            root.set(tag.QUEUE_HOLDER_CALLS, calls[operation])
