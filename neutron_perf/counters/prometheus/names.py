"""Which Prometheus metric holds which figure of which table of counters."""

from typing import Final, NamedTuple

from neutron_perf.counters.model import FIELDS, WAITS, Load

PREFIX: Final = "neutron_perf_"
# In every scrape that read the folder, so it also tells when a host was scraped.
LAST_COUNT: Final = f"{PREFIX}last_count_timestamp_seconds"
PROBLEMS: Final = f"{PREFIX}folder_problems"
PROBE_OFF: Final = f"{PREFIX}probe_off_reports_total"
# The probes that counts rest on. Theirs are served from 0, so that a first report is a rise.
COUNTING_PROBES: Final = ("batches", "http", "orm", "ovsdb", "rpc", "sql", "tasks", "threads")
# Only operations have a histogram: it takes more series than all other figures together.
HISTOGRAM: Final = f"{PREFIX}request_duration_seconds"
HISTOGRAM_TABLE: Final = "operations"
# Gauges. A fact is a setting of the workers, such as processes or pool_size.
FACT: Final = f"{PREFIX}worker_fact"
LISTEN_PEAK: Final = f"{PREFIX}listen_queue_peak"
MEMORY: Final = f"{PREFIX}worker_memory_bytes"
UNFINISHED: Final = f"{PREFIX}unfinished_request_seconds"
UNFINISHED_SINCE: Final = f"{PREFIX}unfinished_request_start_timestamp_seconds"
UNFINISHED_LABELS: Final = ("operation", "project", "request_id", "trace_id", "request_state")
RUNNING, NEVER_ENDED = "running", "never_ended"
# The labels of an exemplar, by the field of Slow. These three just fit OpenMetrics's limit.
EXEMPLAR_LABELS: Final = {"request_id": "request", "trace_id": "trace_id", "project": "project"}
MICROSECONDS: Final = 1_000_000


class Metric(NamedTuple):
    name: str
    fields: tuple[str, ...]  # of a row; they all have this value
    help: str
    wait: str = ""  # the value of its label `wait`, if it has one

    @property
    def scale(self) -> int:
        """How many of a field's units make one of the metric's."""
        return MICROSECONDS if self.fields[0].endswith("_us") else 1


_OF_REQUESTS = (
    Metric("requests", ("calls",), "API requests, RPC handlers and tasks that ended"),
    Metric("time_seconds", ("time_us",), "Time that requests took"),
    Metric("cpu_seconds", ("cpu_us",), "CPU time that requests used"),
    Metric("db_seconds", ("db_us",), "Time that requests spent in SQL statements"),
    Metric("statements", ("statements",), "SQL statements that requests ran"),
    Metric("rows", ("rows",), "Rows that requests fetched"),
    Metric("objects", ("objects",), "ORM objects that requests loaded"),
    Metric("items", ("items",), "Items that requests returned"),
    Metric("errors", ("errors",), "Requests that ended in a 5xx answer or an exception"),
    Metric("rejections", ("client_errors",), "Requests that ended in a 4xx answer"),
    Metric("memory_growth_bytes", ("memory_bytes",), "How much workers grew during requests"),
    Metric("requests_without_sql", ("calls_without_sql",), "Requests with uncounted SQL"),
    Metric(
        "requests_without_objects", ("calls_without_objects",), "Requests with uncounted objects"
    ),
    Metric("requests_without_cpu", ("calls_without_cpu",), "Requests with uncounted CPU time"),
    Metric("requests_with_waits", ("calls_with_waits",), "Requests whose waits were counted"),
    *(Metric("wait_seconds", (f"wait_{w}_us",), "Time that requests waited", w) for w in WAITS),
    *(
        Metric(
            "requests_without_wait", (f"calls_without_wait_{w}",), "Requests that lack a wait", w
        )
        for w in WAITS
    ),
)
_OF_STATEMENTS = (
    Metric("statements", ("calls", "statements"), "Runs of SQL statements"),
    Metric("time_seconds", ("time_us", "db_us"), "Time that SQL statements took"),
    Metric("rows", ("rows",), "Rows that SQL statements fetched"),
    Metric("objects", ("objects",), "ORM objects loaded from those rows"),
    Metric("statements_without_objects", ("calls_without_objects",), "Runs with uncounted objects"),
)
_OF_CODE = (
    Metric("calls", ("calls",), "Calls of functions, partly estimated from a sample"),
    Metric("cpu_seconds", ("time_us",), "CPU time of functions, partly estimated from a sample"),
)
_OF_EVENTS = (Metric("events", ("calls",), "Events in requests, such as token_cache_misses"),)
_OF_WORKERS = (
    Metric("busy_seconds", ("busy_us",), "Time of requests, counted as it passes"),
    Metric("full_seconds", ("full_us",), "Time for which a worker was 90 % busy or more"),
    Metric("cpu_seconds", ("cpu_us",), "CPU time of workers while they had requests"),
)
_OF_LEAKS = (
    Metric("items", ("calls",), "Items that a container gained while a worker watched it"),
    Metric("bytes", ("memory_bytes",), "An estimate of their size"),
    Metric("watched_seconds", ("time_us",), "How long it was watched"),
)


def fields_of(table: str) -> list[str]:
    return list(Load._fields) if table == "workers" else FIELDS


def _family(infix: str, by: str, metrics: tuple[Metric, ...]) -> tuple[Metric, ...]:
    return tuple(
        each._replace(name=f"{PREFIX}{infix}{each.name}_total", help=f"{each.help}, by {by}.")
        for each in metrics
    )


# Every table counts the same requests, so each has names of its own: a sum must not mix them.
METRICS: Final = {
    "operations": _family("", "operation", _OF_REQUESTS),
    "projects": _family("project_", "project", _OF_REQUESTS),
    "clients": _family("client_", "client", _OF_REQUESTS),
    "requests": _family("caller_", "operation, project and client", _OF_REQUESTS),
    "statements": _family("sql_", "fingerprint and operation", _OF_STATEMENTS),
    "code": _family("code_", "function and operation", _OF_CODE),
    "events": _family("", "event and operation", _OF_EVENTS),
    "workers": _family("worker_", "kind of worker", _OF_WORKERS),
    "memory": (),  # It is the gauge MEMORY.
    "leaks": _family("leak_", "container, line, operation and program", _OF_LEAKS),
}
