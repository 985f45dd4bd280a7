"""What several detectors need to know about a read: its parts, its asker and its answer."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from neutron_perf.basics.groups import group_by
from neutron_perf.basics.words import singular
from neutron_perf.explaining.facts.case import Case
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame
from neutron_perf.traces.model import Span
from neutron_perf.traces.tags import Layer

# What an answer can account for, in objects or rows.
FETCHED_PER_ITEM = 30
BYTES_PER_FETCHED = 40
BYTES_PER_ENTRY, FETCHED_PER_ENTRY = 10, 2.5  # as in a list of addresses or ids

# These call a plugin for the client, and choose nothing.
_API = ("neutron/pecan_wsgi/", "neutron/api/v2/", "neutron/api/extensions.py")
_GETTER = re.compile(r"_*get_(\w*?)_?(db|obj|objs|object|objects|by_id|by_ids)?")
_ENTITY = re.compile(r"(\w+)=(\d{1,12})")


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
        for name, count in _ENTITY.findall(str(span.tags.get(tag.ENTITIES, ""))):
            entities[name] += int(count)
    return entities


def from_same_line(case: Case, node: Node) -> list[Node]:
    """The statements that have the node's parent and stack."""
    return case.once(_by_line).get((node.parent, node.span.tags.get(tag.STACK)), [])


def is_own_statement(case: Case, node: Node) -> bool:
    """Neither a BEGIN or ping, nor an eager load that follows another statement."""
    if not node.is_sql or tag.DB_TABLE not in node.span.tags:
        return False
    # An eager load goes by a list of keys, or by the first query as a subquery.
    text = node.statement or ""
    if node.span.tags.get(tag.LAZY_LOAD) or not (
        node.is_read and (" IN (" in text or "FROM (SELECT" in text)
    ):
        return True
    return node is first_read(case, node)


def first_read(case: Case, node: Node) -> Node:
    """For an eager load, the query that it follows."""
    line = from_same_line(case, node)
    return next((each for each in line if each.is_read and tag.DB_TABLE in each.span.tags), node)


def has_one_set_of_parameters(case: Case, runs: Sequence[Span]) -> bool:
    """Whether these runs of a read are shown to be all alike.

    A trace only says that a run repeats some earlier one. So they are alike if, up to the last of
    them, the request made just one run of their text that repeats none.
    """
    text = runs[0].tags.get(tag.DB_STATEMENT)
    # A span for several runs does not say when the last was.
    last_us = max(span.start_us if span.calls == 1 else math.inf for span in runs)
    new = sum(
        span.calls + span.count(tag.FOLDED_CALLS) - span.count(tag.DUPLICATES)
        for span in case.request.spans
        if span.start_us <= last_us and span.tags.get(tag.DB_STATEMENT) == text
    )
    return new == 1


def with_followers(case: Case, node: Node) -> list[Node]:
    """A statement, and those from its line that are not their own."""
    line = from_same_line(case, node) if node.is_sql else ()
    return [node, *(each for each in line if each is not node and not is_own_statement(case, each))]


def fetch_sites(case: Case, statements: Iterable[Node]) -> dict[Node, tuple[Frame, Node | None]]:
    """For each statement, the line that asks for its rows, and the plugin call through which.

    A plugin call within another returns what it was asked for: its caller chose to ask.
    The outermost call is the request itself.
    """
    sites: dict[Node, tuple[Frame, Node | None]] = {}
    by_line: dict[Frame, list[Node]] = defaultdict(list)
    for node in statements:
        inner = reversed(_plugin_calls(node)[:-1])
        lists = (call for call in inner if call.span.count(tag.ITEMS) > 2 * case.request.items)
        if call := next(lists, None):
            sites[node] = case.helpers.issuer(call.stack), call
        else:
            sites[node] = case.place(node), None
            by_line[sites[node][0]].append(node)
    # A getter is passed over for the caller that loads most through it, if one stands out.
    for line, nodes in by_line.items():
        loads: Counter[Frame] = Counter()
        for node in nodes:
            loads[past_getters(case, first_read(case, node)) or line] += node.objects or node.rows
        chooser, *others = (each for each, _ in loads.most_common())
        if chooser != line and 2 * loads[chooser] >= loads.total():
            case.moved[chooser] = (*(each for each in others if each != line), line)
            for node in nodes:
                calls = (call for call in _plugin_calls(node) if call.stack[0] == chooser)
                sites[node] = chooser, next(calls, None)
    return sites


def past_getters(case: Case, read: Node) -> Frame | None:
    """The line that wants a read's rows. None if the API's client does.

    A function that is named after the table, as `_get_port` is, only hands on what it loads.
    """
    table = singular(str(read.span.tags.get(tag.DB_TABLE, "")).replace("_", ""))
    for frame in read.stack:
        if frame.file.startswith(_API):
            break
        getter = _GETTER.fullmatch(frame.function.rpartition(".")[2])
        hands_on = getter and table.endswith(singular(getter[1].replace("_", "")))
        if not (hands_on or case.helpers.is_plumbing(frame)):
            return frame
    return None


def _by_line(case: Case) -> dict[object, list[Node]]:
    return group_by(case.statements, lambda node: (node.parent, node.span.tags.get(tag.STACK)))


def _plugin_calls(statement: Node) -> list[Node]:
    """Innermost first."""
    return [node for node in statement.ancestors() if node.layer == Layer.PLUGIN and node.stack]
