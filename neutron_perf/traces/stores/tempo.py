"""Fetches traces from a Grafana Tempo: by trace id, by OpenStack request id, or by a search."""

import json
import time
from collections.abc import Callable, Iterator

from neutron_perf.basics.errors import UserError
from neutron_perf.traces import tags as tag
from neutron_perf.traces.formats.foreign_spans import names_in_store
from neutron_perf.traces.model import Trace
from neutron_perf.traces.selection import REQUEST_TAGS, Selection, is_id
from neutron_perf.traces.stores.http_store import CLOCK_SLACK_S, MOST_TRACES, HttpStore
from neutron_perf.traces.trace_reader import decode_file, in_our_form, join

_NEUTRON = f'resource.{tag.FORMAT} > 0 || resource.service.name =~ "(?i).*neutron.*"'
# By default, Tempo refuses a longer search, and one that lies within its last 30 seconds.
LONGEST_SEARCH_S, SHORTEST_LOOK_BACK_S = 168 * 3600, 120
MOST_SEARCHES = 60


class Tempo(HttpStore):
    name, port = "Tempo", 3200
    search_days = 7
    too_new = " (from Tempo 3 on, a search misses the last 30 seconds, but a trace id finds them)"

    def search(
        self, selection: Selection, limit: int, on_problem: Callable[[str], None]
    ) -> Iterator[Trace]:
        conditions = [_NEUTRON]
        if selection.project:
            projects = (f"span.{tag.PROJECT_ID} = {json.dumps(id)}" for id in selection.projects)
            conditions.append(" || ".join(projects))
        if selection.operation is not None:
            conditions.append(f'name =~ "{names_in_store(selection.operation)}"')
        with self.session:
            ids = self._ids(conditions, selection, limit)
            for trace_id in ids:
                if not (traces := self._trace(trace_id)):
                    on_problem(f"{self.label} found trace {trace_id}, and then did not have it")
                yield from traces
        if len(ids) >= limit:
            on_problem(self.warning_of_limit(limit))

    def _request(self, request_id: str) -> list[Trace]:
        is_request = " || ".join(f'span.{key} = "{request_id}"' for key in REQUEST_TAGS)
        ids = self._ids([is_request], Selection(), MOST_TRACES)
        return [trace for trace_id in ids for trace in self._trace(trace_id)]

    def _trace(self, trace_id: str) -> list[Trace]:
        # Only the newer API sends a part of a trace that is too large, and says so.
        answer = self.get(f"/api/v2/traces/{trace_id}") or self.get(f"/api/traces/{trace_id}")
        with self.reading(answer):
            traces = decode_file(answer) if answer else ()
            return join(part for trace in traces for part in in_our_form([trace]))

    def _ids(self, conditions: list[str], window: Selection, limit: int) -> list[str]:
        """Of the traces that meet each condition, in whichever span."""
        now = int(time.time())
        end = now + CLOCK_SLACK_S
        if window.until is not None:
            end = min(end, int(window.until) + 1)
        start = min(end, now) - self.search_days * 86_400 if window.since is None else window.since
        start = max(min(int(start), now - SHORTEST_LOOK_BACK_S), 0)
        ends = range(end, start, -LONGEST_SEARCH_S)
        if len(ends) > MOST_SEARCHES:
            raise UserError(f"a search of Tempo can span {MOST_SEARCHES} weeks at most")
        query = " && ".join(f"{{ {condition} }}" for condition in conditions)
        ids: dict[str, None] = {}
        for last in ends:
            ids |= dict.fromkeys(self._ask(query, max(last - LONGEST_SEARCH_S, start), last, limit))
            if len(ids) >= limit:
                break
        return list(ids)[:limit]

    def _ask(self, query: str, start: int, end: int, limit: int) -> list[str]:
        asked = {"q": query, "start": str(start), "end": str(end), "limit": str(limit)}
        answer = self.json("/api/search", asked)
        if answer is None:
            raise UserError(f"{self.label} has no search API; give its HTTP address (port 3200)")
        try:
            ids = [trace["traceID"].zfill(32) for trace in answer.get("traces") or ()]
        except (AttributeError, KeyError, TypeError) as error:
            raise UserError(f"{self.label} did not answer with a list of traces") from error
        return list(filter(is_id, ids))
