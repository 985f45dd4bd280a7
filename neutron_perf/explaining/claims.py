"""What a detector gives back: a finding in one request, and the work that it is about."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any, NamedTuple

from neutron_perf.explaining.blame import Function
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.declarations import Verdict
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.series import MEASURES
from neutron_perf.explaining.facts.slices import WORK, Activity
from neutron_perf.explaining.finding import NOWHERE, Finding
from neutron_perf.explaining.missing_data import named_probes
from neutron_perf.explaining.requests import OUTSIDE, Request
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame


class Level(IntEnum):
    """Work or time that two claims are about goes to the one that comes first here."""

    WAIT = auto()  # it holds up whatever it is a part of
    OPERATIONS = auto()  # a whole operation runs too often
    STATEMENTS = auto()  # a statement runs too often, or multiplies its rows
    VOLUME = auto()  # a read brings too much
    READ = auto()  # a read is needless or slow
    SIZE = auto()  # what only several sizes show
    TIME = auto()  # time that no count accounts for
    USE = auto()  # a load of a fixed size is hardly used
    AGAIN = auto()  # or it was made before
    REST = auto()  # what is left of a slow request
    EFFECT = auto()  # what follows from the others


class Spent(NamedTuple):
    """Where a claim's time went."""

    nodes: Sequence[Node]
    activities: Sequence[Activity] = tuple(Activity)


# For time that is no part of the request's own, as in a queue.
ELSEWHERE = Spent((), ())


class ListFrom(NamedTuple):
    node: Node  # the read or call that gave the list which the claim's loop runs over


class HeldUpBy(NamedTuple):
    operation: str
    function: Function | None = None  # None is the operation as a whole


class Starts(NamedTuple):
    operations: frozenset[str]


Link = ListFrom | HeldUpBy | Starts | None


@dataclass(slots=True, eq=False)
class Claim:
    kind: "Kind"
    finding: Finding
    covers: Sequence[Node]  # the statements and calls that it accounts for
    spent: Spent
    link: Link  # to its cause or its effects, so that a cause ranks first


class Kind(NamedTuple):
    name: str
    title: str
    level: Level
    has_own_cure: bool = False  # so it is reported even where a higher level covers its work
    needs_spans: bool = True
    may_fill_caches: bool = False  # an operation's first request may show it, and no later one
    follows_faults: bool = False  # its time says little, so it ranks after sizeable faults
    measures: Sequence[str] = MEASURES  # the counts in which its growth would show

    def claim(
        self,
        facts: Facts,
        node: Node,
        *,
        time_us: int,
        where: Frame | None = None,
        covers: Sequence[Node] = (),
        spent: Spent | None = None,
        link: Link = None,
        verdict: Verdict | None = None,
        stack: tuple[Frame, ...] = (),
        also: Iterable[Frame] = (),
        faults: Iterable[str] = (),
        **details: Any,
    ) -> Claim:
        """`details` are fields of the finding. Its summary and suggestion are required.

        A verdict adds the declaration to change, and its suggestion wins if it has one.
        """
        request, where = facts.request, where or facts.place(node)
        if not stack:
            stack = next((each.stack for each in (node, *node.ancestors()) if each.stack), ())
            stack = stack if where in stack or where == NOWHERE else (where, *stack)
        fields = {
            "statement": node.statement,
            "plan": node.span.text(tag.DB_PLAN) or None,
            "span_id": node.span.span_id,
            **details,
        }
        fault = fields.get("evidence", {}).get("part", node.name)
        if verdict:
            fields["declaration"], fault = verdict.declaration, verdict.culprit.name
            fields["suggestion"] = verdict.suggestion or fields["suggestion"]
            also = (*(each.place for each in verdict.others), *also)
        finding = Finding(
            kind=self.name,
            title=self.title,
            operation=request.operation,
            where=where,
            stack=stack,
            subject=node.name,
            time_us=time_us,
            share=min(time_us / max(request.time_us, 1), 1.0),
            also=tuple(dict.fromkeys(also)),
            faults=frozenset((fault, *faults)),
            trace_id=request.trace_id,
            slow_request=request.which if request.is_slow else None,
            **fields,
        )
        _say_what_is_unknown(finding, request)
        if request.is_brief and where == facts.place(node):
            _say_what_is_brief(finding, node)
        return Claim(self, finding, covers, spent or spent_in(node, covers, time_us), link)


def spent_in(node: Node, covers: Sequence[Node], time_us: int) -> Spent:
    """In what a claim covers, and in all within its node if it takes the whole of that."""
    is_whole = not covers or time_us >= node.time_us
    nodes = dict.fromkeys((*covers, *(node.walk() if is_whole else ())))
    inline = [each for each in nodes if each.thread is node.thread or not node.parent]
    # A statement's time leaves its stalls out. A call's has them.
    return Spent(inline, WORK) if node.is_sql else Spent(inline)


def _say_what_is_brief(finding: Finding, node: Node) -> None:
    # A call that the middleware makes has none of Neutron's lines in any trace.
    if not node.stack and (node.is_sql or (node.layer in OUTSIDE and finding.where != NOWHERE)):
        finding.evidence["line_unknown"] = True
        finding.summary += ". The brief trace does not have its line"
        if finding.where != NOWHERE:
            finding.summary += ", only this function that led to it"


def _say_what_is_unknown(finding: Finding, request: Request) -> None:
    for count in request.unknown:
        if finding.evidence.get(count) == 0:
            del finding.evidence[count]
    if off := ",".join(sorted(request.probes_off)):
        finding.evidence["probes_off"] = off
        finding.summary += f". With {named_probes(request.probes_off)} off, work may be missing"
