"""What the threads and handlers that serve one request share within a process."""

import os
import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

# Up to this share of max_spans, each call has a span of its own.
UNFOLDED = 0.6

Id = TypeVar("Id")


def new_id(bits: int) -> int:
    """Not from `random`: ids must not disturb a seeded one, nor repeat after a fork."""
    return int.from_bytes(os.urandom(8), "big") >> (64 - bits) | 1 << (bits - 1)


class Drawn(Generic[Id]):
    """An id that is drawn when it is first read, as most never are. It can be set too.

    Unlike with cached_property, threads that read it at once get the same one.
    """

    def __init__(self, draw: Callable[[], Id]) -> None:
        self._draw = draw

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> Id:
        if instance is None:
            return self  # type: ignore[return-value]
        drawn: Id = vars(instance).setdefault(self._name, self._draw())
        return drawn


class Group:
    trace_id = Drawn(lambda: os.urandom(16).hex())
    # Names the group in messages. A trace id can't: clients choose and reuse those.
    token = Drawn(lambda: os.urandom(8).hex())
    signed = False
    is_alone = False  # It is kept within a budget, which its threads and messages would escape.
    is_start_up = False  # The threads that it starts join it, and may live for ever.
    spans = 0

    def __init__(
        self,
        max_spans: int,
        *,
        sampled: bool = False,
        kept: bool = False,
        detailed: bool = True,
        examines: bool = False,
        collect: Callable[[Any], None] | None = None,
    ) -> None:
        self.max_spans = max_spans
        self.unfolded_spans = int(max_spans * UNFOLDED)
        self.sampled = sampled
        self.kept = kept
        # Its ledgers are detailed from their start.
        self.detailed = detailed
        # Someone asked for this trace, so each statement's rows examined are measured.
        self.examines = examines
        self.born = time.monotonic()
        # Takes finished ledgers instead of the exporters.
        self.collect = collect
        # One entry for each thread or message that was handed work and has not finished it.
        self.unfinished: set[object] = set()

    @property
    def wanted(self) -> bool:
        """False while a request that asked for a trace has not yet proved its right."""
        return self.sampled or self.kept
