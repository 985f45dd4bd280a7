"""Finds out which Neutron this process runs. Its version alone may be that of other code."""

import base64
import hashlib
import importlib.metadata
import subprocess
from pathlib import Path

from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Tags

GIT_SECONDS = 5


def tags_of(package: Path, release: importlib.metadata.Distribution) -> Tags:
    """`package` is the folder that Neutron was imported from. What cannot be told has no tag."""
    return {tag.NEUTRON_VERSION: release.version, **_changes(package, release), **_commit(package)}


def _changes(package: Path, release: importlib.metadata.Distribution) -> Tags:
    """An installer that keeps a RECORD has noted each file's hash."""
    released = {
        str(file): file.hash
        for file in (release.files if release.read_text("RECORD") else None) or ()
        if file.hash and _is_server_code(str(file))
    }
    if not released:
        return {}
    here = {str(path.relative_to(package.parent)) for path in package.rglob("*.py")}
    changed = len(set(filter(_is_server_code, here)) ^ released.keys())
    for name in here & released.keys():
        try:
            digest = hashlib.new(released[name].mode, (package.parent / name).read_bytes()).digest()
        except OSError:
            return {}
        changed += base64.urlsafe_b64encode(digest).decode().rstrip("=") != released[name].value
    return {tag.CHANGED_FILES: changed}


def _is_server_code(name: str) -> bool:
    return name.endswith(".py") and name.startswith("neutron/") and "/tests/" not in name


def _commit(package: Path) -> Tags:
    if not (package.parent / ".git").exists():
        return {}
    try:
        commit = _git(package, "rev-parse", "HEAD")
        edits = _git(package, "status", "--porcelain", "--", "*.py")
    except (OSError, subprocess.SubprocessError):  # No git, or the checkout is another user's.
        return {}
    return {tag.NEUTRON_COMMIT: commit, tag.UNCOMMITTED: bool(edits)}


def _git(folder: Path, *arguments: str) -> str:
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, check=True, timeout=GIT_SECONDS)
    return done.stdout.decode(errors="replace").strip()
