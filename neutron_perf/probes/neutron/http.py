"""API requests, from the first middleware on, and the header that asks for a trace."""

import functools
from typing import Any

from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.naming import client_name, tag_caller
from neutron_perf.probes.neutron import routes
from neutron_perf.recording import outages, traceparent
from neutron_perf.recording.meter import metered
from neutron_perf.recording.nodes import Node, SpanLabel
from neutron_perf.recording.recorder import CURRENT, Recording, current
from neutron_perf.recording.sampling import MinuteBudget
from neutron_perf.recording.tracer import TRACER
from neutron_perf.runtime.green import under_eventlet
from neutron_perf.traces import headers
from neutron_perf.traces import tags as tag
from neutron_perf.traces.probes_off import unknown_counts
from neutron_perf.traces.tags import Layer, Reason, is_uuid

Environ = dict[str, Any]

ASKING_KEY = "HTTP_" + headers.TRACE_REQUEST.upper().replace("-", "_")
SIGNED_KEY = "HTTP_X_TRACE_HMAC"
REQUEST_KEY = "neutron_perf.request"
COUNT_OF_METRIC = {"cpu": "cpu_us", "sql": "db_us"}
ANONYMOUS_PER_MINUTE = 30  # sampled traces of requests that were never authenticated

_anonymous = MinuteBudget()


def _route(environ: Environ) -> routes.Route:
    method, path = environ.get("REQUEST_METHOD", ""), environ.get("PATH_INFO", "")
    return routes.route_of(method, path, routes.vocabulary())


class Request:
    """A request that is being counted, and perhaps recorded."""

    def __init__(self, environ: Environ) -> None:
        self._environ = environ
        self._granted: Recording | None = None  # to a client that asked, and may
        self._is_anonymous = True
        route = _route(environ)
        self.run = run = TRACER.begin(
            SpanLabel(route.operation, Layer.API, {tag.SPAN_KIND: "server"})
        )
        run.meter.client = client_name(environ.get("HTTP_USER_AGENT"))
        root, rules = run.meter.root, TRACER.rules()
        root.set(tag.HTTP_METHOD, route.method)
        root.set(tag.HTTP_ROUTE, route.template)
        if route.resource_id and rules.resource_ids:
            root.set(tag.RESOURCE_ID, route.resource_id)
        self._samples_by_project = bool(rules.projects)
        if not self._samples_by_project:
            TRACER.sample(run)
        if run.recording is None and (SIGNED_KEY in environ or _asks(environ)):
            # Recorded on trust until OSProfiler has checked the signature, or policy the asker.
            run.record(TRACER.new_group())
        self._follow_traceparent()

    def authenticated(self) -> None:
        """Only now is it known who asks. Until now nothing has been handed on."""
        environ, run, early = self._environ, self.run, self.run.recording
        context = environ.get("neutron.context")
        request_ids = map(environ.get, ("openstack.request_id", "openstack.global_request_id"))
        tag_caller(run.meter, getattr(context, "project_id", None), *request_ids)
        self._is_anonymous = False
        if query := environ.get("QUERY_STRING"):
            run.meter.root.set(tag.QUERY_KEYS, routes.query_keys(query, routes.vocabulary()))
        CURRENT.set(None)
        if early is not None and _asks(environ) and TRACER.may_force(context):
            self._granted, early.group.kept = early, True
            early.group.examines = True
            early.root.set(tag.REASON, Reason.ASKED)
        if self._samples_by_project and not (early and early.group.kept):
            TRACER.sample(run)
        TRACER.trace_if_costly(run)
        if early is None:
            self._follow_traceparent()
        elif not early.group.wanted:
            run.recording = None
        CURRENT.set(run.recording)

    def responding(self, status: str, sent: list[tuple[str, str]]) -> list[tuple[str, str]]:
        root = self.run.meter.root
        code = int(status[:3])
        root.set(tag.HTTP_STATUS, code)
        if code >= 500:
            root.fail(str(code))
        for name, value in sent:
            if name.lower() == "content-length":
                root.set(tag.HTTP_RESPONSE_SIZE, int(value))
            elif name.lower() == "x-openstack-request-id" and is_uuid(value):
                root.set(tag.REQUEST_ID, value)
        if self._is_anonymous:
            self._limit_sampling()
        if self._granted is None:
            return sent
        trace_id = (headers.TRACE_ID, self._granted.group.trace_id)
        return [*sent, trace_id, (headers.SERVER_TIMING, _server_timing(self._granted))]

    def _limit_sampling(self) -> None:
        """Or a caller without a token could push every other trace out of the store."""
        group = self.run.recording.group if self.run.recording else None
        if group and group.sampled and not (group.signed or _anonymous.take(ANONYMOUS_PER_MINUTE)):
            group.sampled = group.kept = False

    def _follow_traceparent(self) -> None:
        recording = self.run.recording
        if recording and (ids := traceparent.parse(self._environ.get("HTTP_TRACEPARENT"))):
            recording.group.trace_id, recording.parent_id = ids


def _server_timing(recording: Recording) -> str:
    times = {
        "total": recording.meter.elapsed_ns,
        "cpu": recording.meter.cpu_ns,
        "sql": recording.sql_ns,
    }
    counts = {
        "statements": recording.statements,
        "rows": recording.rows,
        "objects": recording.objects,
    }
    if recording.examined_unit:
        counts["examined"] = recording.examined
    metrics = {name: f"dur={ns / 1e6:.2f}" for name, ns in times.items()}
    metrics |= {name: f"desc={count}" for name, count in counts.items()}
    unknown = unknown_counts(outages.off_since(recording.root.start), eventlet=under_eventlet())
    known = (name for name in metrics if COUNT_OF_METRIC.get(name, name) not in unknown)
    return ", ".join(f"{name};{metrics[name]}" for name in known)


def _asks(environ: Environ) -> bool:
    return bool(environ.get(ASKING_KEY, "").strip().lower() == headers.TRACE_REQUEST_VALUE)


def _count_item(root: Node) -> None:
    if root.get(tag.HTTP_METHOD, "") != "DELETE":  # its item is only for a notification
        root.add(tag.ITEMS, 1)


def _authenticated(call: Any) -> None:
    """`call` is WSGI's environ, or WebOb's request."""
    if request := getattr(call, "environ", call).get(REQUEST_KEY):
        request.authenticated()


def install(probe: Probe) -> None:
    def outermost(original: Function) -> Function:
        within_block = probe.spanned(
            original, lambda _, environ, __: SpanLabel(_route(environ).operation, Layer.API)
        )

        @functools.wraps(original)
        def call(url_map: Any, environ: Environ, start_response: Function) -> Any:
            if current() is not None and REQUEST_KEY not in environ:
                return within_block(url_map, environ, start_response)
            # One map may lead to another.
            request = None if REQUEST_KEY in environ else probe.safely(Request, environ)
            if request is None:
                return original(url_map, environ, start_response)

            def respond(status: str, sent: Any, *error: Any, **kwargs: Any) -> Any:
                extended = probe.safely(request.responding, status, sent)
                return start_response(status, extended or sent, *error, **kwargs)

            environ[REQUEST_KEY] = request
            try:
                return probe.run(request.run, lambda: original(url_map, environ, respond))
            finally:
                environ.pop(REQUEST_KEY, None)

        return call

    # The first stop after authentication, in Keystone's pipeline and in noauth's.
    def after_authentication(descriptor: Any) -> Function:
        def call(middleware: Any, first: Any, /, *args: Any, **kwargs: Any) -> Any:
            probe.safely(_authenticated, first)
            return descriptor.__get__(middleware, type(middleware))(first, *args, **kwargs)

        return call

    # Neutron filters the attributes of each item that it is about to return.
    def counting_items(original: Function) -> Function:
        @functools.wraps(original)
        def filter_attributes(*args: Any, **kwargs: Any) -> Any:
            if measured := current() or metered():
                probe.safely(_count_item, measured.root)
            return original(*args, **kwargs)

        return filter_attributes

    probe.patch("paste.urlmap:URLMap.__call__", outermost)
    probe.patch("neutron.api.extensions:ExtensionMiddleware.__call__", after_authentication)
    probe.patch(
        "neutron.pecan_wsgi.hooks.policy_enforcement:PolicyHook._filter_attributes", counting_items
    )
    # Extensions' resources, such as routers and security groups, never reach Pecan.
    probe.patch("neutron.api.v2.base:Controller._filter_attributes", counting_items)
