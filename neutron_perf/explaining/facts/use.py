"""What a request did with each of its loads. Only a server with `follow_use` records that."""

from collections.abc import Iterator
from typing import NamedTuple

from neutron_perf.basics.groups import group_by
from neutron_perf.explaining.facts.core import Facts, fact
from neutron_perf.explaining.facts.declarations import eager_loader, path_of
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.reads import asking_line, joins_of, with_followers
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame

PROBE = "use"
# Below this share of its request's statements, a line's waste is not worth a finding.
MIN_SHARE = 0.02


class Load(NamedTuple):
    """A query with all that completes its objects, or a call of a plugin's getter."""

    node: Node
    line: Frame  # that wants it
    is_for_the_client: bool  # No line wants it but the API's, so `line` is the one that runs it.
    statements: list[Node]
    used: frozenset[str]  # attributes or keys, such as "fixed_ips.ip_address"
    maybe_used: frozenset[str]

    @property
    def cost(self) -> int:
        """In statements."""
        return sum(each.runs for each in self.statements)

    @property
    def joins(self) -> int:
        """Of its widest statement."""
        return max((len(joins_of(each)) for each in self.statements), default=0)

    @property
    def time_us(self) -> int:
        return sum(n.time_us for n in self.statements) if self.node.is_sql else self.node.time_us

    @property
    def is_used_whole(self) -> bool:
        return tag.ALL_USED in self.used

    @property
    def values(self) -> list[str]:
        """What was read, without the relationships that only led to it."""
        steps = {name.rpartition(".")[0] for name in self.used}
        return sorted(self.used - steps)

    def unread(self) -> Iterator[tuple[Node, int]]:
        """Each eager load that nothing read, and the place in its path where reading stopped."""
        for node in () if self.is_used_whole else filter(eager_loader, self.statements):
            path = ""
            for index, step in enumerate(path_of(node)):
                path += step.name.rpartition(".")[2]
                if path in self.maybe_used:
                    break
                if path not in self.used:
                    yield node, index
                    break
                path += "."


@fact
def loads_of(facts: Facts) -> list[Load]:
    """A call comes before the queries within it."""
    request = facts.request
    if PROBE in request.probes_off or request.root.tags.get(tag.PARTIAL):
        return []
    followed = [
        node
        for node in facts.nodes
        if tag.USED in node.span.tags and all(tag.USED in span.tags for span in node.spans)
    ]
    loads = []
    for node in followed:
        asker = asking_line(facts, node)
        if (line := asker or facts.place(node)) in node.stack:
            used = _names(node, tag.USED), _names(node, tag.MAYBE_USED)
            loads.append(Load(node, line, not asker, _statements(facts, node, line), *used))
    return loads


def is_worth_naming(facts: Facts, statements: int) -> bool:
    return statements >= MIN_SHARE * facts.request.costs.statements


def by_line(loads: list[Load]) -> list[list[Load]]:
    """The loads that one line wants, dearest first."""
    dearest_first = sorted(loads, key=lambda load: -load.cost)
    return list(group_by(dearest_first, lambda load: load.line).values())


def statements_of(loads: list[Load]) -> list[Node]:
    return list(dict.fromkeys(node for load in loads for node in load.statements))


def _names(node: Node, key: str) -> frozenset[str]:
    return frozenset(name for span in node.spans for name in span.text(key).split(",") if name)


def _statements(facts: Facts, node: Node, line: Frame) -> list[Node]:
    if not node.is_sql:
        return [each for each in node.walk() if each.is_sql and tag.DB_TABLE in each.span.tags]
    # A versioned object may run further statements to fill its fields.
    callers = node.stack[node.stack.index(line) :]
    beside = node.parent.children.values() if node.parent else ()
    reads = [n for n in beside if n.is_read and n.stack[-len(callers) :] == callers]
    if sum(tag.USED in each.span.tags for each in reads) > 1:
        reads = with_followers(facts, node)
    return [each for each in reads if tag.DB_TABLE in each.span.tags]
