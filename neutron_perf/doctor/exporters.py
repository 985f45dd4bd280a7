"""Would each exporter take a trace?"""

import os
import shutil
import stat
from collections.abc import Iterator

from neutron_perf.doctor import user
from neutron_perf.doctor.loading import osprofiler_is_on
from neutron_perf.doctor.note import Note
from neutron_perf.export.base import ExportError, describe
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
            "problem", f"[{options.GROUP}] export_ca_file", f"cannot be read by {user.name()}", fix
        )
    for destination in plan.destinations:
        if isinstance(destination, FolderDestination):
            yield _check_folder(destination, settings.folder_max_mb, config.ours.state_path)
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


def _check_folder(destination: FolderDestination, max_mb: int, state_path: str) -> Note:
    name, path = destination.name, destination.path
    create = "Create it for Neutron's user: install -d -m 700 -o USER FOLDER"
    nearest = next(folder for folder in (path, *path.parents) if os.path.lexists(folder))
    if not os.path.isdir(nearest):
        return Note("problem", name, f"cannot be used: {nearest} is not a folder", create)
    if not os.access(nearest, os.W_OK | os.X_OK):
        return Note("problem", name, f"cannot be written by {user.name()}", create)
    workspace = destination.workspace
    if os.path.lexists(workspace) and not (
        os.path.isdir(workspace) and os.access(workspace, os.W_OK | os.X_OK)
    ):
        message = f"has a {workspace.name} that {user.name()} cannot write to"
        return Note("problem", name, message, "Delete it; it will be rebuilt.")
    try:
        free_mb = shutil.disk_usage(nearest).free // 2**20
        mode = stat.S_IMODE(nearest.stat().st_mode)
    except OSError as error:
        return Note("problem", name, f"cannot be used: {describe(error)}", create)
    if not free_mb:
        return Note("problem", name, "is on a disk with less than 1 MB free", "Free some space.")
    if nearest == path and mode & 0o077:
        return Note(
            "warning",
            name,
            f"has mode {mode:o}, which gives other users rights to it",
            "Run chmod 700 on it.",
        )
    if free_mb < max_mb:
        message = f"has {free_mb} MB free, less than its cap of {max_mb} MB"
        return Note(
            "warning", name, message, "Lower trace_folder_max_mb, unless it is nearly reached."
        )
    return user.writable(name, path, state_path)
