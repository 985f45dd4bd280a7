"""What several detectors need to know about a read: its parts, its asker and its answer."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from neutron_perf.basics.groups import group_by
from neutron_perf.basics.words import singular
from neutron_perf.explaining.facts.core import Facts, fact
from neutron_perf.explaining.facts.declarations import eager_loader, parts_of
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame
from neutron_perf.traces.model import Span
from neutron_perf.traces.tags import Layer

# What an answer can account for, in objects or rows.
FETCHED_PER_ITEM = 30
BYTES_PER_FETCHED = 40
BYTES_PER_ENTRY, FETCHED_PER_ENTRY = 10, 2.5  # as in a list of addresses or ids

# A join explodes from so many rows in one run, and so many times the rows that would do.
MIN_JOINED_ROWS, MIN_MULTIPLE = 50, 3

# These call a plugin for the client, and choose nothing.
_API = ("neutron/pecan_wsgi/", "neutron/api/v2/", "neutron/api/extensions.py")
_GETTER = re.compile(r"_*get_(\w*?)_?(db|obj|objs|object|objects|by_id|by_ids)?")
_ENTITY = re.compile(r"(\w+)=(\d{1,12})")
# Not parsed: a statement with many joins is often cut short, and this runs for each large read.
_JOINED = re.compile(r"\bJOIN\s+[`\"]?(\w+)")


class Explosion(NamedTuple):
    """A statement whose joins multiply its rows."""

    rows: int
    enough_rows: int  # that would hold its objects
    objects: int
    tables: list[str]  # one for each join


class Site(NamedTuple):
    """Who asks for a statement's rows."""

    line: Frame
    call: Node | None = None  # the plugin call through which it asks
    passed_over: tuple[Frame, ...] = ()  # a getter's other callers, and then the getter


@fact
def explosions_of(facts: Facts) -> dict[Node, Explosion]:
    """In a join that multiplies nothing, each row brings a new object of some one class."""
    found = {}
    for node in facts.statements:
        if (rows := node.span.count(tag.ROWS)) < MIN_JOINED_ROWS * node.span.calls:
            continue
        tables = joins_of(node)
        entities = entities_of([node.span] if facts.request.knows("objects") else [])
        # Objects that the session already had are not built again, but the rows show them.
        measured = [n * node.span.calls for p in parts_of(node) for n in (p.parents, p.objects)]
        most = max(entities.values() or measured, default=0)
        if tables and most and rows >= MIN_MULTIPLE * max(most, facts.request.items):
            found[node] = Explosion(rows, most, entities.total() or most, tables)
    return found


def joins_of(statement: Node) -> list[str]:
    """The table of each join."""
    return _JOINED.findall(statement.statement or "")


def answer_carries(items: int, answer_bytes: int) -> float:
    """How many objects or rows an answer of this size may need."""
    return max(FETCHED_PER_ITEM * items, answer_bytes / BYTES_PER_FETCHED)


def answer_lists(entries: float, fetched: float, answer_bytes: int) -> bool:
    """Whether the answer has room to name each entry, and each cost next to nothing to load."""
    return answer_bytes >= BYTES_PER_ENTRY * entries and fetched <= FETCHED_PER_ENTRY * entries


def entities_of(statements: Iterable[Span]) -> Counter[str]:
    """Objects by class."""
    entities: Counter[str] = Counter()
    for span in statements:
        for name, count in _ENTITY.findall(span.text(tag.ENTITIES)):
            entities[name] += int(count)
    return entities


def from_same_line(facts: Facts, node: Node) -> list[Node]:
    """The statements that have the node's parent and stack."""
    return _by_line(facts).get((node.parent, node.span.tags.get(tag.STACK)), [])


def is_own_statement(facts: Facts, node: Node) -> bool:
    """Neither a BEGIN or ping, nor an eager load that follows another statement."""
    if not node.is_sql or tag.DB_TABLE not in node.span.tags:
        return False
    if eager_loader(node):
        return False
    # An eager load goes by a list of keys, or by the first query as a subquery.
    text = node.statement or ""
    if node.span.tags.get(tag.LAZY_LOAD) or not (
        node.is_read and (" IN (" in text or "FROM (SELECT" in text)
    ):
        return True
    return node is first_read(facts, node)


def first_read(facts: Facts, node: Node) -> Node:
    """For an eager load, the query that it follows."""
    reads = (n for n in from_same_line(facts, node) if n.is_read and tag.DB_TABLE in n.span.tags)
    return next((each for each in reads if not eager_loader(each)), node)


def has_one_set_of_parameters(facts: Facts, runs: Sequence[Span]) -> bool:
    """Whether these runs of a read are shown to be all alike.

    A trace only says that a run repeats some earlier one. So they are alike if, up to the last of
    them, the request made just one run of their text that repeats none.
    """
    text = runs[0].tags.get(tag.DB_STATEMENT)
    # A span for several runs does not say when the last was.
    last_us = max(span.start_us if span.calls == 1 else math.inf for span in runs)
    new = sum(
        span.calls + span.count(tag.FOLDED_CALLS) - span.count(tag.DUPLICATES)
        for span in facts.request.spans
        if span.start_us <= last_us and span.tags.get(tag.DB_STATEMENT) == text
    )
    return new == 1


def with_followers(facts: Facts, node: Node) -> list[Node]:
    """A statement, and those from its line that are not their own."""
    line = from_same_line(facts, node) if node.is_sql else ()
    return [
        node,
        *(each for each in line if each is not node and not is_own_statement(facts, each)),
    ]


def fetch_sites(facts: Facts, statements: Iterable[Node]) -> dict[Node, Site]:
    """An inner plugin call returns what its caller asks for. The outermost is the request."""
    sites: dict[Node, Site] = {}
    by_line: dict[Frame, list[Node]] = defaultdict(list)
    for node in statements:
        inner = reversed(_plugin_calls(node)[:-1])
        lists = (call for call in inner if call.span.count(tag.ITEMS) > 2 * facts.request.items)
        if call := next(lists, None):
            sites[node] = Site(facts.helpers.issuer(call.stack), call)
        else:
            sites[node] = Site(facts.place(node))
            by_line[sites[node].line].append(node)
    # A getter is passed over for the caller that loads most through it, if one stands out.
    for line, nodes in by_line.items():
        loads: Counter[Frame] = Counter()
        for node in nodes:
            loads[past_getters(facts, first_read(facts, node)) or line] += node.objects or node.rows
        chooser, *others = (each for each, _ in loads.most_common())
        if chooser != line and 2 * loads[chooser] >= loads.total():
            passed_over = (*(each for each in others if each != line), line)
            for node in nodes:
                calls = (call for call in _plugin_calls(node) if call.stack[0] == chooser)
                sites[node] = Site(chooser, next(calls, None), passed_over)
    return sites


def past_getters(facts: Facts, read: Node) -> Frame | None:
    """The line that wants a read's rows. None if the API's client does.

    A function that is named after the table, as `_get_port` is, only hands on what it loads.
    """
    return _past_getters_of(facts, read.span.text(tag.DB_TABLE), read.stack)


def asking_line(facts: Facts, node: Node) -> Frame | None:
    """The same, for a read or for a call of a plugin's getter."""
    if node.is_sql:
        return past_getters(facts, node)
    return _past_getters_of(facts, node.name.rpartition(".get_")[2], node.stack)


def _past_getters_of(facts: Facts, table: str, stack: Sequence[Frame]) -> Frame | None:
    table = singular(table.replace("_", ""))
    for frame in stack:
        if frame.file.startswith(_API):
            break
        getter = _GETTER.fullmatch(frame.function.rpartition(".")[2])
        hands_on = getter and table.endswith(singular(getter[1].replace("_", "")))
        if not (hands_on or facts.helpers.is_plumbing(frame)):
            return frame
    return None


@fact
def _by_line(facts: Facts) -> dict[object, list[Node]]:
    return group_by(facts.statements, lambda node: (node.parent, node.span.tags.get(tag.STACK)))


def _plugin_calls(statement: Node) -> list[Node]:
    """Innermost first."""
    return [node for node in statement.ancestors() if node.layer == Layer.PLUGIN and node.stack]
