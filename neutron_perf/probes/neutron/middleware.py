"""The CPU time of each WSGI middleware in the API's pipelines, whoever wrote it."""

import functools
import inspect
from typing import Any

from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.naming import short_name
from neutron_perf.recording.code import MIDDLEWARE
from neutron_perf.recording.ledger import Code, current

# What a middleware calls the application inside it.
INNER = ("application", "app", "_application", "_app")
LONGEST_PIPELINE = 100
# It serves many resources itself, so its time is the API's own.
DISPATCHER = "ExtensionMiddleware"


def _inside(app: Any) -> tuple[str, Any]:
    """The name under which it holds the next application, and that. None for the last."""
    is_closure = inspect.isfunction(app)
    held = inspect.getclosurevars(app).nonlocals if is_closure else getattr(app, "__dict__", {})
    return next(((name, held[name]) for name in INNER if callable(held.get(name))), ("", None))


def _code_of(app: Any) -> Code | None:
    """None for what is no middleware. It is timed only to be left out of those round it."""
    name = short_name(app) if inspect.isroutine(app) else type(app).__name__
    is_middleware = _inside(app)[1] is not None and name != DISPATCHER
    return (f"middleware {name}", MIDDLEWARE) if is_middleware else None


def install(probe: Probe) -> None:
    seen: set[object] = set()

    def timed(function: Function, code: Code | None) -> Function:
        def call(*args: Any, **kwargs: Any) -> Any:
            ledger = current()
            if ledger is None or not ledger.code_weight:
                return function(*args, **kwargs)
            began = probe.safely(ledger.code_clock)
            try:
                return function(*args, **kwargs)
            finally:
                if began is not None:
                    probe.safely(ledger.book_code, code, began)

        return call

    def time_class(app: Any) -> None:
        """On the class, so that the objects of the pipeline stay what they are."""
        cls = type(app)
        descriptor, code = inspect.getattr_static(cls, "__call__"), _code_of(app)

        # Most requests are not timed. They get the method itself, with no frame of ours round it.
        def bound(_: object, app: Any, owner: type | None = None) -> Any:
            method, ledger = descriptor.__get__(app, owner), current()
            if ledger is None or not ledger.code_weight or app is None:
                return method
            return probe.safely(timed, method, code) or method

        class Method:
            __get__ = bound

        cls.__call__ = Method()  # type: ignore[assignment]

    def time_pipelines(url_map: Any) -> None:
        for _, app in url_map.applications:
            outer, name = None, ""
            for _ in range(LONGEST_PIPELINE):
                kind = app if inspect.isroutine(app) or isinstance(app, functools.partial) else None
                if kind is None and type(app) not in seen:
                    seen.add(type(app))
                    time_class(app)
                elif kind and kind not in seen and name in getattr(outer, "__dict__", ()):
                    wrapper = functools.wraps(app)(timed(app, _code_of(app)))
                    seen.add(wrapper)
                    setattr(outer, name, wrapper)
                outer, (name, app) = app, _inside(app)
                if app is None:
                    break

    def adding(original: Function) -> Function:
        @functools.wraps(original)
        def add(url_map: Any, *args: Any) -> None:
            original(url_map, *args)
            probe.attach(time_pipelines, url_map)

        return add

    probe.patch("paste.urlmap:URLMap.__setitem__", adding)
