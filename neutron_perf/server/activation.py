"""Turns tracing on in this process. Whichever plugin, driver or extension loads first does it."""

import atexit
import functools
import importlib.metadata
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

from oslo_config import cfg
from oslo_log import log
from osprofiler import notifier

from neutron_perf.export import destinations
from neutron_perf.export.base import Destination
from neutron_perf.export.osprofiler import OSProfilerDestination
from neutron_perf.export.pipeline import Pipeline
from neutron_perf.export.settings import ExportSettings
from neutron_perf.model import tags as tag
from neutron_perf.model.errors import UserError
from neutron_perf.probes import catalog, workers
from neutron_perf.recording.tracer import TRACER
from neutron_perf.server import options, policies
from neutron_perf.server.live_rules import LiveRules, read_options

LOG = log.getLogger(__name__)

FLUSH_SECONDS = 5.0
SETTING_OF_OPTION = {
    "export_timeout": "timeout",
    "export_ca_file": "ca_file",
    "export_headers": "headers",
    "export_queue_spans": "queue_spans",
    "trace_folder_max_mb": "folder_max_mb",
}


def activate(probes: Iterable[str] = catalog.SERVER_PROBES) -> None:
    try:
        _start_tracer()
        disabled = cfg.CONF[options.GROUP].disabled_probes
        catalog.install(name for name in probes if name not in disabled)
    except Exception:
        LOG.exception("neutron-perf could not start; Neutron runs without it")


@functools.cache
def _start_tracer() -> None:
    conf = cfg.CONF
    options.register(conf)
    values = read_options(conf, SETTING_OF_OPTION)
    settings = ExportSettings(**{SETTING_OF_OPTION[name]: values[name] for name in values})
    pipeline = Pipeline(_destinations(conf, settings), settings)
    TRACER.rules = LiveRules(conf)
    TRACER.submit = pipeline.submit
    TRACER.may_force = policies.may_trace
    TRACER.service = conf[options.GROUP].service_name or _program_name(conf)
    TRACER.process_tags = {tag.NEUTRON_VERSION: importlib.metadata.version("neutron")}
    atexit.register(pipeline.close, FLUSH_SECONDS)
    workers.when_stopped(lambda: pipeline.flush(FLUSH_SECONDS))


def _program_name(conf: cfg.ConfigOpts) -> str:
    program = str(getattr(conf, "prog", None))
    return program if program.startswith("neutron") else "neutron-server"


def _destinations(conf: cfg.ConfigOpts, settings: ExportSettings) -> list[Destination]:
    found: list[Destination] = []
    for url in conf[options.GROUP].exporters:
        try:
            found.append(destinations.parse(url, settings))
        except UserError as error:
            LOG.error("Ignoring one of [neutron_perf] exporters: %s", error)
    if "profiler" in conf and conf.profiler.enabled and not _osprofiler_would_repeat(conf):
        found.append(OSProfilerDestination(_notify_osprofiler))
    return found


def _osprofiler_would_repeat(conf: cfg.ConfigOpts) -> bool:
    """Its OTLP driver would put a second copy of each span in a collector that we feed."""
    driver = urlsplit(conf.profiler.connection_string)
    ours = conf[options.GROUP].exporters
    return driver.scheme == "otlp" and any(str(driver.hostname) in url for url in ours)


def _notify_osprofiler(payload: dict[str, Any]) -> None:
    notify = notifier.get()
    if notify is notifier._noop_notifier:
        notify = _own_notifier()
    notify(payload)


@functools.cache
def _own_notifier() -> Any:
    """Neutron sets OSProfiler's driver up in the API, but not in the RPC server."""
    conf = cfg.CONF
    url = conf.profiler.connection_string
    return notifier.create(
        url, context={}, project="neutron", service=TRACER.service, host=conf.host, conf=conf
    )
