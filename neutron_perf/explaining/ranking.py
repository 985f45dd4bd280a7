"""Merges the claims on many requests into one finding for each cause, and ranks those."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from neutron_perf.explaining.blame import function_of
from neutron_perf.explaining.claims import HeldUpBy, Level, Starts
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.slices import STALLS
from neutron_perf.explaining.finding import NOWHERE, Finding, Identity
from neutron_perf.explaining.overlaps import Settled
from neutron_perf.explaining.requests import Request

SIZEABLE_SHARE = 0.1
_STALLS = {each.name.lower() for each in STALLS}


@dataclass(slots=True, eq=False)
class _Cause:
    """One kind in one function of one operation. Its worst case stands for them all."""

    worst: Finding
    level: Level
    follows_faults: bool
    cold_at_us: int | None  # when its request began, if that may have been filling caches
    # These three are the worst case's.
    counted_in: Hashable = None
    fed_by: Hashable = None
    link: HeldUpBy | Starts | None = None
    cases: int = 0
    requests: int = 0
    total_us: int = 0


class _First(NamedTuple):
    """An operation's earliest request."""

    start_us: int
    objects: int
    most_objects_later: int = -1


class Ranking:
    def __init__(self) -> None:
        self._causes: dict[Hashable, _Cause] = {}
        self._firsts: dict[str, _First] = {}  # by operation

    def add(self, facts: Facts, claims: Iterable[Settled]) -> None:
        """A request that comes again, with its series of sizes, only adds its growth."""
        if not facts.series:
            self._note_first(facts.request)
        seen = set()
        for each in claims:
            cause = self._merge(each, facts.request)
            if not facts.series or cause.level == Level.SIZE:
                cause.cases += 1
                cause.requests += cause not in seen
                cause.total_us += each.claim.finding.time_us
                seen.add(cause)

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

    def _merge(self, settled: Settled, request: Request) -> _Cause:
        kind, finding, link = settled.claim.kind, settled.claim.finding, settled.claim.link
        may_be_cold = kind.may_fill_caches and not (request.is_slow or request.is_warm)
        cold_at_us = request.root.start_us if may_be_cold else None
        cause = self._causes.setdefault(
            _key(finding), _Cause(finding, kind.level, kind.follows_faults, cold_at_us)
        )
        faults = finding.faults | cause.worst.faults
        if _weight(finding) >= _weight(cause.worst):
            cause.worst = finding
            cause.counted_in = settled.counted_in and _key(settled.counted_in.finding)
            cause.fed_by = settled.fed_by and _key(settled.fed_by.finding)
            cause.link = link if isinstance(link, HeldUpBy | Starts) else None
        cause.worst.faults = faults
        return cause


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
        evidence.get("service"),
        "queue" in evidence and evidence.get("holder_operation"),
    )


def _key(finding: Finding) -> Hashable:
    return finding.operation, function_of(finding.where), variant_of(finding)


def _weight(finding: Finding) -> tuple[bool, int]:
    return bool(finding.growth), finding.time_us


def _in_order(causes: dict[Hashable, _Cause]) -> list[Finding]:
    # Time that nothing explains comes after its operation's sizeable faults.
    ceilings: dict[str, int] = {}
    for cause in sorted(causes.values(), key=lambda cause: -cause.total_us):
        if cause.level < Level.REST and cause.worst.share >= SIZEABLE_SHARE:
            ceilings[cause.worst.operation] = cause.total_us - 1

    def rank(cause: _Cause) -> tuple[int, int, Level]:
        ceiling = ceilings.get(cause.worst.operation) if cause.follows_faults else None
        return -min(cause.total_us, ceiling or cause.total_us), -cause.total_us, cause.level

    worst_first = sorted(causes.values(), key=rank)
    senders = [cause for cause in worst_first if isinstance(cause.link, Starts)]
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
        for other in worst_first if isinstance(cause.link, HeldUpBy) else senders:
            if _leads_to(other, cause):
                add(other)
        findings.append(cause.worst)

    for cause in worst_first:
        add(cause)
    links = (cause.link for cause in worst_first if isinstance(cause.link, HeldUpBy))
    holders = {link.operation for link in links if link.function is None}

    def says_little(finding: Finding) -> bool:
        is_lead = finding.operation in holders or "holder_calls" in finding.evidence
        names_service = "service" in finding.evidence and "queue" not in finding.evidence
        return finding.where == NOWHERE and not (finding.also or is_lead or names_service)

    return sorted(findings, key=says_little)


def _leads_to(cause: _Cause, symptom: _Cause) -> bool:
    """Whether a finding of one request is the reason for that of another."""
    finding = cause.worst
    if isinstance(symptom.link, HeldUpBy) and symptom.link.operation == finding.operation:
        if symptom.link.function is None:  # Its own wait in the queue kept no worker busy.
            return not isinstance(cause.link, HeldUpBy) or cause.link.function is not None
        return symptom.link.function in map(function_of, (finding.where, *finding.stack))
    starts = isinstance(cause.link, Starts) and symptom.worst.operation in cause.link.operations
    # A handler that mostly runs for other reasons keeps its place.
    return starts and 2 * cause.total_us >= symptom.total_us
