"""Finds reads that bring back too much: too many rows, too many objects, or the same again."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from neutron_perf.analysis.call_tree import Node
from neutron_perf.analysis.case import Case, counted
from neutron_perf.model import tags as tag
from neutron_perf.model.finding import Finding, Kind
from neutron_perf.model.frames import Frame
from neutron_perf.model.tags import Layer

MIN_EXPLODED_ROWS = 50
ROW_MULTIPLE = 3
MIN_FETCHED = 50
FETCHED_PER_ITEM = 30
BYTES_PER_FETCHED = 40  # an answer that has more does carry what was loaded
BYTES_PER_ENTRY, FETCHED_PER_ENTRY = 10, 2.5  # as in a list of addresses or ids
MIN_FETCHED_SHARE = 0.2
MIN_DUPLICATES = 10
MIN_DUPLICATE_ROWS = 200
MIN_DUPLICATE_SHARE = 0.1

_ENTITY = re.compile(r"(\w+)=(\d{1,12})")
_JOINED = re.compile(r"\bJOIN\s+[`\"]?(\w+)")


def entities_of(nodes: Iterable[Node]) -> Counter[str]:
    """Objects by class, in the first span of each statement."""
    entities: Counter[str] = Counter()
    for node in nodes:
        for name, count in _ENTITY.findall(str(node.span.tags.get(tag.ENTITIES, ""))):
            entities[name] += int(count)
    return entities


def find_row_explosions(case: Case) -> Iterator[Finding]:
    """In a join that multiplies nothing, each row brings a new object of some one class."""
    for node in case.nodes:
        rows = node.span.count(tag.ROWS)
        if not node.is_sql or rows < MIN_EXPLODED_ROWS * node.span.calls:
            continue
        tables = list(dict.fromkeys(_JOINED.findall(node.statement or "")))
        entities = entities_of([node])
        if not tables or not entities:
            continue
        most = max(entities.values())
        if rows < ROW_MULTIPLE * max(most, case.request.items):
            continue
        yield case.finding(
            Kind.ROW_EXPLOSION,
            node,
            time_us=node.time_us,
            covers=[node],
            summary=f"{node.name} fetches {rows:,} rows for "
            f"{counted(entities.total(), 'object')}, when {most:,} rows would hold them",
            suggestion="Load the joined collections by separate statements (selectin), or "
            f"filter with EXISTS instead of a join. It joins {', '.join(tables)}.",
            evidence={"rows": node.rows, "objects": node.objects, "joins": ", ".join(tables)},
        )


def find_over_fetch(case: Case) -> Iterator[Finding]:
    request = case.request
    answer_bytes = request.root.count(tag.HTTP_RESPONSE_SIZE)
    enough = max(MIN_FETCHED, FETCHED_PER_ITEM * request.items, answer_bytes / BYTES_PER_FETCHED)
    if max(request.costs.objects, request.costs.rows) < enough:
        return
    sites: dict[Frame, dict[object, list[Node]]] = defaultdict(lambda: defaultdict(list))
    calls: dict[Node, Node | None] = {}
    for node in case.open_statements():
        if node.rows:
            where, calls[node] = fetch_site(case, node)
            sites[where][calls[node] or (node.parent, node.span.tags.get(tag.STACK))].append(node)
    for where, reads in sites.items():
        # Many small reads are another fault, so the widest alone must be too wide.
        read = max(reads.values(), key=_fetched_at_once)
        nodes = [node for each in reads.values() for node in each]
        widest = max(read, key=lambda node: (node.objects or node.rows) / node.runs)
        fetched, rows = _fetched_at_once(read), widest.rows / widest.runs
        if (
            fetched >= enough
            and rows > 2 * request.items
            and not answer_lists(rows, fetched, answer_bytes)
            and sum(map(_fetched, nodes)) >= MIN_FETCHED_SHARE * request.costs.objects
        ):
            time_us = sum(each.time_us for each in {calls[node] or node for node in nodes})
            yield _over_fetch(case, where, calls[widest] or widest, nodes, time_us)


def answer_lists(entries: float, fetched: float, answer_bytes: int) -> bool:
    """Whether the answer has room to name each entry, and each cost next to nothing to load."""
    return answer_bytes >= BYTES_PER_ENTRY * entries and fetched <= FETCHED_PER_ENTRY * entries


def _fetched(node: Node) -> int:
    """Rows count where they are not turned into objects."""
    return node.objects or (node.rows if node.is_own_statement else 0)


def _fetched_at_once(read: list[Node]) -> float:
    return sum(map(_fetched, read)) / min(node.runs for node in read)


def fetch_site(case: Case, statement: Node) -> tuple[Frame, Node | None]:
    """The line that asks for a statement's rows, and the plugin call through which it does.

    A plugin call within another returns what it was asked for: its caller chose to ask.
    The outermost call is the request itself.
    """
    calls = [node for node in statement.ancestors() if node.layer == Layer.PLUGIN and node.stack]
    for call in reversed(calls[:-1]):
        if call.span.count(tag.ITEMS) > 2 * case.request.items:
            return case.helpers.issuer(call.stack), call
    return case.place(statement), None


def _over_fetch(
    case: Case, where: Frame, subject: Node, nodes: list[Node], time_us: int
) -> Finding:
    objects = sum(node.objects for node in nodes)
    rows = sum(node.rows for node in nodes)
    commonest = entities_of(nodes).most_common(3)
    classes = ", ".join(f"{count:,} {name}" for name, count in commonest)
    loaded = f"{counted(objects, 'object')} ({classes})" if classes else counted(rows, "row")
    return case.finding(
        Kind.OVER_FETCH,
        subject,
        where=where,
        time_us=time_us,
        covers=nodes,
        summary=f"This line loads {loaded} through {subject.name}, in a request for "
        f"{counted(case.request.items, 'item')}",
        suggestion="Select only the columns that this line uses, and filter or count in SQL.",
        evidence={"objects": objects, "rows": rows, "items": case.request.items},
    )


def find_duplicate_reads(case: Case) -> Iterator[Finding]:
    by_text: dict[str | None, list[Node]] = defaultdict(list)
    for node in case.open_statements():
        if node.duplicates and node.is_own_statement:
            by_text[node.statement].append(node)
    costs = case.request.costs
    for read in by_text.values():
        everything = [each for node in read for each in node.with_followers()]
        again = sum(node.duplicates for node in read)
        wasted = sum(node.duplicates for node in everything)
        rows = sum(node.rows * node.duplicates // node.runs for node in everything)
        if not (
            (again >= MIN_DUPLICATES and wasted >= MIN_DUPLICATE_SHARE * costs.statements)
            or rows >= max(MIN_DUPLICATE_ROWS, MIN_DUPLICATE_SHARE * costs.rows)
        ):
            continue
        lines: Counter[Frame] = Counter()
        askers = {node: _asker(case, node) for node in read}
        for node, line in askers.items():
            lines[line] += node.duplicates
        where, *also = (line for line, _ in lines.most_common())
        yield case.finding(
            Kind.DUPLICATE_READ,
            next(node for node in read if askers[node] == where),
            where=where,
            time_us=sum(node.time_us * node.duplicates // node.runs for node in everything),
            covers=everything,
            summary=f"{read[0].name} runs {counted(again, 'more time')} with the same "
            f"parameters and no write between: {counted(wasted, 'statement')} and "
            f"{counted(rows, 'row')} for nothing new",
            suggestion="Keep the first result and pass it on.",
            evidence={"duplicates": again, "statements": wasted, "rows": rows},
            also=tuple(also),
        )


def _asker(case: Case, statement: Node) -> Frame:
    """The line that asks for the read, but not the API's call of the request's own plugin."""
    stack = statement.stack
    calls = [node for node in statement.ancestors() if node.layer == Layer.PLUGIN]
    if calls and calls[-1].calls == 1 and len(calls[-1].stack) < len(stack):
        stack = stack[: len(stack) - len(calls[-1].stack)]
    return case.helpers.asker(stack) if stack else case.place(statement)
