"""Fetches traces from a Jaeger: by trace id, by OpenStack request id, or by a search."""

import itertools
import json
import re
import time
from collections.abc import Callable, Iterator

from neutron_perf.basics.errors import UserError
from neutron_perf.traces import tags as tag
from neutron_perf.traces.formats.foreign_spans import names_in_store
from neutron_perf.traces.model import Trace
from neutron_perf.traces.selection import REQUEST_TAGS, Selection, has_id
from neutron_perf.traces.stores.http_store import CLOCK_SLACK_S, MOST_TRACES, HttpStore
from neutron_perf.traces.trace_reader import decode_file, in_our_form, is_ours, join

_MOST_OPERATIONS = 20  # A pattern that matches more is applied here, not in Jaeger.


def _is_neutron(service: str) -> bool:
    return "neutron" in service.lower()


class Jaeger(HttpStore):
    name, port, search_days = "Jaeger", 16686, 30

    def search(
        self, selection: Selection, limit: int, on_problem: Callable[[str], None]
    ) -> Iterator[Trace]:
        """At most `limit` for each service and operation. Jaeger ignores unknown parameters."""
        projects = [{tag.PROJECT_ID: id} for id in selection.projects if selection.project] or [{}]
        is_cut = False
        with self.session:
            for service in self._names("services"):
                operations = [""]
                if selection.operation is not None:
                    names = self._names("operations", service=service)
                    matching = list(filter(selection.is_operation, names))
                    if not matching and _is_neutron(service):
                        stored = names_in_store(selection.operation)
                        matching = [name for name in names if re.match(stored, name)]
                    operations = matching if len(matching) <= _MOST_OPERATIONS else operations
                for operation, tags in itertools.product(operations, projects):
                    found = set()
                    for trace in self._find(service, tags, selection, operation, limit):
                        found.add(trace.trace_id)
                        yield trace
                    is_cut |= len(found) >= limit
        if is_cut:
            on_problem(self.warning_of_limit(limit))

    def _trace(self, trace_id: str) -> list[Trace]:
        answer = self.get(f"/api/traces/{trace_id}")
        # An old Jaeger's /api/v3 can be there and not work, so it is asked only if it is all.
        if answer is None and self.json("/api/services") is None:
            answer = self.get(f"/api/v3/traces/{trace_id}")
        with self.reading(answer):
            return join(in_our_form(decode_file(answer))) if answer else []

    def _request(self, request_id: str) -> list[Trace]:
        services = self._names("services")
        for key in REQUEST_TAGS:
            parts = (
                t for name in services for t in self._find(name, {key: request_id}, Selection())
            )
            if found := [trace for trace in join(parts) if has_id(trace, request_id)]:
                return found
        return []

    def _names(self, of: str, **query: str) -> list[str]:
        """Of its "services", or of a service's "operations"."""
        for path, key in ((f"/api/{of}", "data"), (f"/api/v3/{of}", of)):
            if (document := self.json(path, query)) is not None:
                try:
                    entries = document.get(key) or ()
                    return sorted({str(e["name"] if isinstance(e, dict) else e) for e in entries})
                except (AttributeError, KeyError, TypeError) as error:
                    raise UserError(f"{self.label} did not answer with its {of}") from error
        raise UserError(f"{self.label} has no query API; give the address of its UI (port 16686)")

    def _find(
        self,
        service: str,
        tags: dict[str, str],
        window: Selection,
        operation: str = "",
        limit: int = MOST_TRACES,
    ) -> Iterator[Trace]:
        end = time.time() + CLOCK_SLACK_S if window.until is None else window.until
        start = window.since
        if start is None:
            start = max(end - self.search_days * 86_400 - CLOCK_SLACK_S, 0)
        attributes = json.dumps(tags) if tags else None
        # Jaeger up to 2.20 has the first. Only from 2.19 does the second search by tag.
        answer = self.get(
            "/api/traces",
            {
                "service": service,
                "operation": operation or None,
                "tags": attributes,
                "start": int(start * 1e6),
                "end": int(end * 1e6),
                "limit": limit,
            },
        ) or self.get(
            "/api/v3/traces",
            {
                "query.serviceName": service,
                "query.operationName": operation or None,
                "query.attributes": attributes,
                "query.startTimeMin": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(start)),
                "query.startTimeMax": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(end + 1)),
                "query.searchDepth": limit,
            },
        )
        with self.reading(answer):
            # Most services have no match, and some that do are not Neutron.
            for trace in decode_file(answer) if answer else ():
                if trace.spans and (is_ours(trace) or _is_neutron(service)):
                    yield from in_our_form([trace])
