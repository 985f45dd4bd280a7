"""Runs every check."""

from collections.abc import Iterable
from pathlib import Path

from neutron_perf.doctor import exporters, folders, loading, probes, tuning
from neutron_perf.doctor.note import Note
from neutron_perf.server import config_file
from neutron_perf.server.config import Config

_ORDER = ("ok", "warning", "problem")


def examine(files: Iterable[Path], *, offline: bool) -> list[Note]:
    """The notes on these files, the worst last."""
    config = Config(map(config_file.read, files))
    notes = [
        *loading.check_plugin(config),
        *loading.check_options(config),
        *loading.check_sampling(config),
        *loading.check_projects(config),
        *loading.check_osprofiler(config),
        *exporters.check_exporters(config, offline=offline),
        *folders.check_counters(config),
        *probes.check_probes(config),
        *tuning.check_workers(config),
        *tuning.check_logging(config),
        *tuning.check_database_pool(config),
        *tuning.check_token_cache(config),
        *tuning.check_listen_queue(config),
    ]
    notes += [
        Note("problem", f"[{s}] {name}", *fault) for (s, name), fault in config.faults.items()
    ]
    return sorted(dict.fromkeys(notes), key=lambda note: _ORDER.index(note.level))
