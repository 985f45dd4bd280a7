"""oslo.db ran a call again after a database error."""

from collections.abc import Iterator
from typing import NamedTuple

from neutron_perf.basics.groups import group_by
from neutron_perf.basics.words import counted
from neutron_perf.explaining.blame import function_of
from neutron_perf.explaining.claims import Claim, Kind, Level, Spent
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.lost_races import LostRace, conflicted_at_commit, lost_race
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Span
from neutron_perf.traces.tags import Layer

KIND = Kind("retry", "Retried", Level.TIME)

MOST_SEARCHED = 50  # of one call's retries. Later ones are taken to be like the last of those.


class _Retry(NamedTuple):
    node: Node
    span: Span
    race: LostRace | None


def find(facts: Facts) -> Iterator[Claim]:
    def cause(retry: _Retry) -> object:
        line = retry.race.line if retry.race else facts.place(retry.node)
        return function_of(line), retry.span.tags.get(tag.ERROR_TYPE)

    return (_claim(facts, same) for same in group_by(_retries(facts), cause).values())


def _retries(facts: Facts) -> Iterator[_Retry]:
    for node in (node for node in facts.nodes if node.layer == Layer.RETRY):
        race = None
        for index, span in enumerate(node.spans):
            race = lost_race(facts, span) if index < MOST_SEARCHED else race
            yield _Retry(node, span, race)


def _claim(facts: Facts, retries: list[_Retry]) -> Claim:
    # A trace that began brief knows more of the later attempts.
    node, span, race = max(retries, key=lambda each: bool(each.race and each.race.statement))
    count, nodes = sum(each.span.calls for each in retries), [each.node for each in retries]
    error = str(span.tags.get(tag.ERROR_TYPE, "a database error"))
    summary = f"{(node.parent or node).name} starts again {counted(count, 'time')} after {error}"
    suggestion = (
        "If another request wrote the same rows, write them later in the transaction, "
        "and in the same order everywhere."
    )
    statement = race.statement if race else None
    if conflicted_at_commit(facts, span):
        summary += ". Galera refused the commit, since another node had changed the same rows"
        suggestion = "Send all writes to one node. Locks do not hold across nodes."
    elif "Deadlock" not in error and any(tag.FAILOVER in t.tags for t in facts.request.threads):
        summary += ". The database failed over to another Galera node"
        suggestion = "Look in the proxy's log and the old node's for why it was left."
    elif "Connection" in error:
        suggestion = "Look at the connection to the database, and at the database's log."
    elif statement and not any(each.failed for each in statement.spans):
        summary += f". Its function gave up after this line's {statement.name}"
        suggestion = (
            "If concurrent requests pick the same row, have each pick another, such as at "
            "random, or try the next one before starting again."
        )
    elif race:
        summary += f". This line's {statement.name} failed" if statement else ", raised here"
    outermost = (each for each in retries if not any(a in nodes for a in each.node.ancestors()))
    return KIND.claim(
        facts,
        node,
        where=race.line if race else None,
        stack=race.stack if race else (),
        also=race.also if race else (),
        time_us=sum(each.span.duration_us for each in outermost),
        spent=Spent([inner for each in dict.fromkeys(nodes) for inner in each.walk()]),
        statement=statement.statement if statement else None,
        summary=summary,
        suggestion=suggestion,
        evidence={"retries": count, "error": error},
    )
