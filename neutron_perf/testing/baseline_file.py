"""A test module's baselines, as YAML with one line per statement."""

import fcntl
import os
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml
from neutron_lib.utils.file import replace_file

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.files import read_at_most
from neutron_perf.compare.fingerprints import OVSDB, Counts

FORMAT_VERSION = 1
SUFFIX = ".perf.yaml"
WITHOUT_RETURNING = " without returning"  # ends the name of a platform that has MySQL itself
MAX_MEGABYTES = 16
MAX_DEPTH = 16
HEADING = "# Baselines of neutron-perf. Each line is a fingerprint: [statements, rows, objects].\n"
OVSDB_HEADING = "# One that starts with OVSDB has [commands, IDL rows].\n"
# YAML that is cut short is still YAML, so the format number comes last.
LAST_KEY = "format"

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

Baseline = dict[str, Counts]  # by fingerprint
Baselines = dict[str, dict[str, Baseline]]  # by name, then by platform


@dataclass(frozen=True)
class BaselineFile:
    path: Path

    def read(self) -> Baselines:
        try:
            data = read_at_most(self.path, MAX_MEGABYTES)
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise UserError(f"{self.path}: {error.strerror}") from None
        try:
            _check_structure(data)
            document = yaml.load(data, _Loader)
            version = document.get(LAST_KEY) if isinstance(document, dict) else None
            if type(version) is not int or version < 1:
                raise ValueError("it has no format number at its end; is it cut short?")
            if version > FORMAT_VERSION:
                raise UserError(
                    f"{self.path}: format {version} is newer than this neutron-perf reads "
                    f"({FORMAT_VERSION}); upgrade neutron-perf"
                )
            return _decode(document.get("baselines"))
        except (yaml.YAMLError, ValueError) as error:
            cause = " ".join(str(error).replace('in "<byte string>", ', "at ").split())
            raise UserError(
                f"{self.path} is damaged: {cause}. Restore it, or delete it and record again"
            ) from None

    def record(self, name: str, platform: str, baseline: Baseline) -> None:
        """Several test processes may record in one file at once."""
        folder = os.open(self.path.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            baselines = self.read()
            if baselines.setdefault(name, {}).get(platform) != baseline:
                baselines[name][platform] = baseline
                replace_file(str(self.path), _encode(baselines))
        finally:
            os.close(folder)


def _check_structure(data: bytes) -> None:
    """The loader would overflow its stack on deep nesting, and keep the last of equal keys."""
    opened: list[list[object] | None] = []  # a mapping's keys and values so far
    for event in yaml.parse(data, _Loader):
        if isinstance(event, yaml.AliasEvent):
            raise ValueError("it uses a YAML alias")
        if isinstance(event, yaml.NodeEvent) and opened and opened[-1] is not None:
            opened[-1].append(getattr(event, "value", None))
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append([] if isinstance(event, yaml.MappingStartEvent) else None)
            if len(opened) > MAX_DEPTH:
                raise ValueError("it is nested too deeply")
        elif isinstance(event, yaml.CollectionEndEvent):
            keys = sorted(map(str, (opened.pop() or [])[::2]))
            for key, following in pairwise(keys):
                if key == following:
                    raise ValueError(f"it has {key!r} twice")


def _decode(stored: Any) -> Baselines:
    baselines: Baselines = {}
    for name, variants in _mapping(stored, "baselines").items():
        by_platform = baselines[name] = {}
        for platforms, lines in _mapping(variants, name).items():
            baseline = {key: _counts(key, row) for key, row in _mapping(lines, platforms).items()}
            for platform in map(str.strip, platforms.split(",")):
                if by_platform.setdefault(platform, baseline) is not baseline:
                    raise ValueError(f"{name!r} has {platform!r} twice")
    return baselines


def _mapping(value: Any, name: str) -> dict[str, Any]:
    if not isinstance(value, dict) or not all(isinstance(key, str) for key in value):
        raise ValueError(f"{name!r} must hold names and their values")
    return value


def _counts(fingerprint: str, row: Any) -> Counts:
    is_counts = isinstance(row, list) and all(type(n) is int and n >= 0 for n in row)
    if fingerprint.startswith(OVSDB):
        if is_counts and len(row) == 2:
            return Counts(0, 0, 0, *row)
        raise ValueError(f"{fingerprint!r} must be two counts, as in [1, 0]")
    if is_counts and len(row) == 3:
        return Counts(*row)
    raise ValueError(f"{fingerprint!r} must be three counts, as in [1, 20, 20]")


def _row(fingerprint: str, counts: Counts) -> list[int]:
    return list(counts[3:] if fingerprint.startswith(OVSDB) else counts[:3])


def _encode(baselines: Baselines) -> str:
    """Platforms with equal counts share an entry."""
    stored = {}
    for name, by_platform in baselines.items():
        sharing: dict[tuple[tuple[str, Counts], ...], list[str]] = {}
        for platform, baseline in sorted(by_platform.items()):
            sharing.setdefault(tuple(sorted(baseline.items())), []).append(platform)
        stored[name] = {
            ", ".join(platforms): {key: _row(key, counts) for key, counts in lines}
            for lines, platforms in sharing.items()
        }
    document = {"baselines": stored, LAST_KEY: FORMAT_VERSION}
    text: str = yaml.safe_dump(document, default_flow_style=None, width=1000)
    return HEADING + OVSDB_HEADING * (f" {OVSDB}" in text) + text
