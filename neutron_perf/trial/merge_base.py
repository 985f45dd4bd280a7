"""Baselines for a checkout that no release's fit: those of the commit that it branched from."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.version import Version

from neutron_perf.basics.errors import UserError
from neutron_perf.lab import LabSettings, releases
from neutron_perf.testing.counted_lab import CountedLab
from neutron_perf.testing.suite.check import check
from neutron_perf.testing.suite.runner import SuiteRun
from neutron_perf.trial import change, diffs
from neutron_perf.trial.scratch import scratch_folder

# Neutron 26 is OpenStack 2025.1, and there are two releases a year.
KNOWN_RELEASE, KNOWN_YEAR = 26, 2025
MIGRATIONS = "neutron/db/migration/cli.py"


def has_baselines(neutron: releases.Installation, suite: SuiteRun) -> bool:
    """Whether the suite's are those of this code, whatever its libraries are from."""
    version = Version(neutron.version)
    platforms = {
        platform
        for file in suite.baseline_files()
        for by_platform in file.read().values()
        for platform in by_platform
    }
    if not any(platform.startswith(f"neutron {version.major} ") for platform in platforms):
        return False
    return not version.pre and release_of(neutron.folder) in (None, version.major)


def release_of(checkout: Path) -> int | None:
    """By the release that new migrations go to. Tags lag, and a clone may have none."""
    file = checkout / MIGRATIONS
    text = file.read_bytes() if file.is_file() else b""
    named = re.search(rb"^CURRENT_RELEASE = \D*(\d{4})[._]([12])\b", text, re.MULTILINE)
    return named and KNOWN_RELEASE + 2 * (int(named[1]) - KNOWN_YEAR) + int(named[2]) - 1


def find(checkout: Path, against: str | None) -> str:
    """The newest commit that the checkout shares with `against`, or with its upstream branch."""
    if not (checkout / ".git").exists():
        raise UserError(f"--against needs a Git checkout, and {checkout} is none; give --source")
    try:
        others = [against] if against else _upstream(checkout)
        base = diffs.git(checkout, "merge-base", "--end-of-options", "HEAD", *others)
    except UserError as error:
        why = str(error) or "they share no commit"
        raise UserError(
            f"cannot find where {checkout} branched off ({why}); name a commit with --against"
        ) from None
    return base.decode().strip()


def _upstream(checkout: Path) -> list[str]:
    """The branch that reviews go to, as any remote has it, or else as the checkout does."""
    review = checkout / ".gitreview"
    text = review.read_text(errors="replace") if review.is_file() else ""
    named = re.search(r"^defaultbranch\s*=\s*(\S+)", text, re.MULTILINE)
    branch = named[1] if named else "master"
    listed = diffs.git(checkout, "for-each-ref", "--format=%(refname)", f"refs/remotes/*/{branch}")
    return listed.decode().split() or [branch]


def is_changed(checkout: Path, base: str) -> bool:
    edited = change.edited_files(checkout, base)
    return any(f.startswith("neutron/") and not f.startswith("neutron/tests/") for f in edited)


@contextlib.contextmanager
def baselines(
    settings: LabSettings, checkout: Path, base: str, options: Sequence[str]
) -> Iterator[Path]:
    """Runs the suite on a copy of that commit, and gives the folder of what it recorded."""
    with scratch_folder() as scratch:
        folder = Path(scratch)
        taken_back = change.Change(checkout=checkout, revision=base)
        build = change.apply(change.Build(settings), taken_back, folder / "base")
        check(SuiteRun(CountedLab(build.settings), folder, True, ""), options, 1, None)
        yield folder
