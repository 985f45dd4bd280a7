"""The [neutron_perf] options. Their help text generates docs/reference/options.md."""

import difflib
from functools import partial

from oslo_config import cfg

GROUP = "neutron_perf"

# Options that change without a restart, and are off unless they say otherwise.
_live_int = partial(cfg.IntOpt, default=0, min=0, mutable=True)
_live_float = partial(cfg.FloatOpt, default=0.0, min=0.0, mutable=True)
_live_list = partial(cfg.ListOpt, default=[], mutable=True)

_CHOOSING: list[cfg.Opt] = [
    _live_int(
        "keep_slower_than_ms",
        default=1000,
        help="Keep the trace of any request, RPC handler or task that takes this many "
        "milliseconds, or far longer than its operation usually does. A budget keeps the worst "
        "of each operation. 0 turns this off, and the traces of start-up too.",
    ),
    _live_float(
        "sample_rate",
        max=1.0,
        help="The share of API requests, RPC messages and periodic tasks that is picked at random "
        "(sampled) for tracing. 0.01 is one in a hundred. A request that asks for a trace gets "
        "one at any rate.",
    ),
    _live_list(
        "include",
        help="Sample and keep only the operations whose name matches one of these shell patterns, "
        "such as `* /v2.0/ports*` or `rpc update_*`. Empty means all operations.",
    ),
    _live_list(
        "exclude",
        default=["* /healthcheck*"],
        help="Never sample or keep an operation whose name matches one of these shell patterns.",
    ),
    _live_list(
        "projects",
        help="Sample and keep only the requests of the projects with these ids. Empty means all "
        "projects.",
    ),
    _live_int(
        "min_duration_ms",
        help="Throw a sampled trace away unless it lasted this many milliseconds. If "
        "`min_statements` is set too, reaching either keeps the trace. 0 means no minimum.",
    ),
    _live_int(
        "min_statements",
        help="Throw a sampled trace away unless it ran this many SQL statements. If "
        "`min_duration_ms` is set too, reaching either keeps the trace. 0 means no minimum.",
    ),
    _live_float(
        "max_traces_per_second",
        help="The most sampled traces that one worker process keeps in a second. 0 means no limit.",
    ),
    _live_int(
        "auto_traces_per_minute",
        help="Also keep the trace of a request that is costly but not slow: one with many "
        "statements, rows or objects, or one of many that add up. One worker process keeps at "
        "most this many such traces in a minute. 0 turns this off.",
    ),
    _live_float(
        "partial_after_seconds",
        default=30.0,
        help="Export what is known of a request that is still running after this many seconds, "
        "even if it was not being traced. 0 turns this off.",
    ),
]

_RECORDING: list[cfg.Opt] = [
    cfg.BoolOpt(
        "sample_in_full",
        default=False,
        mutable=True,
        help="Give each statement and call of a sampled request its stack and details. With "
        "false, only those that repeat, are slow or are large have them, which costs far less.",
    ),
    cfg.BoolOpt(
        "resource_ids",
        default=True,
        mutable=True,
        help="Record the ids of projects and resources, and the names of clients. With false, "
        "neither traces nor counters hold them.",
    ),
    cfg.IntOpt(
        "max_spans",
        default=5000,
        min=100,
        max=100_000,
        mutable=True,
        help="Roughly the most spans (timed steps) that one process records for one request. A "
        "larger request merges its repeated statements and calls. Its totals stay exact.",
    ),
    _live_int(
        "explain_slower_than_ms",
        help="When a statement in a traced request takes this many milliseconds, ask the database "
        "for its plan and the rows that it examined. To count those, a plain SELECT that took up "
        "to a second may be run a second time. 0 turns this off.",
    ),
    cfg.BoolOpt(
        "follow_use",
        default=False,
        help="In a trace that was asked for or sampled in full, record which attributes of the "
        "loaded objects are read. This slows every request down a little, so it is for a test "
        "server. `serve` and `audit` set it.",
    ),
    cfg.ListOpt(
        "disabled_probes",
        default=[],
        help="The probes to leave out. A probe observes one thing, such as `sql` or `rpc`. "
        "`neutron-perf doctor` lists them all.",
    ),
    cfg.StrOpt(
        "service_name",
        help="The name that Jaeger shows for this process. If unset, it is `OTEL_SERVICE_NAME`, "
        "or else the program's name, such as neutron-rpc-server.",
    ),
]

_EXPORTING: list[cfg.Opt] = [
    cfg.ListOpt(
        "exporters",
        default=[],
        secret=True,
        help="Where traces go: any of `file:///DIR`, `otlp+http://HOST:4318` and "
        "`jaeger+http://HOST:14268`, the last two also with https. If unset, traces go to "
        "`OTEL_EXPORTER_OTLP_ENDPOINT`, or else to `$state_path/neutron_perf/traces`. In a "
        "container, that default may move as `counters_folder` does.",
    ),
    cfg.FloatOpt(
        "export_timeout",
        default=10.0,
        min=0.1,
        max=86_400,
        help="How many seconds to wait for a collector's answer.",
    ),
    cfg.StrOpt(
        "export_ca_file",
        help="A PEM file of the certificate authorities to trust for https collectors. If unset, "
        "the system's are trusted.",
    ),
    cfg.DictOpt(
        "export_headers",
        default={},
        secret=True,
        help="HTTP headers to send to every collector, such as `Authorization:Bearer TOKEN`.",
    ),
    cfg.FloatOpt(
        "export_delay",
        default=2.0,
        min=0.0,
        max=60.0,
        help="How many seconds a sampled trace may wait for others, since a batch costs less CPU "
        "to export. A trace that a request asked for does not wait.",
    ),
    cfg.IntOpt(
        "export_queue_spans",
        default=20_000,
        min=100,
        help="The most spans that may wait for export in one worker process. When that many wait, "
        "new traces are dropped whole, and the log says how many.",
    ),
    cfg.IntOpt(
        "trace_folder_max_mb",
        default=1024,
        min=1,
        help="The most megabytes that a folder of traces may hold. The oldest traces are deleted "
        "to make room.",
    ),
]

_COUNTING: list[cfg.Opt] = [
    cfg.BoolOpt(
        "counters",
        default=True,
        help="Count every API request, RPC handler and periodic task, traced or not. "
        "`neutron-perf top` and `neutron-perf metrics` read these counters.",
    ),
    cfg.BoolOpt(
        "proxy_sets_request_start",
        default=False,
        help="Take a request's wait for a worker from its header `X-Request-Start`. Turn this on "
        "only if a proxy in front of Neutron writes that header, and replaces any that a client "
        "sent. Without it, the wait is known only for Neutron's own TCP socket.",
    ),
    cfg.StrOpt(
        "counters_folder",
        default="$state_path/neutron_perf/counters",
        help="The folder that holds the counters. All Neutron processes of a host share it. "
        "If the default would vanish with a container and Neutron's log would not, it is "
        "`neutron_perf/counters` beside the log.",
    ),
    cfg.IntOpt(
        "counters_max_mb",
        default=256,
        min=16,
        help="The most megabytes that the counters' folder may hold. An eighth of them is for "
        "the steps of ports, from which `neutron-perf explain` says why one is not ACTIVE.",
    ),
]

BY_TOPIC = {
    "Which requests are traced": _CHOOSING,
    "What a trace holds": _RECORDING,
    "Where traces go": _EXPORTING,
    "Counters": _COUNTING,
}
OPTIONS = [option for topic in BY_TOPIC.values() for option in topic]
BY_NAME = {option.name: option for option in OPTIONS}


def closest(name: str) -> str | None:
    """The option that a name may be a misspelling of."""
    return next(iter(difflib.get_close_matches(name.lower(), BY_NAME, n=1, cutoff=0.75)), None)


def register(conf: cfg.ConfigOpts) -> None:
    conf.register_opts(OPTIONS, group=GROUP)


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    """For oslo-config-generator."""
    return [(GROUP, OPTIONS)]
