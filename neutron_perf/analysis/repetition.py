"""Finds statements and calls that a loop repeats."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from neutron_perf.analysis.blame import function_of
from neutron_perf.analysis.call_tree import Node
from neutron_perf.analysis.case import Case, counted
from neutron_perf.model import tags as tag
from neutron_perf.model.finding import Finding, Kind
from neutron_perf.model.frames import Frame
from neutron_perf.model.tags import Layer

MIN_REPEATS = 5
MIN_STATEMENT_SHARE = 0.05
CASCADE_STATEMENTS = 10  # per call
KINDS_IN_A_FIXED_LOOP = 3

# A span of any other layer leaves the process, so it costs something without any SQL.
_IN_PROCESS = frozenset(
    {
        *(Layer.PLUGIN, Layer.DRIVER, Layer.CALLBACK, Layer.EXTENDER, Layer.POLICY),
        *(Layer.THREAD, Layer.BLOCK, Layer.COMMIT, Layer.RETRY, Layer.WAIT, Layer.SQL),
        Layer.PORT,
    }
)
_WRITES = ("INSERT", "UPDATE", "DELETE")
_LOOP = re.compile(r"(\d{1,4}):(\d{1,9})")


class Loop(NamedTuple):
    header: Frame
    callers: tuple[Frame, ...]


class Repeat(NamedTuple):
    node: Node
    where: Frame
    loops: tuple[Loop, ...]  # innermost first


def find_repetition(case: Case) -> Iterator[Finding]:
    repeats = [_repeat(case, node) for node in case.nodes if _is_repeated(node)]
    for group in _by_cause(case, repeats):
        nodes = _nodes_of(group)
        if all(node in case.explained for node in nodes) and not _is_quadratic(nodes):
            continue
        statements = sum(node.statements for node in nodes)
        if statements >= MIN_STATEMENT_SHARE * case.request.costs.statements or any(
            node.layer not in _IN_PROCESS for node in nodes
        ):
            yield _finding(case, group)


def _nodes_of(group: list[Repeat]) -> list[Node]:
    """Each once, and none that is within another."""
    nodes = dict.fromkeys(node for repeat in group for node in repeat.node.with_followers())
    return [node for node in nodes if not any(outer in nodes for outer in node.ancestors())]


def _writes(node: Node) -> bool:
    return any(inner.is_sql and inner.name.startswith(_WRITES) for inner in node.walk())


def _is_quadratic(nodes: list[Node]) -> bool:
    """A loop within a repeated call is a cause of its own if it dominates that call."""
    caller = _caller(nodes[0])
    return 2 * sum(node.statements for node in nodes) >= caller.statements


def _caller(node: Node) -> Node:
    """The nearest ancestor whose calls all came from one line, or that starts the thread."""
    for ancestor in node.ancestors():
        if tag.STACK in ancestor.span.tags or ancestor.span.tags.get(tag.ENTRY):
            return ancestor
        node = ancestor
    return node


def _is_repeated(node: Node) -> bool:
    if node.calls < MIN_REPEATS or node.parent is None:
        return False
    if node.layer in _IN_PROCESS:
        # Calls without a stack may come from many lines, so their statements speak for them.
        if not node.statements or tag.STACK not in node.span.tags:
            return False
        if node.is_sql and not node.is_own_statement:
            return False
    return node.calls >= MIN_REPEATS * _caller(node).calls


def _varies(node: Node) -> bool:
    """Whether its line also runs other statements: then its loop is over kinds, not items."""
    stack = node.span.tags.get(tag.STACK)
    siblings = node.parent.statements_by_stack.get(stack, ()) if node.parent else ()
    reads = [each for each in siblings if each.is_own_statement and each.is_read]
    return len(reads) >= KINDS_IN_A_FIXED_LOOP


def _repeat(case: Case, node: Node) -> Repeat:
    stack = node.stack
    outer = _caller(node).stack
    within = len(stack) - len(outer) if outer and stack[-len(outer) :] == outer else len(stack)
    marks = sorted(
        (int(index), int(line))
        for index, line in _LOOP.findall(str(node.span.tags.get(tag.LOOPS, "")))
        if int(index) < within
    )
    own = [mark for mark in marks if not case.helpers.is_plumbing(stack[mark[0]])]
    if len(own) > 1 and _varies(node):
        del own[0]
    loops = tuple(Loop(stack[i]._replace(line=line), stack[i + 1 :]) for i, line in own)
    if not stack:
        where = case.place(node)
    elif node.span.tags.get(tag.LAZY_LOAD):
        where = case.helpers.issuer(stack)
    elif node.layer == Layer.COMMAND and own:
        where = stack[own[0][0]]  # Beneath the loop, each function runs the command once.
    else:
        # The line is within the loop, be the loop a library's.
        innermost = own or marks[-1:]
        where = case.helpers.asker(stack[: innermost[0][0] + 1 if innermost else within])
    return Repeat(node, where, loops)


def _by_cause(case: Case, repeats: list[Repeat]) -> list[list[Repeat]]:
    """One group per loop, with the loops nested in it.

    A loop that changes nothing, and only hands items to code in other files, is no common
    cause: each function that it reaches has to be fixed by itself.
    """
    busy = {repeat.loops[0] for repeat in repeats if repeat.loops}
    by_loop: dict[Frame | None, list[Repeat]] = defaultdict(list)
    for repeat in repeats:
        loops = tuple(loop for loop in repeat.loops if loop in busy)[-1:]
        by_loop[loops[0].header if loops else None].append(repeat._replace(loops=loops))
    groups: dict[object, list[Repeat]] = defaultdict(list)
    for header, members in by_loop.items():
        changes = any(_writes(repeat.node) for repeat in members)
        for repeat in members:
            if header is None or not (changes or repeat.where.file == header.file):
                groups[function_of(repeat.where)].append(repeat)
            elif repeat.where.file == header.file:
                groups[header].append(repeat)
            else:
                within = repeat.node.stack[: -len(repeat.loops[0].callers) or None]
                where = case.helpers.asker([f for f in within if f.file == header.file])
                groups[header].append(repeat._replace(where=where))
    return list(groups.values())


def _finding(case: Case, group: list[Repeat]) -> Finding:
    by_line: dict[Frame, list[Repeat]] = defaultdict(list)
    for repeat in group:
        by_line[repeat.where].append(repeat)
    # Counts rank the lines and ties keep their order, so the verdict repeats.
    lines = sorted(by_line, key=lambda line: -sum(n.statements for n in _nodes_of(by_line[line])))
    main = max(by_line[lines[0]], key=lambda repeat: (repeat.node.statements, repeat.node.runs))
    node = main.node
    nodes = _nodes_of(group)
    statements = sum(each.statements for each in nodes)
    writes = _writes(node)
    is_cascade = writes and not node.is_sql and node.statements >= CASCADE_STATEMENTS * node.runs
    evidence: dict[str, int | float | str] = {
        "repeats": node.runs,
        "items": case.request.items,
        "statements": statements,
        "statements_per_repeat": round(statements / node.runs, 1),
        "rows": sum(each.rows for each in nodes),
        "objects": sum(each.objects for each in nodes),
    }
    if relationship := node.span.tags.get(tag.RELATIONSHIP):
        evidence["relationship"] = str(relationship)
    return case.finding(
        Kind.CASCADE if is_cascade else Kind.N_PLUS_ONE,
        node,
        where=main.where,
        time_us=sum(each.time_us for each in nodes),
        covers=nodes,
        summary=_summary(case, node, statements),
        suggestion=_suggestion(node, writes, is_cascade),
        evidence=evidence,
        loop=main.loops[0].header if main.loops else None,
        also=tuple(lines[1:]),
    )


def _summary(case: Case, node: Node, statements: int) -> str:
    summary = f"{node.name}, {node.runs:,} times"
    if case.request.items > 1:
        summary += f" for {counted(case.request.items, 'item')}"
    if node.is_read and not node.rows:
        summary += ", all empty"
    elif node.is_sql and node.duplicates >= node.runs - 1:
        summary += ", all with the same parameters"
    elif not node.is_sql and node.statements:
        summary += f", {counted(node.statements / node.runs, 'statement')} each"
    if statements > node.statements:
        summary += f"; the loop runs {statements:,} of {case.request.costs.statements:,} statements"
    return summary


def _suggestion(node: Node, writes: bool, is_cascade: bool) -> str:
    if is_cascade:
        return (
            f"Handle the items as one batch instead of calling {node.name} for each, "
            "or move what is the same for all of them out of the loop."
        )
    if node.span.tags.get(tag.LAZY_LOAD):
        attribute = node.span.tags.get(tag.RELATIONSHIP, "the attribute")
        return f"Load {attribute} with the query that fetches the items (selectinload)."
    if node.layer == Layer.COMMAND:
        return "Give one command all the items, or use a library that keeps its connection open."
    if writes:
        return "Write all the items in one statement."
    if node.is_sql and node.duplicates >= node.runs - 1:
        return "Read it once, before the loop."
    if node.statements:
        return "Load this for all the items in one statement before the loop, then look it up."
    return "Send all the items in one call."


def repeating_line(case: Case, statement: Node) -> tuple[Frame, Node]:
    """For a statement that is known to repeat: the line to blame, and the call that it makes."""
    calls = (node for node in statement.ancestors() if node.calls > 1 and node.stack)
    *_, outermost = (statement, *calls)
    return _repeat(case, outermost).where, outermost
