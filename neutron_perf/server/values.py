"""Which values of an option can be used. oslo.config alone lets through "", nan and more."""

import logging
import math
import re
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from operator import getitem
from pathlib import Path
from typing import Any, NamedTuple

from oslo_config import cfg, types

from neutron_perf.runtime import log
from neutron_perf.server import lasting, options

# What an option that was set wrongly starts as, where its default could give data away.
CAUTIOUS = {"resource_ids": False}

_UNSET = cfg.Locations.opt_default
_ANOTHER_LINE = re.compile(r"\n|^\w+\s*=|^\[\w+\]$")
_COMMENT = re.compile(r"(^|\s)[#;]")


class Fault(NamedTuple):
    """Never quotes the value: an indented line below it, secret or not, is part of it."""

    message: str
    fix: str

    def report(self, name: str) -> None:
        log.write(logging.ERROR, f"Ignoring [{options.GROUP}] {name}: it {self.message}")


STRAY = Fault("is misspelt, indented or in the wrong section", "Correct its line.")
_INDENTED = Fault("has an indented line below it, which becomes part of it", "Unindent that line.")


class Settings:
    """The [neutron_perf] options. One that is unset or at fault gives its default."""

    def __init__(
        self,
        given: Mapping[str, Any],
        faults: Mapping[str, Fault],
        state_path: str,
        log_dir: str | None = None,
        log_file: str | None = None,
    ) -> None:
        self.given = given
        self.faults = faults
        self.state_path = state_path
        self._logs = log_dir, log_file

    @cached_property
    def default_folder(self) -> Path:
        return lasting.default_folder(self.state_path, *self._logs)

    def __getitem__(self, name: str) -> Any:
        if name in self.given:
            return self.given[name]
        if name in self.faults and name in CAUTIOUS:
            return CAUTIOUS[name]
        if name == "counters_folder":
            return str(self.default_folder / "counters")
        return options.BY_NAME[name].default


def at_start(conf: cfg.ConfigOpts, from_files: Settings) -> Settings:
    """The options as Neutron has read them, made safe for Neutron to keep."""
    options.register(conf)
    given, faults = {}, {}
    for name, option in options.BY_NAME.items():
        value = read(option, partial(getitem, conf[options.GROUP], name))
        if isinstance(value, Fault):
            faults[name] = value
            # Agents and workers log every option as they start: that would raise, or quote it.
            conf.set_override(name, None, options.GROUP)
        elif value is not None and conf.get_location(name, options.GROUP).location != _UNSET:
            given[name] = value
        elif name in from_files.faults:
            faults[name] = from_files.faults[name]
    for name, fault in faults.items():
        fault.report(name)
    logging.getLogger(cfg.__name__).addFilter(_quotes_none_of_ours)
    logs = getattr(conf, "log_dir", None), getattr(conf, "log_file", None)
    return Settings(given, faults, getattr(conf, "state_path", from_files.state_path), *logs)


def _quotes_none_of_ours(record: logging.LogRecord) -> bool:
    """On SIGHUP, oslo.config logs a changed option's raw text, with any line indented below it."""
    fields = record.args if isinstance(record.args, dict) else {}
    return not (fields.get("group") == options.GROUP and "new_val" in fields)


def read(option: cfg.Opt, convert: Callable[[], Any], section: str = options.GROUP) -> Any:
    """What `convert` gives, or a Fault. The exception ends here: oslo.log would log its text."""
    try:
        value = convert()
        return _usable(option, value) if section == options.GROUP else value
    except (
        cfg.NoSuchOptError,
        cfg.NoSuchGroupError,
        cfg.TemplateSubstitutionError,
        RecursionError,
    ):
        return Fault("has a $ that names no other option", "Write $$ for a dollar sign.")
    except (cfg.Error, ValueError, OverflowError):
        fix = "Correct it. Comments need a line of their own, and no line may be indented."
        return Fault(f"is not {_expected(option.type)}", fix)


def _usable(option: cfg.Opt, value: Any) -> Any:
    if isinstance(option.type, types.Number):
        if value is None or not math.isfinite(value):
            raise ValueError
    elif isinstance(value, dict):
        if any(_ANOTHER_LINE.search(name) or "\n" in text for name, text in value.items()):
            return _INDENTED
    elif isinstance(value, list):
        return _stray_text(value) or [item for item in value if item]
    elif isinstance(value, str):
        if option.default and not value:
            return Fault("is empty", "Give it a value, or remove the line.")
        return _stray_text([value]) or value
    return value


def _stray_text(texts: list[str]) -> Fault | None:
    if any(map(_ANOTHER_LINE.search, texts)):
        return _INDENTED
    if any(map(_COMMENT.search, texts)):
        return Fault("has a comment after its value", "Give the comment a line of its own.")
    return None


def _expected(kind: types.ConfigType) -> str:
    if isinstance(kind, types.Number):
        noun = "a whole number" if isinstance(kind, types.Integer) else "a number"
        if kind.min is None:
            return noun
        if kind.max is None:
            return f"{noun} of at least {kind.min:g}"
        return f"{noun} from {kind.min:g} to {kind.max:g}"
    if isinstance(kind, types.Boolean):
        return "true or false"
    return "a list of distinct Name:value pairs" if isinstance(kind, types.Dict) else "valid"
