"""ovsdbapp's commands: the line that made each, and the Python that it runs."""

import functools
import sys
from typing import Any
from weakref import WeakKeyDictionary

from neutron_perf.counters.model import OVSDB_COMMANDS
from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.naming import code_tags
from neutron_perf.probes.ovn import scans
from neutron_perf.probes.waiting import waiting
from neutron_perf.recording.callers import Stack
from neutron_perf.recording.ledger import Ledger, current
from neutron_perf.recording.nodes import Node, SpanLabel
from neutron_perf.traces import tags as tag
from neutron_perf.traces.tags import Layer

READ = SpanLabel("wait ovsdb", Layer.WAIT, wait="ovsdb")

# Not an attribute of the command, since ovsdbapp logs those.
_made_at: WeakKeyDictionary[Any, Stack] = WeakKeyDictionary()
_watched: set[type] = set()


def label_of(command: Any) -> SpanLabel:
    kind: Any = type(command)
    table = vars(command).get("table")
    table = getattr(table, "name", table)
    return _label(kind, table if isinstance(table, str) and table in scans.TABLES else "")


@functools.lru_cache(maxsize=1024)
def _label(kind: Any, table: str) -> SpanLabel:
    name = f"{kind.__name__}({table})" if table else kind.__name__
    code = code_tags(getattr(kind, "run_idl", None))
    return SpanLabel(f"ovsdb command {name}", Layer.OVSDB_COMMAND, code, summed=True)


def _made(probe: Probe, ledger: Ledger, command: Any) -> None:
    if (kind := type(command)) not in _watched:
        _watch(probe, kind)
    # By the time that a command proves costly, the line that made it has long returned.
    if not ledger.in_command:
        stack = ledger.stack()
        while stack.frame and stack.caller and stack.frame.function == "__init__":
            stack = stack.caller
        _made_at[command] = stack


def _watch(probe: Probe, kind: type) -> None:
    """Each class has a run_idl of its own, and a plugin may bring more classes at any time."""
    for each in kind.__mro__:
        if each not in _watched:
            _watched.add(each)
            if callable(original := vars(each).get("run_idl")):
                each.run_idl = _measured(probe, original)  # type: ignore[attr-defined]


def _open(ledger: Ledger, command: Any) -> Node | None:
    stack = _made_at.get(command)
    node = ledger.open(label_of(command), stack)
    ledger.count_in(node, tag.COMMANDS_RUN, OVSDB_COMMANDS, 1)
    if stack is not None and ledger.is_helper:
        # What the command calls then has the request's lines for its callers.
        ledger.anchor = [sys._getframe(2), stack, None]
    return node


def _measured(probe: Probe, original: Function) -> Function:
    @functools.wraps(original)
    def run_idl(command: Any, *args: Any, **kwargs: Any) -> Any:
        ledger = current()
        if ledger is None or ledger.in_command:
            return original(command, *args, **kwargs)
        anchor, ledger.in_command = ledger.anchor, True
        node = probe.safely(_open, ledger, command)
        try:
            return original(command, *args, **kwargs)
        finally:
            ledger.anchor, ledger.in_command = anchor, False
            try:
                if node is not None:
                    ledger.close(node)
            except Exception:
                probe.fail()

    return run_idl


def install(probe: Probe) -> None:
    def making(original: Function) -> Function:
        @functools.wraps(original)
        def make(command: Any, *args: Any, **kwargs: Any) -> None:
            original(command, *args, **kwargs)
            if (ledger := current()) is not None:
                probe.safely(_made, probe, ledger, command)

        return make

    # A read is from memory, but waits for the lock that the connection holds through a commit.
    def reading(original: Function) -> Function:
        timed = waiting(probe, READ, original)

        @functools.wraps(original)
        def read(*args: Any, **kwargs: Any) -> Any:
            ledger = current()
            has_lock = ledger is not None and ledger.in_command
            return (original if has_lock else timed)(*args, **kwargs)

        return read

    probe.patch("ovsdbapp.backend.ovs_idl.command:BaseCommand.__init__", making)
    for read in (":Backend.lookup", ".command:BaseCommand.execute"):
        probe.patch(f"ovsdbapp.backend.ovs_idl{read}", reading)
