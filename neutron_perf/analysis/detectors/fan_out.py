"""One request makes many receivers of its messages go to work."""

from collections.abc import Iterator

from neutron_perf.analysis.blame import code_of
from neutron_perf.analysis.case import Case, Claim, Kind, Level
from neutron_perf.analysis.folding import Node
from neutron_perf.analysis.requests import Request
from neutron_perf.analysis.set_off import SetOff, with_all_set_off
from neutron_perf.model.groups import group_by
from neutron_perf.model.words import counted, duration

KIND = Kind("fan-out", "Sets off many handlers", Level.OPERATIONS)

MIN_RECEIVERS = 3
MIN_STATEMENTS = 20


def find(case: Case) -> Iterator[Claim]:
    request = case.request
    if len(request.sets_off) < MIN_RECEIVERS:
        return
    # A call's answer is part of the caller's own time.
    senders = {s.span_id: n for n in case.nodes for s in n.spans if not request.is_answered(s)}
    receivers = (each for each in request.sets_off if each.root.parent_id in senders)
    by_name = group_by(receivers, lambda each: senders[str(each.root.parent_id)].name)
    for group in by_name.values():
        chains = [with_all_set_off([receiver]) for receiver in group]
        busy = [chain for chain in chains if any(each.costs.statements for each in chain)]
        total = SetOff()
        total.add(each for chain in chains for each in chain)
        if len(busy) >= MIN_RECEIVERS and total.costs.statements >= MIN_STATEMENTS:
            by_node = group_by(busy, lambda chain: senders[str(chain[0].root.parent_id)])
            yield _claim(case, max(by_node, key=lambda node: len(by_node[node])), busy, total)


def _claim(case: Case, node: Node, chains: list[list[Request]], total: SetOff) -> Claim:
    handlers = group_by((each for chain in chains for each in chain), lambda each: each.operation)
    dearest = max(handlers.values(), key=lambda same: sum(r.costs.statements for r in same))
    where = case.helpers.sender(node.stack) or case.place(node)
    lines = (case.place(node), code_of(dearest[0].root))
    claim = case.claim(
        KIND,
        node,
        where=where,
        time_us=total.time_us,
        summary=f"{node.name} has {len(chains):,} receivers go to the database. Across "
        f"processes, {counted(total.handlers.total(), 'handler')} take {duration(total.time_us)} "
        f"and {counted(total.costs.statements, 'statement')}, most of them in "
        f"{counted(len(dearest), 'run')} of {dearest[0].operation}; the request itself runs "
        f"{counted(case.request.costs.statements, 'statement')}",
        suggestion="Send the message only to those that need it, and only when what they use has "
        "changed. Put in it what they would call back for.",
        evidence={
            "receivers": len(chains),
            "handlers": total.handlers.total(),
            "handler": dearest[0].operation,
            **total.costs._asdict(),
        },
        also=tuple(line for line in lines if line and line != where),
    )
    claim.beyond = True
    claim.causes = frozenset(handlers)
    return claim
