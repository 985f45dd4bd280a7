"""External commands. Arguments may hold names, addresses and keys, so only the program is told."""

import functools
import re
from collections.abc import Sequence
from typing import Any

from neutron_perf.probes.base import Probe
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.traces import tags as tag
from neutron_perf.traces.tags import Layer

UNNAMED = SpanLabel("exec", Layer.COMMAND, wait="command")
# A generated script can have an id in its name.
PROGRAM = re.compile(r"(?!.*[0-9a-f]{8})[A-Za-z][\w.+-]{0,39}", re.ASCII)
# Neutron's execute() is imported under other names, but always ends in one of these.
RUNNERS = (
    "neutron.agent.linux.utils:_execute_process",
    "neutron.agent.linux.utils:execute_rootwrap_daemon",
    "neutron.privileged.agent.linux.utils:execute_process",
)


def program_of(command: Sequence[object]) -> str | None:
    """The program's name, behind any `ip netns exec NAMESPACE` and `env NAME=VALUE`."""
    words = list(map(str, command))
    if words[:3] == ["ip", "netns", "exec"]:
        words = words[4:]
    if words[:1] == ["env"]:
        words = [word for word in words[1:] if "=" not in word]
    if not words or words[0].split() != words[:1]:
        return None
    name = words[0].rpartition("/")[2]
    return name if PROGRAM.fullmatch(name) else None


@functools.lru_cache(maxsize=256)
def _label(program: str | None) -> SpanLabel:
    if not program:
        return UNNAMED
    return SpanLabel(f"exec {program}", Layer.COMMAND, {tag.PROGRAM: program}, wait=UNNAMED.wait)


def _neutron_label(cmd: Sequence[object], *args: Any, **kwargs: Any) -> SpanLabel:
    return _label(program_of(cmd))


def _oslo_label(*command: object, shell: bool = False, **kwargs: Any) -> SpanLabel:
    return _label("sh" if shell else program_of(command))


def install(probe: Probe) -> None:
    for runner in RUNNERS:
        probe.patch(runner, lambda run: probe.spanned(run, _neutron_label, stack=True))
    probe.patch(
        "oslo_concurrency.processutils:execute",
        lambda execute: probe.spanned(execute, _oslo_label, stack=True),
    )
