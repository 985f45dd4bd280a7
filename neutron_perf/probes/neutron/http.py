"""API requests, from the first middleware on, and the header that asks for a trace."""

import functools
from typing import Any

from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.naming import tag_caller
from neutron_perf.probes.neutron import identity, routes
from neutron_perf.probes.process import web_server
from neutron_perf.probes.waiting import book_queue
from neutron_perf.recording import totals, traceparent
from neutron_perf.recording.ledger import CURRENT, Ledger, current, traced
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.recording.sampling import MinuteBudget
from neutron_perf.recording.tracer import TRACER
from neutron_perf.traces import headers
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Tags
from neutron_perf.traces.tags import Layer, Reason, is_uuid

Environ = dict[str, Any]

ASKING_KEY = "HTTP_" + headers.TRACE_REQUEST.upper().replace("-", "_")
SIGNED_KEY = "HTTP_X_TRACE_HMAC"
TRACEPARENT_KEY = "HTTP_TRACEPARENT"
REQUEST_KEY = "neutron_perf.request"
REQUEST_ID_KEY, GLOBAL_ID_KEY = "openstack.request_id", "openstack.global_request_id"
COUNT_OF_METRIC = {"cpu": "cpu_us", "sql": "db_us"}
ANONYMOUS_PER_MINUTE = 30  # sampled traces of requests that were never authenticated

_anonymous = MinuteBudget()


def _route(environ: Environ) -> routes.Route:
    method, path = environ.get("REQUEST_METHOD", ""), environ.get("PATH_INFO", "")
    return routes.route_of(method, path, routes.vocabulary())


@functools.lru_cache(maxsize=1024)
def _label(method: str, template: str) -> SpanLabel:
    tags: Tags = {tag.SPAN_KIND: "server", tag.HTTP_METHOD: method, tag.HTTP_ROUTE: template}
    return SpanLabel(f"{method} {template}", Layer.API, tags)


class Request:
    """A request that is being counted, and perhaps traced."""

    _is_granted = False  # It asked for a trace, and may have one.
    _is_anonymous = True

    def __init__(self, environ: Environ) -> None:
        self._environ = environ
        queued_us = web_server.queued_us(environ)
        route = _route(environ)
        self.run = run = TRACER.begin(_label(route.method, route.template), anonymous=True)
        ledger, rules = run.ledger, TRACER.last_rules
        book_queue(ledger, queued_us)
        ledger.client = identity.program_of(environ)
        if route.resource_id and rules.resource_ids:
            ledger.root.set(tag.RESOURCE_ID, route.resource_id)
        # In detail on trust, until OSProfiler has checked the signature, or policy the asker.
        self._is_on_trust = SIGNED_KEY in environ or (ASKING_KEY in environ and _asks(environ))
        if self._is_on_trust:
            ledger.join(TRACER.new_group())
        self._samples_by_project = bool(rules.projects)
        if rules.sample_rate and not self._samples_by_project:
            TRACER.sample(run)
        if TRACEPARENT_KEY in environ:
            self._follow_traceparent()

    def authenticated(self) -> None:
        """Only now is it known who asks. Until now nothing has been handed on."""
        environ, run, ledger = self._environ, self.run, self.run.ledger
        context = environ.get("neutron.context")
        project, request_id = getattr(context, "project_id", None), environ.get(REQUEST_ID_KEY)
        tag_caller(ledger, project, request_id, environ.get(GLOBAL_ID_KEY))
        if context is not None:
            identity.identify(ledger, context)
        self._is_anonymous = False
        if query := environ.get("QUERY_STRING"):
            ledger.root.set(tag.QUERY_KEYS, routes.query_keys(query, routes.vocabulary()))
        if self._is_on_trust:
            self._check_right(context)
        TRACER.identify(run)
        if self._samples_by_project and not ledger.group.kept:
            TRACER.sample(run)
        TRACER.expect_slowness(run)

    def _check_right(self, context: object) -> None:
        ledger = self.run.ledger
        token = CURRENT.set(None)  # Our own policy check is no part of the trace.
        try:
            self._is_granted = _asks(self._environ) and TRACER.may_force(context)
        finally:
            CURRENT.reset(token)
        if self._is_granted:
            ledger.group.kept = ledger.group.examines = True
            ledger.root.set(tag.REASON, Reason.ASKED)
        elif not ledger.group.signed:
            TRACER.stop_trusting(self.run)
            self._follow_traceparent()

    def responding(self, status: str, sent: list[tuple[str, str]]) -> list[tuple[str, str]]:
        root = self.run.ledger.root
        code = int(status[:3])
        root.set(tag.HTTP_STATUS, code)
        if root.label.tags[tag.HTTP_METHOD] == "DELETE":  # Its item is only for a notification.
            root.items = 0
        if code >= 500:
            root.fail(str(code))
        known_id = root.get(tag.REQUEST_ID, "")
        for name, value in sent:
            if name.lower() == "content-length":
                root.set(tag.HTTP_RESPONSE_SIZE, int(value))
            elif name.lower() == "x-openstack-request-id" and value != known_id and is_uuid(value):
                root.set(tag.REQUEST_ID, value)
        if self._is_anonymous:
            self._limit_sampling()
        if not self._is_granted:
            return sent
        trace_id = (headers.TRACE_ID, self.run.ledger.group.trace_id)
        return [*sent, trace_id, (headers.SERVER_TIMING, _server_timing(self.run.ledger))]

    def _limit_sampling(self) -> None:
        """Or a caller without a token could push every other trace out of the store."""
        group = self.run.ledger.group
        if group.sampled and not (group.signed or _anonymous.take(ANONYMOUS_PER_MINUTE)):
            group.sampled = group.kept = False

    def _follow_traceparent(self) -> None:
        if ids := traceparent.parse(self._environ.get(TRACEPARENT_KEY)):
            self.run.ledger.group.trace_id, self.run.ledger.parent_id = ids


def _server_timing(ledger: Ledger) -> str:
    so_far = totals.counted(ledger)
    times = {"total": so_far.time_us, "cpu": so_far.cpu_us, "sql": so_far.db_us}
    counts = {"statements": so_far.statements, "rows": so_far.rows, "objects": so_far.objects}
    if ledger.examined_unit:
        counts["examined"] = sum(node.examined for node in ledger.nodes)
    if ledger.counts_ovsdb and "ovsdb" not in so_far.probes_off:
        counts |= {name: so_far.events.get(name, 0) for name in tag.OVSDB_COUNTS}
    metrics = {name: f"dur={us / 1000:.2f}" for name, us in times.items()}
    metrics |= {name: f"desc={count}" for name, count in counts.items()}
    known = (name for name in metrics if COUNT_OF_METRIC.get(name, name) not in so_far.unknown)
    return ", ".join(f"{name};{metrics[name]}" for name in known)


def _asks(environ: Environ) -> bool:
    return bool(environ.get(ASKING_KEY, "").strip().lower() == headers.TRACE_REQUEST_VALUE)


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
            if traced() is not None and REQUEST_KEY not in environ:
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
            if probe.on and (ledger := current()) is not None:
                ledger.root.items += 1
                if ledger.on_resource:
                    probe.safely(ledger.on_resource, ledger, args)
            return original(*args, **kwargs)

        return filter_attributes

    identity.watch_fetches(probe)
    probe.patch("paste.urlmap:URLMap.__call__", outermost)
    probe.patch("neutron.api.extensions:ExtensionMiddleware.__call__", after_authentication)
    probe.patch(
        "neutron.pecan_wsgi.hooks.policy_enforcement:PolicyHook._filter_attributes", counting_items
    )
    # Extensions' resources, such as routers and security groups, never reach Pecan.
    probe.patch("neutron.api.v2.base:Controller._filter_attributes", counting_items)
