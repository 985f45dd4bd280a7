"""Waits for the threads and RPC handlers that a block set off in this process."""

import gc
import time
from collections.abc import Iterator, Sequence
from typing import Any

from neutron_perf.recording.blocks import Capture
from neutron_perf.testing.measurement import CannotCount
from neutron_perf.testing.outbound import Message

WAIT_SECONDS = 60.0


def wait_for_work(captured: Capture, messages: Sequence[Message]) -> None:
    """`messages` may grow meanwhile, as handlers send their own."""
    deadline = time.monotonic() + WAIT_SECONDS
    listening: list[Any] | None = None
    while True:
        ended = captured.ended
        if listening is None and not all(message.awaited for message in messages):
            listening = list(_listening_targets())
        pending = captured.running_threads()
        handled = captured.handlers_by_sender()
        for message in list(messages):
            if handled[message.sender] < _receivers(message, listening or []):
                pending.append(f"the handler of {message.method}")
        if not pending and captured.ended == ended:
            return
        if time.monotonic() > deadline:
            raise CannotCount(
                f"{WAIT_SECONDS:g} s after the block, this had not ended: {', '.join(pending)}. "
                "Start what runs for ever before the block."
            )
        time.sleep(0.002)


def _receivers(message: Message, listening: Sequence[Any]) -> int:
    """How many servers in this process take a cast. Most of Neutron's go to absent agents."""
    if message.awaited:
        return 0
    target = message.target
    here = [t for t in listening if t.topic == target.topic and target.server in (None, t.server)]
    return len(here) if target.fanout else min(len(here), 1)


def _listening_targets() -> Iterator[Any]:
    """oslo.messaging keeps no list of its servers, and they may be older than our probes."""
    from oslo_messaging.rpc.server import RPCServer

    for server in gc.get_referrers(RPCServer, *RPCServer.__subclasses__()):
        if issubclass(type(server), RPCServer) and server._started:
            yield server._target
