"""Runs the requests on one Neutron, alone, and keeps what it did and what that cost."""

import contextlib
import dataclasses
import itertools
import json
import re
import secrets
import signal
import threading
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from string import Template
from typing import Any
from urllib.parse import quote

import urllib3

from neutron_perf.basics.errors import UserError
from neutron_perf.compare.fingerprints import tally
from neutron_perf.explaining.blame import Helpers
from neutron_perf.lab import AgentError, config
from neutron_perf.lab.backends.ovn_host import OvnHost
from neutron_perf.lab.client import ApiError, Client, ServerGone, Stopped
from neutron_perf.lab.data.tables import Tables, transaction
from neutron_perf.lab.process.processes import LOG_PREFIX, LOG_TAIL_BYTES, ProcessFailed
from neutron_perf.lab.settings import OVN, Config
from neutron_perf.patching import indexes
from neutron_perf.testing.counted_lab import CountedLab
from neutron_perf.testing.measurement import CannotCount, Measurement
from neutron_perf.traces.examined import unit_of
from neutron_perf.trial import tables
from neutron_perf.trial.canonical import Canonical
from neutron_perf.trial.change import Build
from neutron_perf.trial.differences import unordered
from neutron_perf.trial.inside import CONTROL_VARIABLE, MAX_STEPS, WATCHED_VARIABLE, startup
from neutron_perf.trial.lines import Watch
from neutron_perf.trial.northbound import NorthboundWatch
from neutron_perf.trial.recorded import Failure, Side, Step
from neutron_perf.trial.requests.model import LOOKUP, OVN_EVENT, RPC, Request, Scene
from neutron_perf.trial.scratch import scratch_folder

# By name, because importing it imports Neutron's server side.
PLUGIN = "neutron_perf.trial.inside.server.TrialPlugin"
ONLY_ASKED_TRACES = {config.ALIAS: {"keep_slower_than_ms": 0, "auto_traces_per_minute": 0}}
ANSWER_SECONDS = 300
CPU_SECONDS = 10  # for one request. The dearest of the standard ones takes about one.
FAILED_CALL = 500


def record(
    build: Build,
    scenes: Sequence[Scene],
    *,
    watch: Collection[str] = (),
    rounds: int = 0,
    cpu_seconds: int = CPU_SECONDS,
    stopping: threading.Event | None = None,
    by_step: bool = False,
) -> Side:
    """`watch` names the files whose lines are marked. `rounds` time the requests again, untraced.

    With `by_step`, each measured step says which of those lines it reached.
    A server that does not start, dies or hangs gives a side with a `failure`.
    """
    if sum(len(scene.requests) for scene in scenes) >= MAX_STEPS:
        raise UserError(f"a trial takes fewer than {MAX_STEPS:,} requests")
    side = Side(list(scenes), rounds, build.neutron.version, not build.settings.database)
    with scratch_folder() as scratch:
        folder, player = Path(scratch), None
        marks, control = Watch(build, watch, folder), secrets.token_hex(16)
        settings = dataclasses.replace(
            build.settings,
            folder=folder / "lab",
            service_plugins=(*build.settings.service_plugins, PLUGIN),
            python_path=(*build.settings.python_path, Path(startup.__file__).parent),
            config=config.merge(ONLY_ASKED_TRACES, build.settings.config),
            environment={
                "PYTHONHASHSEED": "0",  # Neutron makes lists from sets.
                WATCHED_VARIABLE: str(marks.listing),
                CONTROL_VARIABLE: control,
            },
        )
        try:
            with CountedLab(settings) as lab, lab.naming_deaths(), contextlib.ExitStack() as stack:
                if build.has_indexes:
                    indexes.change("create", lab.database_url)
                player = _Player(lab, side, control, stopping or threading.Event(), stack)
                marks.end_start_up()
                player.play(cpu_seconds, marks if by_step else None)
                side.covered = marks.covered(player.tell("used_models"))
                side.guards = marks.guards()
                player.ask_about_options(build.settings.config)
        except (ProcessFailed, ServerGone, ApiError, CannotCount, TimeoutError) as error:
            request = player.sent if player else ""
            side.failure = Failure(request, str(error), _last_traceback(folder / "lab"))
            if str(error).endswith(f"signal {signal.SIGXCPU.value}"):
                cause = f"it was stopped after {cpu_seconds} s of CPU time"
                side.failure = Failure(request, cause, "", too_slow=True)
    return side


class _Player:
    def __init__(
        self,
        lab: CountedLab,
        side: Side,
        control: str,
        stopping: threading.Event,
        stack: contextlib.ExitStack,
    ) -> None:
        self._lab, self._side, self._stopping = lab, side, stopping
        self._control = f"{lab.url}/neutron-perf/{control}"
        self._pool = stack.enter_context(urllib3.PoolManager(retries=False, timeout=ANSWER_SECONDS))
        client = Client(lab.url, timeout=ANSWER_SECONDS)
        self._client = stack.enter_context(contextlib.closing(client))
        self._names: dict[str, str] = {}
        self._canonical = Canonical(lab.url)
        self.sent = ""
        if isinstance(lab.agent, OvnHost):
            lab.agent.plug_seconds = 0  # No port becomes ACTIVE by itself.
            self.tell("ignore_ovn_events")
        else:
            lab.agent.register("L3 agent")
        tables.fix_template_ids(lab.database_url)
        connection = transaction(lab.database_url, isolation_level="AUTOCOMMIT")
        self._database = Tables(stack.enter_context(connection))
        if side.on_sqlite:
            side.schema = frozenset(_schema(self._database))
        self._has_cloud = bool(lab.settings.fill or lab.settings.from_dump)
        self._tables = tables.TableWatch(self._database, has_cloud=self._has_cloud)
        northbound = NorthboundWatch(lab) if lab.settings.backend == OVN else None
        self._northbound = None if self._has_cloud else northbound
        self._northbound_of_cloud = northbound if self._has_cloud else None

    def tell(self, command: str, *arguments: object) -> Any:
        self._lab.settle()
        try:
            return self._pool.request("POST", self._control, json=[command, arguments]).json()
        except urllib3.exceptions.HTTPError as error:
            raise ServerGone(f"Neutron stopped answering: {error}") from error

    def ask_about_options(self, given: Config) -> None:
        options = [(section, name) for section, its in given.items() for name in its]
        self._side.unknown_options = self.tell("unknown_options", options)
        for section, name in self.tell("unread_options", options):
            self._side.unread_options[f"{section}.{name}"] = given[section][name]

    def play(self, cpu_seconds: int, marks: Watch | None) -> None:
        """Each shape is watched once, which also warms the server up, and then timed."""
        numbers, self._cpu_seconds, self._marks = itertools.count(1), cpu_seconds, marks
        for shape, scenes in itertools.groupby(self._side.scenes, lambda scene: scene.shape):
            planned = [(scene, next(numbers), each) for scene in scenes for each in scene.requests]
            for _, number, request in planned:
                self._watch(number, shape, request)
            for round in range(1, self._side.rounds + 1):
                for scene, number, request in planned:
                    if not scene.builds and number in self._side.steps:
                        self._time(number, round, request)
                self._tables.catch_up()
                if self._northbound:
                    self._northbound.changes()
        if self._has_cloud and self._side.steps:
            self._compare_cloud(self._side.steps[max(self._side.steps)])

    def _compare_cloud(self, last: Step) -> None:
        """It is too large to read after each step."""
        seen = {"tables": self._tables.older_changes()}
        if self._northbound_of_cloud:
            seen["northbound"] = self._northbound_of_cloud.changes()
        last.seen["the cloud after all requests"] = self._canonical(seen)

    def _look_up(self, request: Request) -> None:
        columns = zip(*self._database.select(request.path), strict=True)
        for number, values in enumerate(columns):
            quoted = dict.fromkeys(quote(str(value), safe="") for value in values)
            self._names[f"{request.keeps}_{number}"] = "&id=".join(quoted)

    def _watch(self, number: int, shape: str, request: Request) -> None:
        if request.method == LOOKUP:
            self._look_up(request)
            return
        if self._marks and request.operation:
            self._marks.forget()
        if not (sent := self._send(number, 0, request)):
            return
        status, answer, trace_id = sent
        measured = Measurement()
        if trace_id and request.operation:
            measured.complete(self._lab.finished_trace(trace_id))
        report = self.tell("end")
        seen = {
            "status": status,
            "answer": answer,
            "errors": sorted(kind for kind, _ in report["errors"]),
            "tables": self._tables.changes(report["written"]),
            "journal": json.loads(report["journal"]),
        }
        if self._northbound:
            seen["northbound"] = self._northbound.changes()
        step = Step(request, shape, self.sent, self._canonical(seen), dict(report["errors"]))
        if request.method == RPC:  # These are full of sets, whose order differs in each process.
            step.seen["answer"] = unordered(step.seen["answer"], "answer")
        step.cpu.append((report["cpu_us"], report["reference_us"]))
        if trace_id and request.operation:
            step.counts = _counts(measured, step.seen["journal"]) | {"slept_ms": report["slept_ms"]}
            step.uses = tally(measured.trace.spans, line_in=Helpers.issuer)
            self._side.examined_unit = unit_of(measured.trace.spans)
            step.reached = self._marks.reached(report["models"]) if self._marks else {}
        self._side.steps[number] = step

    def _time(self, number: int, round: int, request: Request) -> None:
        if sent := self._send(number, round, request):
            report, step = self.tell("end"), self._side.steps[number]
            step.cpu.append((report["cpu_us"], report["reference_us"]))
            step.seen.setdefault("status when repeated", []).append(sent[0])
            step.errors |= dict(report["errors"])

    def _send(self, number: int, round: int, request: Request) -> tuple[int, Any, Any] | None:
        """The status, the answer and the trace's id. None if it needs what was never made."""
        if self._stopping.is_set():
            raise Stopped
        names = self._names | {"fresh": f"c{number:027x}{round:04x}"}
        for name in (request.keeps, f"{request.keeps}_address"):
            self._names.pop(name, None)
        try:
            role, path = (Template(text).substitute(names) for text in (request.role, request.path))
            text = Template(json.dumps(request.body)).substitute(names)
        except KeyError:
            return None
        body = json.loads(text)
        self.sent = f"{request.method} {path}" + f" {text}" * (body is not None)
        self.tell("start", number, round, self._cpu_seconds)
        if request.method == RPC:
            return self._call(path, body, traced=not round)
        if request.method == OVN_EVENT:
            error, trace_id = self.tell("tell_ovn_driver", path, body, not round)
            return FAILED_CALL if error else 200, error, trace_id
        client = self._client.acting_as(self._lab.headers(role))
        traced = bool(request.operation and not round)
        response = client.request(request.method, path, body, trace=traced, check=False)
        try:
            answer = response.body
        except ValueError:
            answer = response.data.decode(errors="replace")
        if request.keeps and response.status < 300 and answer:
            self._names |= request.kept(answer)
        return response.status, answer, response.trace_id

    def _call(self, method: str, arguments: Any, *, traced: bool) -> tuple[int, Any, Any]:
        try:
            if not traced:
                self._lab.agent.tell(method, **arguments)
                return 200, None, None
            call = self._lab.agent.call(method, **arguments)
        except AgentError as error:
            self._lab.check()
            return FAILED_CALL, str(error), None
        return 200, call.result, call.trace_id


def _counts(measured: Measurement, journal: list[Any]) -> dict[str, int]:
    counts = measured.counts._asdict()
    counts["messages"] = sum(entry[0] == "cast" for entry in journal)
    return counts | {"examined": measured.trace.examined or 0}


def _schema(database: Tables) -> Iterator[tuple[str, str]]:
    """Without the indexes that only speed reads up."""
    query = "SELECT tbl_name, sql FROM sqlite_master WHERE type = 'table' OR sql LIKE '% UNIQUE %'"
    for table, text in database.select(query):
        if not table.startswith("sqlite_"):
            yield from ((table, line.strip(", \t")) for line in text.splitlines())


def _last_traceback(folder: Path) -> str:
    """What the lab's newest log ends with."""
    logs = [log for name in ("schema", "api") if (log := folder / f"{name}.log").exists()]
    text = logs[-1].read_bytes()[-LOG_TAIL_BYTES:].decode(errors="replace") if logs else ""
    lines = (LOG_PREFIX.sub("", line) for line in text.splitlines())
    found = re.findall(r"^Traceback .*\n(?: .*\n)+.*", "\n".join(lines), re.MULTILINE)
    return str(found[-1]) if found else ""
