"""Reads the live options again when a configuration file changes.

uWSGI restarts its workers on SIGHUP, so oslo.config's usual signal is of no use to the API.

A file may be caught half-written, and nothing tells that from a removal on purpose. So one rule
covers both: only a value that is written out can make the server record more.
"""

import dataclasses
import logging
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from neutron_perf.basics.errors import UserError
from neutron_perf.recording.sampling import Rules
from neutron_perf.runtime import log
from neutron_perf.server import options
from neutron_perf.server.config import Config
from neutron_perf.server.config_file import Entries, Line, WatchedFile
from neutron_perf.server.values import Settings

CHECK_SECONDS = 1.0
NAMES = [field.name for field in dataclasses.fields(Rules)]


class LiveRules:
    """Calling it gives the rules of the moment. That never raises, whatever the files hold."""

    def __init__(self, files: Iterable[str], folders: Iterable[str]) -> None:
        paths = (Path(file).expanduser().absolute() for file in files)
        self._files = [WatchedFile(path, rank, may_vanish=False) for rank, path in enumerate(paths)]
        self._folders: dict[Path, dict[Path, WatchedFile]] = {
            Path(folder).expanduser().absolute(): {} for folder in folders
        }
        self._failed = False
        self._next_check = 0.0
        self._rules = Rules()
        self._entries, self._lines, _ = self._refreshed()
        self.from_files = Config(self._entries).ours
        self._sources = dict(self._lines)  # the line that last set each option

    def start_with(self, settings: Settings) -> None:
        """Neutron's own view of the options, which may have other sources than these files."""
        self._rules = Rules(**{name: settings[name] for name in NAMES})

    def __call__(self) -> Rules:
        now = time.monotonic()
        if now >= self._next_check:
            self._next_check = now + CHECK_SECONDS
            try:
                self._check()
                self._failed = False
            except Exception as error:
                if not self._failed:
                    self._keep_options(type(error).__name__)
                self._failed = True
        log.write_pending()  # every request comes by here
        return self._rules

    def _check(self) -> None:
        entries, lines, new_lines = self._refreshed()
        if (entries, lines) == (self._entries, self._lines):
            return
        before, fresh = self.from_files, Config(entries).ours
        for name, fault in fresh.faults.items():
            fault.report(name)
        # The others may have a value from a source that only Neutron reads.
        touched = [
            name
            for name in NAMES
            if name not in fresh.faults
            and (fresh[name], lines.get(name)) != (before[name], self._lines.get(name))
        ]
        self._entries, self._lines, self.from_files = entries, lines, fresh
        accepted = [name for name in touched if self._accepts(name, fresh[name], new_lines)]
        changed = {n: fresh[n] for n in accepted if fresh[n] != getattr(self._rules, n)}
        if changed:
            self._rules = dataclasses.replace(self._rules, **changed)
            # A list's items are left out: an indented line may have become one of them.
            shown = (n if isinstance(v, list) else f"{n} = {v}" for n, v in changed.items())
            log.write(logging.INFO, f"[{options.GROUP}] options changed: {', '.join(shown)}")
        others = options.BY_NAME.keys() - NAMES - fresh.faults.keys()
        if later := sorted(name for name in others if fresh[name] != before[name]):
            message = f"[{options.GROUP}] needs a restart to change {', '.join(later)}"
            log.write(logging.WARNING, message)

    def _accepts(self, name: str, value: Any, new_lines: list[Line]) -> bool:
        line, source = self._lines.get(name), self._sources.get(name)
        # An old line that counts only because a later one is gone was not written out now.
        written = (
            line is not None
            and line.finished
            and (line in new_lines or not source or line.place >= source.place)
        )
        if written or _records_no_more(name, value, getattr(self._rules, name)):
            if line and line.finished:
                self._sources[name] = line
            return True
        cause = "the line that set it is gone. Write the new value in its place, or restart."
        if line and not line.finished:
            cause = "the file ends in its value. Add a blank line."
        log.write(logging.WARNING, f"Keeping [{options.GROUP}] {name}: {cause}")
        return False

    def _refreshed(self) -> tuple[list[Entries], dict[str, Line], list[Line]]:
        """Each file's entries in order, the line that counts for each option, and the new lines."""
        files = list(self._files)
        for rank, (folder, known) in enumerate(self._folders.items(), len(files)):
            for path in set(folder.glob("[!.]*.conf")) - known.keys():
                known[path] = WatchedFile(path, rank, may_vanish=True)
            files += [known[path] for path in sorted(known)]
        for file in files:
            try:
                file.refresh()
            except UserError as error:
                self._keep_options(str(error))
        lines = {line.name: line for file in files for line in file.lines}
        new_lines = [line for file in files for line in file.new_lines]
        return [file.entries for file in files], lines, new_lines

    def _keep_options(self, reason: str) -> None:
        log.write(logging.WARNING, f"Keeping the last good [{options.GROUP}] options: {reason}")


def _records_no_more(name: str, value: Any, current: Any) -> bool:
    """Whatever the other options are. For an option that is not named here, only if equal."""
    if value == current:
        return True
    match name:
        case "resource_ids" | "sample_rate" | "auto_traces_per_minute" | "max_spans":
            return bool(value < current)
        case "sample_in_full":
            return not value
        case "explain_slower_than_ms" | "partial_after_seconds" | "keep_slower_than_ms":
            return bool(not value or value > current > 0)  # 0 is never
        case "min_duration_ms" | "min_statements":  # 0 leaves it to the other one
            return bool(value > current > 0)
        case "max_traces_per_second":  # 0 is no limit
            return bool(value and (value < current or not current))
        case "include" | "projects":  # empty is all
            return bool(value and (set(value) <= set(current) or not current))
        case "exclude":
            return set(value) >= set(current)
    return False
