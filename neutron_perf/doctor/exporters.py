"""Would each exporter take a trace?"""

import os
from collections.abc import Iterator

from neutron_perf.doctor.folders import check_lasting, check_trace_folder, user_name
from neutron_perf.doctor.loading import osprofiler_is_on
from neutron_perf.doctor.note import Note
from neutron_perf.export.base import ExportError
from neutron_perf.export.collector import Collector
from neutron_perf.export.folder import FolderDestination
from neutron_perf.server import options
from neutron_perf.server.config import Config
from neutron_perf.server.export_plan import ExportPlan

SUBJECT = f"[{options.GROUP}] exporters"


def check_exporters(config: Config, *, offline: bool) -> Iterator[Note]:
    plan = ExportPlan(config.ours)
    settings = plan.settings
    for problem in plan.problems:
        yield Note("problem", "export", f"ignores a setting: {problem}", "Correct it.")
    if not (plan.destinations or plan.problems or "exporters" in config.ours.faults):
        fix = "Name one, such as file:///var/log/neutron/traces or otlp+http://HOST:4318."
        if osprofiler_is_on(config):
            message = "is empty, so signed traces go only to OSProfiler, and all others go nowhere"
            yield Note(
                "problem" if config.ours["sample_rate"] else "warning", SUBJECT, message, fix
            )
        else:
            yield Note("problem", SUBJECT, "is empty, so traces go nowhere", fix)
    if settings.ca_file and not os.access(settings.ca_file, os.R_OK):
        fix = "Name a PEM file that Neutron's user can read."
        yield Note(
            "problem", f"[{options.GROUP}] export_ca_file", f"cannot be read by {user_name()}", fix
        )
    for destination in plan.destinations:
        if isinstance(destination, FolderDestination):
            yield check_trace_folder(destination, settings.folder_max_mb, config.ours.state_path)
            yield from check_lasting(destination.name, destination.path)
        elif isinstance(destination, Collector) and not offline:
            yield _check_collector(destination)
        else:
            yield Note("ok", destination.name, "is well formed; not contacted")


def _check_collector(collector: Collector) -> Note:
    try:
        collector.check()
    except ExportError as error:
        fix = (
            "Check that it runs, its port (OTLP 4318, Jaeger 14268), and any path, "
            "export_ca_file and export_headers."
        )
        return Note("problem", collector.name, f"did not take an empty request: {error}", fix)
    return Note("ok", collector.name, "accepted an empty request")
