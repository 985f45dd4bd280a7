"""Configuration files, merged and read as oslo.config does it in Neutron.

The files are never handed to ConfigOpts, which would contact any `config_source` they name.
"""

import contextlib
import difflib
import os
import re
import socket
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from oslo_config import cfg

from neutron_perf.server import options, values
from neutron_perf.server.config_file import Entries
from neutron_perf.server.values import Fault

# Neutron's defaults for the options that values most often refer to with $.
_REFERABLE = {"state_path": "/var/lib/neutron", "host": socket.gethostname()}
_NAME_OF_LINE = re.compile(r"\n(\w+)\s*[=:]")


class Config:
    def __init__(self, files: Iterable[Entries]) -> None:
        self.sections: dict[str, dict[str, str]] = {"DEFAULT": dict(_REFERABLE)}
        # The values that get() could not use, by section and name.
        self.faults: dict[tuple[str, str], Fault] = {}
        for entries in (*files, _from_environment()):
            for (section, name), text in entries.items():
                self.sections.setdefault(section, {})[name] = text
        self._texts = cfg.ConfigOpts()
        for section, texts in self.sections.items():
            for name, text in texts.items():
                # oslo.config keeps some names for itself.
                with contextlib.suppress(cfg.DuplicateOptError, ValueError):
                    group = None if section == "DEFAULT" else section
                    self._texts.register_opt(cfg.StrOpt(name, default=text), group=group)

    def get(self, section: str, option: cfg.Opt) -> Any:
        """The option's value. One that cannot be used is noted, and gives the default."""
        if option.name not in self.sections.get(section, ()):
            return option.default
        group = self._texts if section == "DEFAULT" else self._texts[section]
        value = values.read(option, lambda: option.type(group[option.name]), section)
        if isinstance(value, Fault):
            self.faults[section, option.name] = value
        return option.default if value is None or isinstance(value, Fault) else value

    @cached_property
    def ours(self) -> values.Settings:
        given = self.sections.get(options.GROUP, {}).keys() & options.BY_NAME.keys()
        found = {name: self.get(options.GROUP, options.BY_NAME[name]) for name in given}
        faults = {name: fault for (s, name), fault in self.faults.items() if s == options.GROUP}
        usable = {name: value for name, value in found.items() if name not in faults}
        state_path = self.get("DEFAULT", cfg.StrOpt("state_path"))
        logs = (self.get("DEFAULT", cfg.StrOpt(name)) for name in ("log_dir", "log_file"))
        return values.Settings(usable, self._strays(given) | faults, state_path, *logs)

    @property
    def misspelt_sections(self) -> list[str]:
        close = difflib.get_close_matches(options.GROUP, self.sections, cutoff=0.85)
        return [section for section in close if section != options.GROUP]

    def _strays(self, given: set[str]) -> dict[str, Fault]:
        """The options that some line seems meant to set, but does not."""
        lines = self.sections.get(options.GROUP, {})
        indented = _NAME_OF_LINE.findall(" ".join(lines.values()))
        misspelt = [options.closest(name) for name in lines]
        misplaced = [
            name
            for section, texts in self.sections.items()
            if section in ("DEFAULT", *self.misspelt_sections)
            or any(f"\n[{options.GROUP}]" in text for text in texts.values())
            for name in texts
        ]
        meant = {*indented, *misspelt, *misplaced}
        return {name: values.STRAY for name in options.BY_NAME.keys() - given if name in meant}


def _from_environment() -> Entries:
    """oslo.config lets a variable such as OS_NEUTRON_PERF__SAMPLE_RATE override the files."""
    variables = {name: f"OS_{options.GROUP}__{name}".upper() for name in options.BY_NAME}
    return {
        (options.GROUP, name): os.environ[variable]
        for name, variable in variables.items()
        if variable in os.environ
    }
