"""The service plugin of the Neutron on trial. Its owner tells it when a step starts and ends.

The owner makes the agents' calls itself, and says when OVN reports a port. So messages to agents
and events for Nova are written down and go no further, and nothing runs beside a step.
"""

import contextlib
import functools
import gc
import inspect
import json
import logging
import math
import os
import re
import resource
import threading
import time
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy
from neutron_lib.db import model_base
from neutron_lib.plugins import directory
from neutron_lib.services.base import ServicePluginBase
from oslo_config import cfg
from oslo_messaging.notify.notifier import Notifier

from neutron_perf.lab.inside import NOVA_SOCKET_VARIABLE, ovn_events
from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.neutron import policy_cache
from neutron_perf.recording.blocks import trace_block
from neutron_perf.testing.outbound import unnoticed
from neutron_perf.trial.inside import CONTROL_VARIABLE, chance, witness

OUR_PATHS = "/neutron-perf/"
SIMULATED_AGENTS = "neutron_perf.lab.inside"
WRITE = re.compile(
    r"\s*(?:(?:INSERT|REPLACE|DELETE)\b[\s\w]*?\b(?:INTO|FROM)|UPDATE)\s+[`\"]?(\w+)", re.IGNORECASE
)
REFERENCE_ITEMS = 2000


@dataclass(eq=False)
class _Step:
    is_watched: bool = False
    journal: list[str] = field(default_factory=list)
    errors: list[tuple[str, str]] = field(default_factory=list)  # a kind, and the whole text
    written: set[str] = field(default_factory=set)
    models: set[type] = field(default_factory=set)
    handlers: set[int] = field(default_factory=set)  # the threads that are at work on it
    slept: float = 0  # the seconds that those asked for
    own_cpu_ns: int = 0  # spent in writing the journal
    cpu_ns: list[int] = field(default_factory=list)  # the clock, at each handler's start and end


_step = _Step()
_models: set[type] = set()
_options_read: set[tuple[str, str]] = set()


class TrialPlugin(ServicePluginBase):
    supported_extension_aliases = ()
    __filter_validation_support = True

    def __init__(self) -> None:
        super().__init__()
        chance.seed(0, 0)
        chance.hash_objects_by_age()
        os.environ.pop(NOVA_SOCKET_VARIABLE, None)  # so that it plugs no port into OVN
        probe = Probe("trial")
        probe.patch("paste.urlmap:URLMap.__call__", _serving)
        probe.patch("oslo_messaging.rpc.dispatcher:RPCDispatcher._do_dispatch", _handling)
        probe.patch("neutron.notifiers.batch_notifier:BatchNotifier.queue_event", _dropping)
        probe.patch("oslo_config.cfg:ConfigOpts._get", _reading_option)
        probe.patch("time:sleep", _sleeping)
        probe.apply()
        witness.install(_write_down)
        witness.watch(Notifier, "_notify", "notification", _notification, _write_down)
        logging.getLogger().addHandler(_Errors(logging.ERROR))
        sqlalchemy.event.listen(sqlalchemy.Engine, "before_cursor_execute", _note_write)
        sqlalchemy.event.listen(model_base.BASEV2, "load", _note_model, propagate=True)

    def get_plugin_type(self) -> str:
        return "neutron_perf_trial"

    def get_plugin_description(self) -> str:
        return "Writes down what each request does, for neutron-perf try"


def start(step: int, round: int, cpu_seconds: int) -> None:
    """Round 0 is watched. The later ones are only timed."""
    global _step
    _step = _Step(is_watched=not round)
    chance.seed(step, round)
    policy_cache.start_anew()
    # The kernel ends a request that has run away, before it takes all the memory.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _, most = resource.getrlimit(resource.RLIMIT_CPU)
    limit = math.ceil(time.process_time()) + cpu_seconds
    resource.setrlimit(resource.RLIMIT_CPU, (limit if most < 0 else min(limit, most), most))
    # A collection would fall on one request or another by chance.
    gc.set_threshold(0)
    gc.collect()
    gc.freeze()


def end() -> dict[str, object]:
    step, step.is_watched = _step, False
    first, last = min(step.cpu_ns, default=0), max(step.cpu_ns, default=0)
    return {
        "journal": f"[{','.join(step.journal)}]",
        "errors": step.errors,
        "written": sorted(step.written),
        "models": sorted({place for model in step.models for place in _declarers(model)}),
        "slept_ms": round(step.slept * 1000),
        "cpu_us": max(last - first - step.own_cpu_ns, 0) // 1000,
        "reference_us": _time_reference(),
    }


def ignore_ovn_events() -> None:
    """How often OVN reports a port, and when, is a matter of chance."""
    ovn_events.Commands().set_deaf(True)


def tell_ovn_driver(method: str, arguments: dict[str, object], traced: bool) -> list[str | None]:
    """As the handler of an event does. Returns the error and the trace's id, if there are any."""
    driver = directory.get_plugin().mechanism_manager.mech_drivers["ovn"].obj
    trace = trace_block(f"ovn {method}") if traced else contextlib.nullcontext()
    try:
        with _timed(), trace as trace_id:
            getattr(driver, method)(**arguments)
    except Exception as error:
        logging.getLogger(__name__).exception("%s failed", method)
        return [type(error).__name__, None]
    return [None, trace_id]


def used_models() -> list[tuple[str, str]]:
    """The file and name of each class that a loaded object was an instance of."""
    classes = {base for model in _models for base in model.__mro__[:-1]}
    return [(os.path.realpath(inspect.getfile(each)), each.__name__) for each in classes]


@functools.cache
def _declarers(model: type) -> set[tuple[str, str]]:
    """The classes that say how it is loaded. A backref stands in the class at its other end."""
    related = (each.mapper.class_ for each in sqlalchemy.inspect(model).relationships)
    classes = (*model.__mro__[:-1], *related)
    return {(os.path.realpath(inspect.getfile(each)), each.__name__) for each in classes}


def unknown_options(options: list[tuple[str, str]]) -> list[str]:
    def is_known(section: str, name: str) -> bool:
        return name in (cfg.CONF if section == "DEFAULT" else cfg.CONF.get(section, ()))

    return [".".join(option) for option in options if not is_known(*option)]


def unread_options(options: list[list[str]]) -> list[list[str]]:
    return [option for option in options if tuple(option) not in _options_read]


_QUESTIONS = (used_models, unknown_options, unread_options)
_COMMANDS = (start, end, ignore_ovn_events, tell_ovn_driver, *_QUESTIONS)
COMMANDS: dict[str, Function] = {each.__name__: each for each in _COMMANDS}


def _time_reference() -> int:
    """The same work each time, which shows how fast the machine is just now."""
    started = time.thread_time_ns()
    sorted({f"{number:x}": [number] for number in range(REFERENCE_ITEMS)}.items())
    return (time.thread_time_ns() - started) // 1000


@contextlib.contextmanager
def _timed() -> Iterator[None]:
    _step.cpu_ns.append(time.process_time_ns())
    _step.handlers.add(threading.get_ident())
    try:
        yield
    finally:
        _step.handlers.discard(threading.get_ident())
        _step.cpu_ns.append(time.process_time_ns())


def _serving(original: Function) -> Function:
    def call(url_map: Any, environ: dict[str, Any], start_response: Function) -> Any:
        path = environ.get("PATH_INFO", "")
        if path == OUR_PATHS + os.environ[CONTROL_VARIABLE]:
            body = environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"]))
            command, arguments = json.loads(body)
            answer = json.dumps(COMMANDS[command](*arguments)).encode()
            start_response("200 OK", [])
            return [answer]
        with contextlib.nullcontext() if path.startswith(OUR_PATHS) else _timed():
            return original(url_map, environ, start_response)

    return call


def _handling(original: Function) -> Function:
    def dispatch(dispatcher: Any, endpoint: Any, method: str, *rest: Any) -> Any:
        if method == "push" or type(endpoint).__module__.startswith(SIMULATED_AGENTS):
            return None
        with _timed():
            return original(dispatcher, endpoint, method, *rest)

    return dispatch


def _reading_option(original: Function) -> Function:
    def get(options: object, name: str, group: Any = None, *rest: Any, **more: Any) -> Any:
        if _step.is_watched:
            _options_read.add((getattr(group, "name", group) or "DEFAULT", name))
        return original(options, name, group, *rest, **more)

    return get


def _sleeping(original: Function) -> Function:
    """A sleep costs no CPU time, and the clock is too noisy to show it."""

    def sleep(seconds: float) -> None:
        if threading.get_ident() in _step.handlers:
            _step.slept += seconds
        original(seconds)

    return staticmethod(sleep)  # like the original, it is not bound if a class holds it


def _dropping(original: Function) -> Function:
    return lambda notifier, event: None


def _notification(_: object, context: object, event: str, payload: object, *more: Any) -> Any:
    return [event, payload]


def _write_down(kind: str, entry: witness.Entry) -> None:
    if entry and _step.is_watched:
        started = time.thread_time_ns()
        with unnoticed():
            try:
                told = witness.plain(entry, witness.identity)
            except Exception as error:  # Neutron itself may never read that part.
                told = [entry[0], f"unreadable: {type(error).__name__}"]
        _step.journal.append(json.dumps([kind, *told], default=str))
        _step.own_cpu_ns += time.thread_time_ns() - started


def _note_write(connection: object, cursor: object, statement: str, *rest: object) -> None:
    if _step.is_watched and (write := WRITE.match(statement)):
        _step.written.add(write[1])


def _note_model(row: object, context: object) -> None:
    _models.add(type(row))
    _step.models.add(type(row))


class _Errors(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if not record.name.startswith(SIMULATED_AGENTS):  # which repeat what the server raised
            error = record.exc_info[1] if record.exc_info else None
            lines = traceback.format_exception(error) if error else []
            kind = type(error).__name__ if error else record.name
            _step.errors.append((kind, "".join([f"{record.getMessage()}\n", *lines])))
