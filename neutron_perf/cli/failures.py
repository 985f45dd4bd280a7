"""Turns whatever ended a command into one line and an exit status. Status 1 is for checks."""

import contextlib
import errno
import os
import select
import shlex
import signal
import sys
import traceback
from collections.abc import Sequence

from neutron_perf.basics.errors import UserError, printable

# These start a Neutron of their own, unless they are given --cloud.
LAB_COMMANDS = ("run", "serve", "audit", "check", "try")
# `git bisect run` takes a lower status for a verdict on the commit.
STOP_BISECTING = 128


def report(error: BaseException, words: Sequence[str]) -> int:
    # On a closed pipe, rich raises SystemExit(1).
    if isinstance(error, SystemExit) and not isinstance(error.__context__, BrokenPipeError):
        raise error
    closed = _silence_closed_outputs()
    if isinstance(error, SystemExit) or (isinstance(error, BrokenPipeError) and closed):
        return 128 + signal.SIGPIPE
    if isinstance(error, KeyboardInterrupt):
        _say("neutron-perf: interrupted")
        return 128 + signal.SIGINT
    if cause := _cause(error, words):
        _say(f"neutron-perf: {cause}")
    else:
        _say(*"".join(traceback.format_exception(error)).rstrip().split("\n"))
    if "check" in words[:1] and any(len(w) > 3 and "--bisect".startswith(w) for w in words):
        return STOP_BISECTING
    return error.exit_status if isinstance(error, UserError) else UserError.exit_status


def _cause(error: BaseException, words: Sequence[str]) -> str | None:
    """None for a fault of our own, whose traceback a bug report needs."""
    if isinstance(error, UserError | OSError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory; give it fewer or smaller files, or raise the limit (ulimit -v)"
    if isinstance(error, ModuleNotFoundError):
        return f"{error.name} is not installed; {_install_advice(words)}"
    # pathlib reports these two as RuntimeError.
    if isinstance(error.__context__, OSError) and error.__context__.errno == errno.ELOOP:
        return f"{error.__context__.filename} is a loop of symbolic links"
    if isinstance(error, RuntimeError) and "home directory" in str(error):
        homes = (word[word.index("~") :].partition("/")[0] for word in words if "~" in word)
        unknown = next((home for home in homes if os.path.expanduser(home) == home), "~")
        return f"{unknown} is no user's home folder"
    return None


def _install_advice(words: Sequence[str]) -> str:
    command = words[0] if words else ""
    if command == "doctor":
        return "install neutron-perf again, with its dependencies, in Neutron's Python environment"
    on_cloud = any(word.partition("=")[0] == "--cloud" for word in words)
    extra = "lab" if command in LAB_COMMANDS and not on_cloud else "cli"
    install = f"{shlex.quote(sys.executable)} -m pip install '.[{extra}]'"
    return f"this command needs the {extra} extra. In a neutron-perf checkout, run: {install}"


def _silence_closed_outputs() -> bool:
    """Returns whether there was one. If not, a broken pipe was a connection to some server."""
    outputs = select.poll()
    for descriptor in (1, 2):
        outputs.register(descriptor, 0)
    closed = [descriptor for descriptor, _ in outputs.poll(0)]
    for descriptor in closed:
        # Or Python reports the closed pipe again while it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    return bool(closed)


def _say(*lines: str) -> None:
    with contextlib.suppress(OSError):
        print(*map(printable, lines), sep="\n", file=sys.stderr)
    _silence_closed_outputs()
