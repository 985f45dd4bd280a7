"""Policy checks. A list makes thousands, so they are summed into one span."""

import functools
import sys
from itertools import pairwise
from pathlib import Path
from types import FrameType
from typing import Any

from neutron_perf.probes.base import Probe
from neutron_perf.probes.database import source_lines
from neutron_perf.probes.naming import code_tags
from neutron_perf.probes.neutron import plugins
from neutron_perf.recording.ledger import Ledger
from neutron_perf.recording.nodes import Node, SpanLabel
from neutron_perf.traces import declared
from neutron_perf.traces import tags as tag
from neutron_perf.traces.declared import Declared, format_declared
from neutron_perf.traces.frames import Frame
from neutron_perf.traces.tags import Layer

CHECKS = SpanLabel("policy checks", Layer.POLICY, summed=True)


def _running_checks() -> tuple[tuple[str, str], ...]:
    """The kind and match of each check that is being evaluated, outermost first."""
    from oslo_policy.policy import Check

    checks = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code.co_name != "enforce":
        if frame.f_code.co_name == "__call__":
            check = frame.f_locals.get("self")
            if isinstance(check, Check):
                checks.append((str(check.kind), str(check.match)))
        frame = frame.f_back
    return tuple(reversed(checks))


def _describe(checks: tuple[tuple[str, str], ...]) -> str:
    """Each rule, with the check in it that leads on."""
    from neutron.policy import _ENFORCER

    return format_declared(
        Declared(declared.RULE, name, ":".join(inner), place)
        for (kind, name), inner in pairwise(checks)
        if kind == "rule" and (place := _place_of(_ENFORCER, name))
    )


def _place_of(enforcer: Any, name: str) -> Frame | None:
    if name in enforcer.file_rules:
        return _in_policy_files(enforcer, name)
    return _default_of(name) if name in enforcer.registered_rules else None


def _in_policy_files(enforcer: Any, name: str) -> Frame:
    """The file that is read last has the last word. Its folder would tell of the machine."""
    files = {Path(path).name: Path(path) for path in [enforcer.policy_path] if path}
    for folder in map(enforcer.conf.find_file, enforcer.conf.oslo_policy.policy_dirs):
        for file in sorted(Path(folder).glob("[!.]*")) if folder else ():
            files[f"{file.parent.name}/{file.name}"] = file
    keys = f'"{name}":', f"'{name}':", f"{name}: "
    for short_name, file in reversed(files.items()):
        try:
            lines = file.read_text(errors="replace").splitlines()
        except OSError:
            continue
        for number, line in reversed(list(enumerate(lines, 1))):
            code = f" {line.partition('#')[0]} ".replace("{", " ").replace(",", " ")
            if any(f" {key}" in code for key in keys):
                return Frame(short_name, number, name)
    return Frame(next(iter(files), "policy.yaml"), 0, name)


@functools.lru_cache(maxsize=1024)
def _default_of(name: str) -> Frame | None:
    """Only a module that holds the rule in a list is read."""
    from oslo_policy.policy import RuleDefault

    for module_name, module in list(sys.modules.items()):
        if "polic" not in module_name or module is None:
            continue
        lists = (value for value in list(vars(module).values()) if type(value) in (list, tuple))
        names = (rule.name for rules in lists for rule in rules if isinstance(rule, RuleDefault))
        if name in names and (place := source_lines.index_of(module_name).rules.get(name)):
            return place
    return None


def install(probe: Probe) -> None:
    describe = functools.partial(probe.safely, _describe)

    def span_check(original: Any) -> Any:
        CHECKS.tags.update(code_tags(original))  # A list's time is in this one of the two.
        return probe.spanned(original, CHECKS)

    def note_rule(ledger: Ledger, node: Node, fields: object, result: object) -> None:
        if node.parent and node.parent.label is CHECKS and not node.subject_of(tag.LOADED_BY):
            node.defer(tag.LOADED_BY, describe, _running_checks())

    probe.patch("neutron.policy:check", span_check)
    probe.patch("neutron.policy:enforce", lambda original: probe.spanned(original, CHECKS))
    plugins.watch_calls(probe, note_rule)
