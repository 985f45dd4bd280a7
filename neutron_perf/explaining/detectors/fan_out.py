"""One request makes many receivers of its messages go to work."""

from collections import Counter
from collections.abc import Iterator

from neutron_perf.basics.groups import group_by
from neutron_perf.basics.words import counted, duration
from neutron_perf.explaining.blame import code_of
from neutron_perf.explaining.claims import ELSEWHERE, Claim, Kind, Level, Starts
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.receivers import choice_of
from neutron_perf.explaining.facts.remote_work import RemoteWork, with_all_receivers
from neutron_perf.explaining.requests import Request

KIND = Kind("fan-out", "Sets off many handlers", Level.OPERATIONS)

MIN_RECEIVERS = 3
MIN_STATEMENTS = 10


def find(facts: Facts) -> Iterator[Claim]:
    request = facts.request
    if len(request.receivers) < MIN_RECEIVERS:
        return
    # A call's answer is part of the caller's own time.
    nodes = {s.span_id: n for n in facts.nodes for s in n.spans if not request.is_answered(s)}
    receivers = [(nodes.get(r.sender.span_id), r) for r in request.receivers if r.sender]
    sent = ((node, each) for node, each in receivers if node)
    for group in group_by(sent, lambda pair: (pair[0].name, pair[1].operation)).values():
        chains = [with_all_receivers([receiver]) for _, receiver in group]
        busy = [chain for chain in chains if any(each.costs.statements for each in chain)]
        total = RemoteWork()
        total.add(each for chain in chains for each in chain)
        if len(busy) >= MIN_RECEIVERS and total.costs.statements >= MIN_STATEMENTS:
            [(node, _)] = Counter(node for node, _ in group).most_common(1)
            yield _claim(facts, node, busy, total)


def _claim(facts: Facts, node: Node, chains: list[list[Request]], total: RemoteWork) -> Claim:
    handlers = group_by((each for chain in chains for each in chain), lambda each: each.operation)
    dearest = max(handlers.values(), key=lambda same: sum(r.costs.statements for r in same))
    where, *others = choice_of(facts, node).lines
    lines = (*others, facts.place(node), code_of(dearest[0].root))
    return KIND.claim(
        facts,
        node,
        where=where,
        time_us=total.time_us,
        spent=ELSEWHERE,
        link=Starts(frozenset(handlers)),
        summary=f"{node.name} has {len(chains):,} receivers go to the database. Across "
        f"processes, {counted(total.handlers.total(), 'handler')} take {duration(total.time_us)} "
        f"and {'at least ' * ('statements' in total.unknown)}"
        f"{counted(total.costs.statements, 'statement')}, the largest part in "
        f"{counted(len(dearest), 'run')} of {dearest[0].operation}; the request itself runs "
        f"{facts.request.counted(facts.request.costs.statements, 'statement')}",
        suggestion="Send the message only to those that need it, and only when what they use has "
        "changed. Put in it what they would call back for.",
        evidence={
            "receivers": len(chains),
            "handlers": total.handlers.total(),
            "handler": dearest[0].operation,
            **{key: count for key, count in total.counts.items() if count is not None},
        },
        also=[line for line in lines if line and line != where],
    )
