"""A read is repeated with the same parameters, and no write between."""

from collections import Counter
from collections.abc import Iterator

from neutron_perf.basics.groups import group_by
from neutron_perf.basics.words import counted
from neutron_perf.explaining.claims import Claim, Kind, Level
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.declarations import of_policy
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.reads import is_own_statement, with_followers
from neutron_perf.explaining.facts.single_work import single_statements
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame
from neutron_perf.traces.tags import Layer

KIND = Kind("duplicate-read", "Read again", Level.READ)

MIN_REPEATS = 10
MIN_ROWS = 200
MIN_SHARE = 0.1  # of the statements, or of the rows


def find(facts: Facts) -> Iterator[Claim]:
    repeated = (node for node in single_statements(facts) if node.total(tag.DUPLICATES))
    by_text = group_by((n for n in repeated if is_own_statement(facts, n)), lambda n: n.statement)
    costs = facts.request.costs
    for read in by_text.values():
        everything = [each for node in read for each in with_followers(facts, node)]
        again = sum(node.total(tag.DUPLICATES) for node in read)
        wasted = sum(node.total(tag.DUPLICATES) for node in everything)
        rows = sum(node.rows * node.total(tag.DUPLICATES) // node.runs for node in everything)
        if not (
            (again >= MIN_REPEATS and wasted >= MIN_SHARE * costs.statements)
            or rows >= max(MIN_ROWS, MIN_SHARE * costs.rows)
        ):
            continue
        lines: Counter[Frame] = Counter()
        askers = {node: _asker(facts, node) for node in read}
        for node, line in askers.items():
            lines[line] += node.total(tag.DUPLICATES)
        where, *also = (line for line, _ in lines.most_common())
        main = next(node for node in read if askers[node] == where)
        yield KIND.claim(
            facts,
            main,
            where=where,
            time_us=sum(
                node.time_us * node.total(tag.DUPLICATES) // node.runs for node in everything
            ),
            covers=everything,
            summary=f"{read[0].name} repeats an earlier read {counted(again, 'time')}, with its "
            f"parameters and no write by this request between. That costs "
            f"{counted(wasted, 'statement')}"
            + (f" and about {counted(rows, 'row')}" if facts.request.knows("rows") else ""),
            suggestion="Keep the first result and pass it on.",
            evidence={"duplicates": again, "statements": wasted, "rows": rows},
            also=also,
            verdict=of_policy(main),
        )


def _asker(facts: Facts, statement: Node) -> Frame:
    """The line that asks for the read, but not the API's call of the request's own plugin."""
    stack = statement.stack
    calls = [node for node in statement.ancestors() if node.layer == Layer.PLUGIN]
    if calls and calls[-1].calls == 1 and len(calls[-1].stack) < len(stack):
        stack = stack[: len(stack) - len(calls[-1].stack)]
    return facts.helpers.asker(stack) if stack else facts.place(statement)
