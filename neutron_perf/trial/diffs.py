"""Applies a diff, as a user saved it, to a private copy of Neutron."""

import codecs
import os
import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from neutron_perf.basics import programs
from neutron_perf.basics.errors import UserError
from neutron_perf.basics.files import read_at_most
from neutron_perf.patching.patch_files import DOCUMENTS, LIBRARIES, NEUTRON

PACKAGES = (NEUTRON, *LIBRARIES.values())
MAX_MEGABYTES = 20
HOW_TO_MAKE = "make it with `git diff --no-color`, so that its paths start with a/neutron/"
_LINK = re.compile(rb"^(?:new file mode|new mode) 1[26]0000$", re.MULTILINE)


def git(folder: Path, *arguments: str, given: bytes = b"", in_repository: bool = True) -> bytes:
    environment = {name: value for name, value in os.environ.items() if name[:4] != "GIT_"}
    if not in_repository:  # Neither one round the folder nor the user's settings have a say.
        environment |= dict.fromkeys(("GIT_DIR", "GIT_CONFIG_GLOBAL"), os.devnull)
    command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
    try:
        done = programs.run(command, input=given, capture_output=True, env=environment)
    except FileNotFoundError:
        raise UserError("git is not on PATH: install it, as with `apt-get install git`") from None
    if done.returncode:
        lines = done.stderr.decode(errors="replace").splitlines()
        raise UserError("; ".join(line.partition(": ")[2] or line for line in lines[:3]))
    return done.stdout


def runs_in_server(file: str) -> bool:
    parts = PurePosixPath(file).parts
    return len(parts) > 1 and parts[0] in PACKAGES and parts[1] not in ("tests", "locale")


def is_test_or_document(file: str) -> bool:
    path = PurePosixPath(file)
    return path.parts[0] in (*DOCUMENTS, *PACKAGES) or path.suffix in (".rst", ".md")


def apply(diff: Path, folder: Path, fetch: Callable[[str], None]) -> list[str]:
    """Returns the files that it leaves out though they may matter, such as pyproject.toml.

    `fetch` copies a package into the folder.
    """
    text = _read(diff)
    try:
        listed = git(folder, "apply", "--numstat", "-z", given=text, in_repository=False)
    except UserError as error:
        reason = str(error).partition(" (")[0]  # without Git's advice on its own flags
        raise UserError(f"{diff} is not a whole unified diff ({reason}); {HOW_TO_MAKE}") from None
    files = [os.fsdecode(entry.split(b"\t", 2)[-1]) for entry in listed.split(b"\0") if entry]
    for file in files:
        if file.startswith("/") or ".." in PurePosixPath(file).parts:
            raise UserError(f"{diff} names {file}, which is outside Neutron")
    if _LINK.search(text):
        raise UserError(f"{diff} makes a link, which could lead outside the copy of Neutron")
    if not (wanted := [file for file in files if runs_in_server(file)]):
        some = ", ".join(files[:3]) or "nothing"
        raise UserError(f"{diff} changes no code that the server runs, only {some}; {HOW_TO_MAKE}")
    for package in {file.partition("/")[0] for file in wanted}:
        fetch(package)
    only = [f"--exclude={package}/{part}/*" for package in PACKAGES for part in ("tests", "locale")]
    only += [f"--include={package}/*" for package in PACKAGES]
    try:
        git(folder, "apply", "--whitespace=nowarn", *only, given=text, in_repository=False)
    except UserError as error:
        raise UserError(f"{diff} does not fit this Neutron ({error})") from None
    return [file for file in files if not is_test_or_document(file)]


def _read(diff: Path) -> bytes:
    try:
        text = read_at_most(diff, MAX_MEGABYTES)
        if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # as PowerShell writes
            text = text.decode("utf-16").encode()
    except OSError as error:
        raise UserError(f"cannot read {diff}: {error.strerror}") from None
    except UnicodeError:
        raise UserError(f"{diff} starts as UTF-16, but is not") from None
    text = re.sub(rb"\r+\n?", b"\n", text.removeprefix(codecs.BOM_UTF8))
    return text if text.endswith(b"\n") else text + b"\n"
