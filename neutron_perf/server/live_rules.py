"""Reads the sampling options again when a configuration file changes.

uWSGI restarts its workers on SIGHUP, so oslo.config's usual signal is of no use to the API.
"""

import dataclasses
import glob
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from oslo_config import cfg
from oslo_log import log

from neutron_perf.recording.sampling import Rules
from neutron_perf.server import options

LOG = log.getLogger(__name__)

CHECK_SECONDS = 1.0
NAMES = [field.name for field in dataclasses.fields(Rules)]


def read_options(conf: cfg.ConfigOpts, names: Iterable[str]) -> dict[str, Any]:
    """The options that have a valid value. A mistyped one must not stop Neutron."""
    values = {}
    for name in names:
        try:
            values[name] = conf[options.GROUP][name]
        except cfg.Error:
            LOG.error("Ignoring [neutron_perf] %s: its value is not valid", name)
    return values


class LiveRules:
    def __init__(self, conf: cfg.ConfigOpts) -> None:
        self._rules = Rules(**read_options(conf, NAMES))
        self._folders = [os.path.abspath(folder) for folder in conf.config_dirs]
        self._files = [os.path.abspath(file) for file in getattr(conf, "config_file", None) or ()]
        self._stamps = self._file_stamps()
        self._from_files = self._read_files() or {}
        self._next_check = 0.0

    def __call__(self) -> Rules:
        now = time.monotonic()
        if now >= self._next_check:
            self._next_check = now + CHECK_SECONDS
            stamps = self._file_stamps()
            if stamps != self._stamps:
                self._stamps = stamps
                self._reload()
        return self._rules

    def _file_stamps(self) -> dict[str, tuple[int, int, int]]:
        """In the order in which oslo.config reads the files."""
        paths = list(self._files)
        for folder in self._folders:
            paths += sorted(glob.glob(os.path.join(glob.escape(folder), "*.conf")))
        stamps = {}
        for path in paths:
            with suppress(OSError):
                status = os.stat(path)
                stamps[path] = (status.st_mtime_ns, status.st_size, status.st_ino)
        return stamps

    def _read_files(self) -> dict[str, Any] | None:
        # A private parser: reloading Neutron's own would change its other options too.
        conf = cfg.ConfigOpts()
        options.register(conf)
        try:
            conf([], default_config_files=list(self._stamps), default_config_dirs=[])
        except (cfg.Error, OSError, UnicodeError) as error:
            LOG.error("Keeping the [neutron_perf] options: %s", type(error).__name__)
            return None
        return read_options(conf, NAMES)

    def _reload(self) -> None:
        fresh = self._read_files() or {}
        changed = {k: value for k, value in fresh.items() if value != self._from_files.get(k)}
        self._from_files |= fresh
        if changed:
            self._rules = dataclasses.replace(self._rules, **changed)
            LOG.info("[neutron_perf] options changed: %s", changed)
