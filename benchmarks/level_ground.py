"""Service plugins that the overhead benchmark loads into its servers, to make them comparable."""

import _thread
import functools
import gc
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from neutron_lib.callbacks import events, registry, resources
from neutron_lib.services.base import ServicePluginBase
from oslo_messaging.rpc import dispatcher
from paste import urlmap

from benchmarks.cpu import BACKGROUND, FLUSHED_FILE
from neutron_perf.counters.store import writer
from neutron_perf.recording import watcher
from neutron_perf.recording.stack_room import with_room
from neutron_perf.recording.tracer import TRACER

SLOWDOWN = 50  # roughly, under Callgrind


class Steady(ServicePluginBase):
    """Freezes the heap when a router is created, and names the threads that neutron-perf starts."""

    supported_extension_aliases = ()
    __filter_validation_support = True

    def __init__(self) -> None:
        super().__init__()
        registry.subscribe(_freeze, resources.ROUTER, events.AFTER_CREATE)
        # `threading` keeps its own reference, so Neutron's threads do not come this way.
        start = _thread.start_new_thread
        _thread.start_new_thread = lambda work, arguments: start(_named, (work, *arguments))

    def get_plugin_type(self) -> str:
        return "benchmark"

    def get_plugin_description(self) -> str:
        return self.__doc__


class Roomy(Steady):
    """Also gives a server without neutron-perf the room on the frame stack that it gives."""

    __filter_validation_support = True

    def __init__(self) -> None:
        super().__init__()
        for owner, name in (
            (urlmap.URLMap, "__call__"),
            (dispatcher.RPCDispatcher, "dispatch"),
        ):
            setattr(owner, name, _given_room(getattr(owner, name)))


def _freeze(*_: object, **__: object) -> None:
    gc.collect()
    gc.freeze()


def _given_room(original: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: with_room(functools.partial(original, *args, **kwargs))


def _named(work: Callable[..., object], *arguments: object) -> None:
    Path("/proc/thread-self/comm").write_text(BACKGROUND)
    work(*arguments)
    time.sleep(86_400)  # an ended thread's CPU could no longer be read


class UnderValgrind(ServicePluginBase):
    """Slows what runs by the clock as Valgrind slows requests, and flushes on SIGUSR2."""

    supported_extension_aliases = ()
    __filter_validation_support = True

    def __init__(self) -> None:
        super().__init__()
        sys.setswitchinterval(sys.getswitchinterval() * SLOWDOWN)
        watcher.TICK_SECONDS *= SLOWDOWN
        writer.SLOTS = writer.SLOTS._replace(seconds=86_400)
        signal.signal(signal.SIGUSR2, _flush)

    def get_plugin_type(self) -> str:
        return "valgrind"

    def get_plugin_description(self) -> str:
        return self.__doc__


def _flush(*_: object) -> None:
    if TRACER.count:
        for submit in (TRACER.submit, TRACER.count):
            submit.__self__.flush(300)
    Path(FLUSHED_FILE).touch()
