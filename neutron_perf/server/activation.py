"""Turns tracing and counting on. Whichever plugin, driver or extension loads first does it."""

import functools
import importlib.metadata
import logging
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import neutron
from oslo_config import cfg
from osprofiler import notifier

from neutron_perf.counters.model import Counted, Gauges, worker_kind
from neutron_perf.counters.store.writer import CounterWriter
from neutron_perf.export import ownership
from neutron_perf.export.base import Destination
from neutron_perf.export.folder import FolderDestination
from neutron_perf.export.osprofiler import OSProfilerDestination
from neutron_perf.export.pipeline import Pipeline
from neutron_perf.ports.journal import Journal
from neutron_perf.probes import catalog
from neutron_perf.probes.neutron import port_marks
from neutron_perf.probes.process import web_server
from neutron_perf.recording import background, leaks, outages
from neutron_perf.recording.tracer import TRACER
from neutron_perf.runtime import log, process
from neutron_perf.server import facts, lasting, neutron_code, policies, values
from neutron_perf.server.export_plan import ExportPlan
from neutron_perf.server.live_rules import LiveRules

PORTS_SHARE = 1 / 8  # of the counters' folder, for ports' steps


def activate(probes: Iterable[str] = catalog.SERVER_PROBES, *, counting: bool = True) -> None:
    try:
        settings, _ = _start_tracer()
        _start_journal()
        if counting:
            _start_counting()
        catalog.install(probes, settings["disabled_probes"])
        if settings["follow_use"] and "orm" in probes:
            catalog.install(catalog.LAB_PROBES)
        return
    except Exception as error:
        # Neither its text nor its context, which may quote the configuration.
        failure = "".join([f"{type(error).__name__}\n", *traceback.format_tb(error.__traceback__)])
    log.write(logging.ERROR, f"neutron-perf could not start; Neutron runs without it: {failure}")


@functools.cache
def _start_tracer() -> tuple[values.Settings, ExportPlan]:
    conf = cfg.CONF
    rules = LiveRules(getattr(conf, "config_file", None) or (), conf.config_dirs)
    settings = values.at_start(conf, rules.from_files)
    rules.start_with(settings)
    ownership.use_state_path(Path(settings.state_path).absolute())
    plan = ExportPlan(settings)
    for problem in dict.fromkeys(plan.problems):
        log.write(logging.ERROR, f"Ignoring a setting of neutron-perf: {problem}")
    _say_where_data_goes(settings, plan)
    process.when_told_to_stop(_flush_from_now_on)
    destinations = [*plan.destinations, *_osprofiler(conf, plan)]
    pipeline = process.sink(lambda: Pipeline(destinations, plan.settings))
    web_server.proxy_sets_request_start = settings["proxy_sets_request_start"]
    TRACER.rules = rules
    TRACER.submit = lambda *trace: pipeline().submit(*trace)
    TRACER.may_force = policies.may_trace
    TRACER.service = str(plan.service_name or _program_name(conf))
    package, release = Path(neutron.__file__).parent, importlib.metadata.distribution("neutron")
    TRACER.process_tags = plan.process_tags | neutron_code.tags_of(package, release)
    return settings, plan


def _say_where_data_goes(settings: values.Settings, plan: ExportPlan) -> None:
    """Only of the default folders: whoever named one knows where it is."""
    folders = [each.path for each in plan.destinations if isinstance(each, FolderDestination)]
    folders += [Path(settings["counters_folder"]).absolute()] * settings["counters"]
    for folder in (each for each in folders if each.parent == settings.default_folder.absolute()):
        if reason := lasting.why_lost(folder):
            log.warn(f"writes to {folder}, which {reason}; mount a lasting volume there")
        else:
            log.write(logging.INFO, f"neutron-perf writes to {folder}")


def _flush_from_now_on() -> None:
    """The requests that still run may be the last code that this worker runs."""
    if count := TRACER.count:

        def count_and_flush(counted: Counted) -> None:
            count(counted)
            if worker_kind(counted.operation) == "api":
                process.flush_sinks(process.LAST_CALL_SECONDS)

        TRACER.count = count_and_flush
    process.flush_sinks()


@functools.cache
def _start_counting() -> None:
    settings, plan = _start_tracer()
    if settings["counters"]:
        folder = Path(settings["counters_folder"]).absolute()
        stores = [destination.name for destination in plan.destinations]
        max_bytes = int(settings["counters_max_mb"] * 2**20 * (1 - PORTS_SHARE))
        gauges = Gauges(
            lambda: TRACER.running(0),
            web_server.listen_queue,
            facts.of,
            lambda: background.take(with_ids=TRACER.last_rules.resource_ids),
            lambda: leaks.meter().tables(),
        )
        background.is_on = True
        writer = process.sink(
            lambda: CounterWriter(folder, max_bytes, stores, outages.off_since, gauges)
        )
        TRACER.count = lambda counted: writer().submit(counted)
        TRACER.start_counting = lambda: writer().start()
        TRACER.after_beginning.append(lambda ledger: writer().start())  # The first may hang.
        outages.listeners.append(lambda: writer().start())


@functools.cache
def _start_journal() -> None:
    settings, _ = _start_tracer()
    if settings["counters"]:
        folder = Path(settings["counters_folder"]).absolute()
        max_bytes = int(settings["counters_max_mb"] * 2**20 * PORTS_SHARE)
        journal = process.sink(lambda: Journal(folder, max_bytes))
        port_marks.journals.append(lambda step: journal().add(step))


def _program_name(conf: cfg.ConfigOpts) -> str:
    program = str(getattr(conf, "prog", None))
    return program if program.startswith("neutron") else "neutron-server"


def _osprofiler(conf: cfg.ConfigOpts, plan: ExportPlan) -> list[Destination]:
    if "profiler" not in conf or not conf.profiler.enabled:
        return []
    # Its OTLP driver would put a second copy of each span in a collector that we feed.
    driver = urlsplit(conf.profiler.connection_string)
    hosts = {urlsplit(destination.name).hostname for destination in plan.destinations}
    if driver.scheme == "otlp" and driver.hostname in hosts - {None}:
        return []
    return [OSProfilerDestination(_notify_osprofiler)]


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
