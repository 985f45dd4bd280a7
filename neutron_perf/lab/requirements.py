"""What a checkout of Neutron requires, and an environment lacks."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from neutron_perf.basics.files import read_at_most

FILE = "requirements.txt"
MAX_MEGABYTES = 1


def unmet(checkout: Path, installed: Mapping[str, str], python_version: str) -> dict[str, str]:
    """Each such requirement, with what is installed in its place."""
    versions = {canonicalize_name(name): version for name, version in installed.items()}
    python = {
        "python_full_version": python_version,
        "python_version": python_version.rpartition(".")[0],
    }
    found = {}
    for wanted in _requirements(checkout / FILE):
        if wanted.marker and not wanted.marker.evaluate(python):
            continue
        wanted.marker = None
        version = versions.get(canonicalize_name(wanted.name))
        if not (version and wanted.specifier.contains(version, prereleases=True)):
            found[str(wanted)] = version or "none"
    return found


def _requirements(file: Path) -> Iterator[Requirement]:
    if not file.is_file():
        return
    for line in read_at_most(file, MAX_MEGABYTES).decode("utf-8-sig", "replace").splitlines():
        try:
            yield Requirement(line.partition("#")[0].strip())
        except InvalidRequirement:  # an empty line, or one of pip's options
            continue
