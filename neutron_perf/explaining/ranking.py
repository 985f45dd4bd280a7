"""The one step that runs the detectors, merges what they claim, and ranks it."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from neutron_perf.explaining.blame import Function, function_of
from neutron_perf.explaining.declarations import remember_flushes
from neutron_perf.explaining.detectors import Detector
from neutron_perf.explaining.facts.case import STALLS, Case, Claim, Level, Order
from neutron_perf.explaining.facts.shares import apportion
from neutron_perf.explaining.finding import NOWHERE, Finding, Identity
from neutron_perf.explaining.missing_data import named_probes
from neutron_perf.explaining.requests import Request

SIZEABLE_SHARE = 0.1
# The only levels that can say something of a request without spans.
_WITHOUT_SPANS = (Level.CAUGHT, Level.REST)
_STALLS = {use.name.lower() for use in STALLS}


@dataclass(slots=True, eq=False)
class _Cause:
    """One kind in one function of one operation. Its worst case stands for them all."""

    worst: Finding
    level: Level
    order: Order
    cold_at_us: int | None  # when its request began, if that may have been filling caches
    # These four are the worst case's.
    counted_in: Hashable = None
    fed_by: Hashable = None  # the needless read that makes its loop long
    caused_by: tuple[str, Function] | None = None
    causes: frozenset[str] = frozenset()
    cases: int = 0
    requests: int = 0
    total_us: int = 0


class _First(NamedTuple):
    """An operation's earliest request."""

    start_us: int
    objects: int
    most_objects_later: int = -1


class Verdicts:
    def __init__(self, detectors: Iterable[Detector]) -> None:
        ranked = sorted(detectors, key=lambda detector: (detector.KIND.level, detector.KIND.name))
        self._levels = [list(peers) for _, peers in groupby(ranked, lambda each: each.KIND.level)]
        self._causes: dict[Hashable, _Cause] = {}
        self._firsts: dict[str, _First] = {}  # by operation

    def examine(self, case: Case) -> None:
        """A request that comes again, with its series of sizes, only adds its growth."""
        if not case.series:
            self._note_first(case.request)
        for peers in self._levels:
            if case.request.has_only_counts and peers[0].KIND.level not in _WITHOUT_SPANS:
                continue
            # Peers do not see each other's claims.
            claims = [claim for detector in peers for claim in detector.find(case)]
            case.claims += claims
            for claim in claims:
                remember_flushes(claim, case.helpers)
                for node in claim.covers:
                    case.explained.setdefault(node, claim)
        counted_in = apportion(case) if case.claims else {}
        seen = set()
        for claim in case.claims:
            _say_what_is_unknown(claim.finding, case.request)
            key = _key(claim)
            cause = self._add(key, claim, counted_in.get(claim), case)
            if not case.series or claim.kind.level == Level.SIZE:
                cause.cases += 1
                cause.requests += key not in seen
                cause.total_us += claim.finding.time_us
                seen.add(key)
        for node in case.nodes:
            node.parent = None  # A tree without cycles is freed at once, and far more cheaply.

    def ranked(self) -> list[Finding]:
        """Worst first, but a cause before its symptoms, and those without a line last."""
        causes = {key: cause for key, cause in self._causes.items() if not self._was_cold(cause)}

        # Growth in a function is no news if another finding names the reason.
        named = {
            (cause.worst.operation, function_of(line))
            for cause in causes.values()
            if cause.level < Level.SIZE and cause.worst.growth
            for line in (cause.worst.where, *cause.worst.also)
        }
        for key, cause in list(causes.items()):
            finding = cause.worst
            finding.requests, finding.total_us = cause.requests, cause.total_us
            finding.suggestion = f"Untried advice: {finding.suggestion}"
            place = finding.operation, function_of(finding.where)
            if cause.level == Level.SIZE and place in named:
                del causes[key]

        return _in_order(causes)

    def _note_first(self, request: Request) -> None:
        first = _First(request.root.start_us, request.costs.objects)
        if known := self._firsts.get(request.operation):
            first, later = sorted((known, first))
            first = _First(*first[:2], max(known.most_objects_later, later.objects))
        self._firsts[request.operation] = first

    def _was_cold(self, cause: _Cause) -> bool:
        start_us, objects, most_later = self._firsts[cause.worst.operation]
        return cause.cases == 1 and cause.cold_at_us == start_us and most_later >= objects

    def _add(self, key: Hashable, claim: Claim, counted_in: Claim | None, case: Case) -> _Cause:
        finding = claim.finding
        cold_at_us = case.request.root.start_us if claim.may_fill_caches else None
        first = _Cause(finding, claim.kind.level, claim.order, cold_at_us)
        cause = self._causes.setdefault(key, first)
        if _weight(finding) >= _weight(cause.worst):
            finding.stands_for(cause.worst)
            cause.worst, cause.caused_by, cause.causes = finding, claim.caused_by, claim.causes
            cause.counted_in = counted_in and _key(counted_in)
            feeder = claim.list_from and case.explained.get(claim.list_from)
            cause.fed_by = _key(feeder) if feeder and feeder.kind.level == Level.VOLUME else None
        else:
            cause.worst.stands_for(finding)
        return cause


def _say_what_is_unknown(finding: Finding, request: Request) -> None:
    for count in request.unknown:
        if finding.evidence.get(count) == 0:
            del finding.evidence[count]
    if off := ",".join(sorted(request.probes_off)):
        finding.evidence["probes_off"] = off
        finding.summary += f". With {named_probes(request.probes_off)} off, work may be missing"


def is_of_the_worker(finding: Finding) -> bool:
    """A stall or a queue has one cause, whichever operation it holds up."""
    return finding.evidence.get("part") in _STALLS or "queue" in finding.evidence


def variant_of(finding: Finding) -> Hashable:
    """What tells two causes apart, besides their function."""
    declared, evidence = finding.declaration, finding.evidence
    return (
        finding.kind,
        declared and (declared.place, declared.name),
        finding.where == NOWHERE
        and not is_of_the_worker(finding)
        and (finding.operation, finding.statement or finding.subject),
        evidence.get("holder_line") or evidence.get("part") or evidence.get("queue"),
    )


def _key(claim: Claim) -> Hashable:
    finding = claim.finding
    return finding.operation, function_of(finding.where), variant_of(finding)


def _weight(finding: Finding) -> tuple[bool, int]:
    return bool(finding.growth), finding.time_us


def _in_order(causes: dict[Hashable, _Cause]) -> list[Finding]:
    # Time that nothing explains comes after its operation's sizeable faults.
    ceilings: dict[str, int] = {}
    for cause in sorted(causes.values(), key=lambda cause: -cause.total_us):
        if cause.order <= Order.WORK and cause.worst.share >= SIZEABLE_SHARE:
            ceilings[cause.worst.operation] = cause.total_us - 1

    def rank(cause: _Cause) -> tuple[int, int, Level]:
        ceiling = ceilings.get(cause.worst.operation) if cause.order == Order.REST else None
        return -min(cause.total_us, ceiling or cause.total_us), -cause.total_us, cause.level

    worst_first = sorted(causes.values(), key=rank)
    senders = [cause for cause in worst_first if cause.causes]
    findings = []
    met: set[_Cause] = set()

    def add(cause: _Cause) -> None:
        if cause in met:
            return
        met.add(cause)
        if outer := causes.get(cause.counted_in):
            its = outer.worst
            cause.worst.counted_in = Identity(its.kind, its.operation, its.where)
            add(outer)
        if feeder := causes.get(cause.fed_by):
            add(feeder)
        for other in worst_first if cause.caused_by else senders:
            if _leads_to(other, cause):
                add(other)
        findings.append(cause.worst)

    for cause in worst_first:
        add(cause)
    return sorted(findings, key=lambda each: each.where == NOWHERE and not each.also)


def _leads_to(cause: _Cause, symptom: _Cause) -> bool:
    """Whether a finding of one request is the reason for that of another."""
    finding = cause.worst
    if symptom.caused_by and symptom.caused_by[0] == finding.operation:
        return symptom.caused_by[1] in map(function_of, (finding.where, *finding.stack))
    # A handler that mostly runs for other reasons keeps its place.
    return symptom.worst.operation in cause.causes and 2 * cause.total_us >= symptom.total_us
