"""Writes a test for Neutron's own suite, and keeps it only if it tells the change from stock."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from string import Template
from typing import NamedTuple

from neutron_perf.basics import programs
from neutron_perf.basics.errors import UserError
from neutron_perf.basics.words import counted
from neutron_perf.lab.config import PHYSICAL_NETWORK
from neutron_perf.trial.change import Build
from neutron_perf.trial.cures import rendering
from neutron_perf.trial.cures.candidate import INDEXES, LOADS, Lead
from neutron_perf.trial.cures.source import WIDTH
from neutron_perf.trial.requests.model import OVN_EVENT, RPC, Request
from neutron_perf.trial.requests.shapes import Shape
from neutron_perf.trial.scratch import scratch_folder

FOLDER = "neutron/tests/unit/db"
TOOLS = "ddt oslotest testresources testscenarios webtest"
_INDENT = 8
_NAME = re.compile(r"\$\{?(\w+)\}?")
_TOO_MANY = re.compile(r"^AssertionError: (\d+) not less than or equal to .* too many", re.M)
_NO_INDEX = re.compile(r"^\S*(Assertion|Mismatch)Error: .*the column has no index", re.M)
_MISSING = re.compile(r"Failed to import test module.*No module named '(\w+)", re.S)


class NoTest(Exception):
    """Its text says why none is written."""


class Test(NamedTuple):
    file: str
    code: str
    evidence: str


class Script(NamedTuple):
    shape: Shape
    preparation: Sequence[Request]
    request: Request  # whose cost is held


def for_index(lead: Lead, stock: Build, changed: Build) -> Test:
    code = rendering.render("index_test.py", lead=lead)
    _require_contrast(code, stock, changed, _NO_INDEX)
    return Test(_file(lead, INDEXES), code, "It fails without the change, and passes with it.")


def for_cost(lead: Lead, measure: str, script: Script, stock: Build, changed: Build) -> Test:
    """The shortest preparation that shows the gain makes the test."""
    if script.request.method in (RPC, OVN_EVENT):
        raise NoTest("only requests of the API are written as tests")
    for preparation in _preparations(script):
        shortened = script._replace(preparation=preparation)
        probe = code_of(lead, measure, shortened, stock, limit=-1)
        before, after = (_count(probe, build) for build in (stock, changed))
        if after < before:
            # Other work on Neutron moves a total, so that gets some room.
            limit = after if measure == LOADS else (before + after) // 2
            code = code_of(lead, measure, shortened, stock, limit)
            _require_contrast(code, stock, changed, _TOO_MANY)
            figure = counted(before, measure.removesuffix("s"))
            evidence = f"It fails without the change ({figure}), and passes with it"
            return Test(_file(lead, measure), code, f"{evidence} ({after:,}).")
    raise NoTest(f"in Neutron's suite, the request has no fewer {measure} with the change")


def _file(lead: Lead, measure: str) -> str:
    """A relationship may get a cure for each operation, and one checkout may take them all."""
    operation = "" if lead.is_column else lead.operation.replace("/v2.0/", "")
    name = "_".join(re.findall(r"[a-z\d]+", f"{lead.name} {measure} {operation}".lower()))
    return f"{FOLDER}/test_{name:.150}.py"


def _count(code: str, build: Build) -> int:
    failure = run(code, build)
    if not (found := _TOO_MANY.search(failure)):
        raise NoTest(f"its requests fail in Neutron's suite: {_cause(failure)}")
    return int(found[1])


def _require_contrast(code: str, stock: Build, changed: Build, expected: re.Pattern[str]) -> None:
    if not (failure := run(code, stock)):
        raise NoTest("it passes without the change too")
    if not expected.search(failure):
        raise NoTest(f"without the change it fails for another reason: {_cause(failure)}")
    if failure := run(code, changed):
        raise NoTest(f"it fails with the change too: {_cause(failure)}")


def _cause(failure: str) -> str:
    errors = re.findall(r"^[\w.]+(?:Error|Exception)\b.*", failure, re.MULTILINE)
    return f"{(errors or failure.strip().splitlines())[-1]:.300}"


def run(code: str, build: Build) -> str:
    """Runs it as Neutron's suite would. Gives what it printed, or nothing if it passed."""
    with scratch_folder() as scratch:
        Path(scratch, "test_it.py").write_text(code, encoding="utf-8")
        path = [build.neutron.folder] if build.settings.source else []
        path += build.settings.python_path
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(map(str, path)),
            "TMPDIR": scratch,
        }
        command: list[str | Path] = [build.neutron.python, "-m", "unittest", "test_it"]
        try:
            done = programs.run(
                command, cwd=scratch, env=environment, capture_output=True, errors="replace"
            )
        except UserError as error:
            raise NoTest(str(error)) from None
    if not done.returncode and re.search(r"^Ran 1 test .*\n\nOK$", done.stderr, re.MULTILINE):
        return ""
    if missing := _MISSING.search(done.stderr):
        raise NoTest(
            f"Neutron's suite needs {missing[1]}; install its tools with "
            f"`uv pip install --python {build.neutron.python} {TOOLS}`"
        )
    return done.stderr or f"status {done.returncode}"


def _preparations(script: Script) -> Iterator[list[Request]]:
    """First only what touches the request's own collection, with what that needs. Then all."""
    every = [each for each in script.preparation if each.method not in (RPC, OVN_EVENT)]
    collection = re.split("[/?]", script.request.path)[0]
    needed, few = _needs(script.request), []
    for request in reversed(every):
        if request.path.startswith(collection) or _gives(request) & needed:
            needed = (needed - _gives(request)) | _needs(request)
            few.append(request)
    if len(few) < len(every):
        yield few[::-1]
    yield every


def _needs(request: Request) -> set[str]:
    return set(_NAME.findall(request.path + json.dumps(request.body))) - {"fresh"}


def _gives(request: Request) -> set[str]:
    return {request.keeps, f"{request.keeps}_address"}


def code_of(lead: Lead, measure: str, script: Script, stock: Build, limit: int) -> str:
    requests = [*script.preparation, script.request]
    needed = set().union(*map(_needs, requests))
    *preparation, request = (_call(each, script.shape, needed) for each in requests)
    is_common = stock.path_of("neutron/tests/common/test_db_base_plugin_v2.py").exists()
    return rendering.render(
        "cost_test.py",
        lead=lead,
        measure=measure,
        limit=limit,
        project=script.shape.project,
        physical_network=PHYSICAL_NETWORK,
        settings=stock.settings,
        base_package="neutron.tests.common" if is_common else "neutron.tests.unit.db",
        preparation=[line for lines in preparation for line in lines],
        request=request,
    )


class _Code(str):
    """Stands in the test as it is."""


def _call(request: Request, shape: Shape, needed: set[str]) -> list[str]:
    role, _, project = request.role.partition(":")
    arguments = [request.method, request.path, *[request.body] * (request.body is not None)]
    arguments += [_Code(f"role={role!r}")] * (role != "member")
    arguments += [_Code(f"project={project!r}")] * (project not in ("", shape.project))
    kept = _gives(request) & needed
    end = "[0]" if kept and request.method == "GET" else ""
    start = f"{request.keeps} = " * bool(kept) + "self._send("
    parts = [_lines(each, shape, _INDENT + 4) for each in arguments]
    return _wrapped(start, parts, f"){end}", _INDENT)


def _lines(value: object, shape: Shape, indent: int, start: str = "") -> list[str]:
    """A value as Python, in lines that fit."""
    if isinstance(value, dict):
        parts = [_lines(item, shape, indent + 4, f"{key!r}: ") for key, item in value.items()]
        return _wrapped(f"{start}{{", parts, "}", indent)
    if isinstance(value, list | tuple):
        parts = [_lines(item, shape, indent + 4) for item in value]
        return _wrapped(f"{start}[", parts, "]", indent)
    return [start + _literal(value, shape)]


def _wrapped(start: str, parts: list[list[str]], end: str, indent: int) -> list[str]:
    whole = start + ", ".join(part[0] for part in parts) + end
    if all(len(part) == 1 for part in parts) and indent + len(whole) < WIDTH:
        return [whole]
    lines: list[str] = []
    is_open = False  # The last line may take another short part.
    for *first, last in parts:
        if is_open and not first and indent + len(lines[-1]) + len(last) + 2 <= WIDTH:
            lines[-1] += f" {last},"
        else:
            lines += [f"    {line}" for line in (*first, f"{last},")]
        is_open = not first
    return [start, *lines, end]


def _literal(value: object, shape: Shape) -> str:
    if isinstance(value, _Code):
        return value
    if not isinstance(value, str):
        return repr(value)
    if value == shape.project:
        return "PROJECT"
    text = Template(value).safe_substitute(fresh="fresh")
    names = [
        f"{name.removesuffix('_address')}['fixed_ips'][0]['ip_address']"
        if name.endswith("_address")
        else f"{name}['id']"
        for name in _NAME.findall(text)
    ]
    if not names:
        return repr(text)
    if _NAME.fullmatch(text):
        return names[0]
    pattern = _NAME.sub("%s", text.replace("%", "%%"))
    return f"{pattern!r} % " + (f"({', '.join(names)})" if names[1:] else names[0])
