"""A line loads objects that its request has loaded before, and has not changed since."""

from collections.abc import Iterator

from neutron_perf.basics.words import counted
from neutron_perf.explaining.claims import Claim, Kind, Level
from neutron_perf.explaining.facts import use
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.reads import asking_line
from neutron_perf.explaining.facts.use import Load
from neutron_perf.traces import tags as tag

KIND = Kind("second-load", "Loaded again", Level.AGAIN, follows_faults=True)

MIN_STATEMENTS = 4  # of all the second loads at one line


def find(facts: Facts) -> Iterator[Claim]:
    again = [load for load in use.loads_of(facts) if _is_second(load)]
    nodes = {span.span_id: node for node in facts.statements for span in node.spans if again}
    for loads in use.by_line(again):
        main, statements = loads[0], use.statements_of(loads)
        count = sum(node.runs for node in statements)
        if count < MIN_STATEMENTS or not use.is_worth_naming(facts, count):
            continue
        spans = [span for load in loads for span in load.node.spans]
        firsts = filter(None, (nodes.get(span.text(tag.LOADED_BEFORE)) for span in spans))
        lines = [asking_line(facts, first) or facts.place(first) for first in firsts]
        is_same = all(span.tags.get(tag.SAME_TRANSACTION) for span in spans)
        yield KIND.claim(
            facts,
            main.node,
            where=main.line,
            time_us=sum(load.time_us for load in loads),
            covers=statements,
            summary=f"{main.node.name} takes {counted(count, 'statement')} to load what "
            f"{lines[0].function if lines else 'this request'} loaded "
            f"{'earlier in the same' if is_same else 'in an earlier'} transaction. This request "
            "has not changed it since",
            suggestion="Pass the first result on"
            + ("." if is_same else ", unless this line must see what other requests changed."),
            also=[line for line in lines if line != main.line],
            evidence={"statements": count, "same_transaction": is_same},
        )


def _is_second(load: Load) -> bool:
    is_again = all(tag.LOADED_BEFORE in span.tags for span in load.node.spans)
    return is_again and not load.is_for_the_client
