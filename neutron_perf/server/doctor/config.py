"""Configuration files, merged and read as oslo.config does it in Neutron.

The files are never handed to ConfigOpts, which would contact any `config_source` they name.
"""

import contextlib
import socket
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from oslo_config import cfg, iniparser, types

from neutron_perf.model.errors import UserError
from neutron_perf.server import options
from neutron_perf.server.doctor.note import Note

MAX_FILE_MB = 8
# Neutron's defaults for the options that values most often refer to with $.
_REFERABLE = {"state_path": "/var/lib/neutron", "host": socket.gethostname()}
_OURS = {option.name: option for option in options.OPTIONS}


class Config:
    def __init__(self, files: Iterable[Path]) -> None:
        self.sections: dict[str, dict[str, str]] = {"DEFAULT": dict(_REFERABLE)}
        # About values that could not be read, by subject.
        self.invalid: dict[str, Note] = {}
        for file in files:
            for section, values in _parse(file).items():
                merged = self.sections.setdefault(
                    section if section == "DEFAULT" else section.lower(), {}
                )
                merged.update({name: given[-1] for name, given in values.items()})
        self._texts = cfg.ConfigOpts()
        for section, texts in self.sections.items():
            for name, text in texts.items():
                # oslo.config keeps some names for itself.
                with contextlib.suppress(cfg.DuplicateOptError, ValueError):
                    group = None if section == "DEFAULT" else section
                    self._texts.register_opt(cfg.StrOpt(name, default=text), group=group)

    def get(self, section: str, option: cfg.Opt) -> Any:
        """The option's value. One that Neutron would refuse is noted, and gives the default."""
        if option.name not in self.sections.get(section, ()):
            return option.default
        subject = f"[{section}] {option.name}"
        try:
            group = self._texts if section == "DEFAULT" else self._texts[section]
            value = option.type(group[option.name])
        except (cfg.Error, RecursionError):
            message, fix = "has a $ that names no other option", "Write $$ for a dollar sign."
        except ValueError:
            # The value is left out: an indented line below it, secret or not, is part of it.
            message = f"is not {_expected(option.type)}"
            fix = "Correct it. Comments need a line of their own, and no line may be indented."
        else:
            return option.default if value is None else value
        self.invalid[subject] = Note("problem", subject, message, fix)
        return option.default

    def ours(self, name: str) -> Any:
        return self.get(options.GROUP, _OURS[name])


def _parse(file: Path) -> dict[str, dict[str, list[str]]]:
    sections: dict[str, dict[str, list[str]]] = {}
    try:
        if file.is_dir():
            raise UserError(f"{file} is a folder; give it with --config-dir")
        if not file.exists():
            raise UserError(f"{file} does not exist")
        if not file.is_file() or file.stat().st_size > MAX_FILE_MB * 2**20:
            raise UserError(f"{file} is not a regular file of at most {MAX_FILE_MB} MB")
        cfg.ConfigParser(str(file), sections).parse()
    except OSError as error:
        raise UserError(f"cannot read {file}: {error.strerror}; run as Neutron's user") from None
    except UnicodeError:
        raise UserError(f"{file} is not UTF-8, or the locale is not; Neutron needs both") from None
    except iniparser.ParseError as error:
        cause = error.msg
        if (error.line or "").startswith("\N{BYTE ORDER MARK}"):
            cause = "it starts with a byte-order mark"
        raise UserError(f"Neutron cannot read {file}, line {error.lineno}: {cause}") from None
    return sections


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
