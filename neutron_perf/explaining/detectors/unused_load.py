"""A line loads much, and next to nothing of it is read."""

from collections.abc import Iterator

from neutron_perf.basics.groups import group_by
from neutron_perf.basics.words import counted
from neutron_perf.explaining.claims import Claim, Kind, Level
from neutron_perf.explaining.facts import use
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.declarations import Verdict, path_of
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.use import Load

KIND = Kind("unused-load", "Loaded and hardly used", Level.USE, follows_faults=True)

MAX_VALUES = 3  # that are read, besides the id
MIN_STATEMENTS, MIN_JOINS = 4, 10  # Either is enough.
MIN_UNREAD = 3  # statements for one relationship, in a load that is otherwise used


def find(facts: Facts) -> Iterator[Claim]:
    hardly_used: list[Load] = []
    others: list[Load] = []
    for load in use.loads_of(facts):
        if not any(each.node in load.node.ancestors() for each in hardly_used):
            (hardly_used if _is_hardly_used(load) else others).append(load)
    for loads in use.by_line(hardly_used):
        statements = use.statements_of(loads)
        joins = sum(load.joins * load.node.runs for load in loads)
        if use.is_worth_naming(facts, max(sum(node.runs for node in statements), joins)):
            yield _claim_line(facts, loads, statements)
    yield from _claim_relationships(facts, others)


def _is_hardly_used(load: Load) -> bool:
    if load.is_for_the_client or load.is_used_whole or len(set(load.values) - {"id"}) > MAX_VALUES:
        return False
    return load.cost >= MIN_STATEMENTS * load.node.runs or load.joins >= MIN_JOINS


def _claim_line(facts: Facts, loads: list[Load], statements: list[Node]) -> Claim:
    main, count = loads[0], sum(node.runs for node in statements)
    values = sorted({value for load in loads for value in load.values})
    runs = sum(load.node.runs for load in loads)
    summary = f"{main.node.name} takes {counted(count, 'statement')}"
    summary += f" in {runs:,} runs" if runs > 1 else ""
    summary += f", with up to {counted(main.joins, 'join')}" if main.joins else ""
    if values:
        summary += f". Of all that it loads, this request reads only {', '.join(values)}"
        suggestion = "Select only that, or take it from what the caller already has."
    else:
        summary += ". This request reads nothing of what it loads"
        suggestion = "Load it only when it is needed. To learn whether it exists, select its id."
    return KIND.claim(
        facts,
        main.node,
        where=main.line,
        time_us=sum(load.time_us for load in loads),
        covers=statements,
        summary=summary,
        suggestion=suggestion,
        evidence={"statements": count, "joins": main.joins, "used": ",".join(values)},
    )


def _claim_relationships(facts: Facts, loads: list[Load]) -> Iterator[Claim]:
    unread = [(path_of(node)[at], node, load) for load in loads for node, at in load.unread()]
    for cases in group_by(unread, lambda case: case[0].name).values():
        relationship, _, main = cases[0]
        statements = list(dict.fromkeys(node for _, node, _ in cases))
        count = sum(node.runs for node in statements)
        runs = sum(node.runs for node in {load.node for _, _, load in cases})
        if count >= MIN_UNREAD * runs and use.is_worth_naming(facts, count):
            yield KIND.claim(
                facts,
                main.node,
                where=main.line,
                time_us=sum(node.time_us for node in statements),
                covers=statements,
                summary=f"{main.node.name} brings {relationship.name} with it, in "
                f"{counted(count, 'statement')}, and this request never reads that",
                suggestion="Give this query lazyload() for it. Other requests may need it, also "
                "after their transaction has ended.",
                verdict=Verdict(relationship, "", ""),
                also=[load.line for _, _, load in cases if load.line != main.line],
                evidence={"statements": count, "relationship": relationship.name},
            )
