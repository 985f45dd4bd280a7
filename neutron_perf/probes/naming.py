"""Names for spans' functions and for callers, which hold none of a user's values."""

import functools
import inspect
import re
from typing import Any

from neutron_perf.counters.model import OTHER
from neutron_perf.recording.callers import relative_file
from neutron_perf.recording.ledger import Ledger
from neutron_perf.recording.tracer import TRACER
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Tags

_WORD = re.compile(r"\w[\w.+-]{0,99}", re.ASCII)
# No client can just claim to be one of these services, or the row that sums the light ones.
RESERVED = frozenset({OTHER, "nova", "octavia", "ironic", "manila"})


def plain_word(text: object) -> str:
    """The word that a User-Agent or a host's name starts with, or "" if there is none."""
    match = _WORD.match(text.lstrip()) if isinstance(text, str) else None
    return match[0] if match else ""


def client_name(text: object) -> str:
    word = plain_word(text)
    return f"{word}/" if word in RESERVED else word


def project_name(project: object) -> str:
    """A project's id, in any form that Keystone allows."""
    return str(project) if project and plain_word(project) == project else ""


def _innermost(function: Any) -> Any:
    while isinstance(function, functools.partial):
        function = function.func
    function = inspect.unwrap(getattr(function, "__func__", function))
    # oslo.messaging's expected_exceptions hides the handler without functools.wraps.
    if getattr(function, "__module__", None) == "oslo_messaging.rpc.server":
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        return inspect.unwrap(cells["func"].cell_contents) if "func" in cells else function
    return function


def short_name(function: Any) -> str:
    """Class.method or function. Never a repr, which may hold values."""
    inner = _innermost(function)
    name = str(getattr(inner, "__qualname__", type(inner).__name__))
    return name.replace(".<locals>", "")


def code_tags(function: Any) -> Tags:
    inner = _innermost(function)
    code = getattr(inner, "__code__", None)
    if code is None:
        return {}
    return {
        tag.CODE_FILE: relative_file(code.co_filename, str(inner.__module__)),
        tag.CODE_LINE: code.co_firstlineno,
        tag.CODE_FUNCTION: code.co_name,
    }


def tag_caller(ledger: Ledger, project: object, request_id: object, global_id: object) -> None:
    """Spans take a project's id only if it is a UUID."""
    root = ledger.root
    if tag.is_uuid(request_id):
        root.set(tag.REQUEST_ID, str(request_id))
    if global_id and tag.is_uuid(global_id):
        root.set(tag.GLOBAL_REQUEST_ID, str(global_id))
    if tag.is_uuid(project):
        ledger.project = str(project)
        if TRACER.last_rules.resource_ids:
            root.set(tag.PROJECT_ID, ledger.project)
    else:
        ledger.project = project_name(project)


def longest_list(value: object, depth: int = 3) -> int:
    """How many items a message names: the longest list near its surface."""
    if isinstance(value, list | set):
        return len(value)
    if not depth or not isinstance(value, dict | tuple):
        return 0
    members = value.values() if isinstance(value, dict) else value
    return max((longest_list(member, depth - 1) for member in members), default=0)
