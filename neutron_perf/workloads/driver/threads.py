"""Runs work in threads that a signal never cuts short.

A request that is abandoned half way may still create something, after the clean-up has looked.
"""

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import TypeVar

from neutron_perf.lab.client import Stopped

Item = TypeVar("Item")


def for_each(
    items: Iterable[Item], work: Callable[[Item], object], threads: int, stopping: threading.Event
) -> None:
    """On an error or a signal, sets `stopping`, waits for the work in hand, and raises."""
    waiting = deque(items)

    def take_turns() -> None:
        while not stopping.is_set():
            try:
                item = waiting.popleft()
            except IndexError:
                return
            with contextlib.suppress(Stopped):
                work(item)

    with ThreadPoolExecutor(threads) as pool:
        try:
            futures = [pool.submit(take_turns) for _ in range(threads)]
            for ended in wait(futures, return_when=FIRST_EXCEPTION).done:
                ended.result()
        except BaseException:
            stopping.set()
            raise
