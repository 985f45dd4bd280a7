"""The [neutron_perf] options. Their help text generates docs/options.md."""

from oslo_config import cfg

GROUP = "neutron_perf"

OPTIONS: list[cfg.Opt] = [
    cfg.FloatOpt(
        "sample_rate",
        default=0.0,
        min=0.0,
        max=1.0,
        mutable=True,
        help="Share of API requests, RPC messages and tasks to trace. At 0, only "
        "requests that ask for it are traced.",
    ),
    cfg.IntOpt(
        "min_duration_ms",
        default=0,
        min=0,
        mutable=True,
        help="Keep a sampled trace only if it lasted this long, or reached "
        "min_statements. 0 turns this test off.",
    ),
    cfg.IntOpt(
        "min_statements",
        default=0,
        min=0,
        mutable=True,
        help="Keep a sampled trace only if it ran this many SQL statements, or reached "
        "min_duration_ms. 0 turns this test off.",
    ),
    cfg.ListOpt(
        "include",
        default=[],
        mutable=True,
        help="Sample only operations whose name matches one of these shell patterns, "
        "such as `* /v2.0/ports*` or `rpc update_*`. Empty means all.",
    ),
    cfg.ListOpt(
        "exclude",
        default=["* /healthcheck*"],
        mutable=True,
        help="Never sample operations whose name matches one of these shell patterns.",
    ),
    cfg.FloatOpt(
        "max_traces_per_second",
        default=0.0,
        min=0.0,
        mutable=True,
        help="Most sampled traces that one worker keeps per second. 0 means no cap.",
    ),
    cfg.FloatOpt(
        "partial_after_seconds",
        default=30.0,
        min=0.0,
        mutable=True,
        help="A request still running after this long exports what it has so far. "
        "0 turns this off.",
    ),
    cfg.BoolOpt(
        "resource_ids",
        default=True,
        mutable=True,
        help="Tag spans with the UUIDs of projects and resources.",
    ),
    cfg.IntOpt(
        "max_spans",
        default=5000,
        min=100,
        max=100_000,
        mutable=True,
        help="A request folds its repeated statements and calls to stay near this many "
        "spans. Its totals stay exact.",
    ),
    cfg.IntOpt(
        "explain_slower_than_ms",
        default=0,
        min=0,
        mutable=True,
        help="In a traced request, ask the database for the plan of a SELECT that took this "
        "long. That costs one more round trip. 0 turns this off.",
    ),
    cfg.ListOpt(
        "disabled_probes",
        default=[],
        help="Probes to leave out. `neutron-perf doctor` lists their names.",
    ),
    cfg.StrOpt(
        "service_name",
        help="This process's name in Jaeger. The default is the program's name, such as "
        "neutron-api or neutron-rpc-server.",
    ),
    cfg.ListOpt(
        "exporters",
        default=[],
        secret=True,
        help="Where traces go: `file://DIR`, `otlp+http://HOST:4318`, "
        "`jaeger+http://HOST:14268`, or the last two with https. A URL with no path gets "
        "/v1/traces or /api/traces.",
    ),
    cfg.FloatOpt(
        "export_timeout",
        default=10.0,
        min=0.1,
        help="Seconds to wait for a collector's answer.",
    ),
    cfg.StrOpt(
        "export_ca_file",
        help="PEM file of the authorities that https collectors are checked against. "
        "The default is the system's.",
    ),
    cfg.DictOpt(
        "export_headers",
        default={},
        secret=True,
        help="HTTP headers for collectors, such as `Authorization:Bearer TOKEN`.",
    ),
    cfg.IntOpt(
        "export_queue_spans",
        default=20_000,
        min=100,
        help="Most spans that one worker holds for export. Beyond it, whole traces are "
        "dropped and counted.",
    ),
    cfg.IntOpt(
        "trace_folder_max_mb",
        default=1024,
        min=1,
        help="Size cap of a `file://` folder. The oldest traces are deleted first.",
    ),
]


def register(conf: cfg.ConfigOpts) -> None:
    conf.register_opts(OPTIONS, group=GROUP)


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    """For oslo-config-generator."""
    return [(GROUP, OPTIONS)]
