"""Finds the loops that repeat statements and calls, and the line in each that asks for them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from neutron_perf.basics.groups import group_by
from neutron_perf.basics.words import counted
from neutron_perf.explaining.blame import function_of
from neutron_perf.explaining.facts.case import Case, Claim, Kind
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.lists import source_of
from neutron_perf.explaining.facts.reads import (
    from_same_line,
    has_one_set_of_parameters,
    is_own_statement,
    past_getters,
    with_followers,
)
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame
from neutron_perf.traces.model import Span
from neutron_perf.traces.tags import Layer

MIN_REPEATS = 5
MIN_STATEMENT_SHARE = 0.05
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
_MARK = re.compile(r"(\d{1,4}):(\d{1,9})")


class Loop(NamedTuple):
    node: Node  # the dearest statement or call that it repeats
    writes: bool  # whether that one does
    header: Frame | None
    lines: list[Frame]  # that ask for what it repeats, dearest first
    repeated: list[Node]
    covers: list[Node]  # those and all beneath them, less what a loop around it has
    passed_over: list[Frame]  # the lines for which one of its own is named instead


class _For(NamedTuple):
    header: Frame
    callers: tuple[Frame, ...]


class _Repeat(NamedTuple):
    node: Node
    where: Frame
    loops: tuple[_For, ...]  # innermost first
    passed_over: tuple[Frame, ...] = ()

    def moved_to(self, line: Frame) -> "_Repeat":
        if line == self.where:
            return self
        return self._replace(where=line, passed_over=(*self.passed_over, self.where))


def loops_of(case: Case) -> list[Loop]:
    often = (node for node in case.nodes if node.calls >= MIN_REPEATS)
    repeats = [_repeat(case, node) for node in often if _is_repeated(case, node)]
    loops = []
    taken: set[Node] = set()
    for group in _by_caller(_by_cause(case, repeats)):
        nodes = _nodes_of(case, group)
        if taken.issuperset(nodes) and not _is_quadratic(nodes):
            continue
        statements = sum(node.statements for node in nodes)
        if statements >= MIN_STATEMENT_SHARE * case.request.costs.statements or any(
            node.layer not in _IN_PROCESS for node in nodes
        ):
            covers = [inner for node in nodes for inner in node.walk() if inner not in taken]
            taken.update(covers)
            loops.append(_loop(case, group, nodes, covers))
    return loops


def claim_loop(case: Case, kind: Kind, loop: Loop, remark: str, suggestion: str) -> Claim:
    """Its summary says how often the loop repeats what, and then the remark."""
    node, request = loop.node, case.request
    statements = sum(each.statements for each in loop.repeated)
    summary = f"{node.name}, {node.runs:,} times"
    summary += f" for {counted(request.items, 'item')}" if request.items > 1 else ""
    if not node.is_sql and node.statements:
        about = "about " if node.statements % node.runs else ""
        summary += f", {about}{counted(node.statements / node.runs, 'statement')} each"
    summary += remark
    if statements > node.statements:
        summary += f"; the loop runs {statements:,} of {request.costs.statements:,} statements"
    evidence: dict[str, int | float | str] = {
        "repeats": node.runs,
        "items": request.items,
        "statements": statements,
        "statements_per_repeat": round(statements / node.runs, 1),
        "rows": sum(each.rows for each in loop.repeated),
        "objects": sum(each.objects for each in loop.repeated),
    }
    if relationship := node.span.tags.get(tag.RELATIONSHIP):
        evidence["relationship"] = str(relationship)
    also = list(dict.fromkeys(loop.lines[1:] + loop.passed_over))
    if source := source_of(case, node, node.runs // _caller(node).calls, set(loop.covers)):
        named = {function_of(line) for line in (loop.lines[0], loop.header) if line}
        if builders := [line for line in source.lines if function_of(line) not in named]:
            summary += (
                f". Its list may come from {builders[0].function}, "
                f"to judge by its {source.length:,} items"
            )
            evidence["list_from"] = str(builders[0])
            also = list(dict.fromkeys(builders + also))
    claim = case.claim(
        kind,
        node,
        where=loop.lines[0],
        time_us=sum(each.time_us for each in loop.repeated),
        covers=loop.covers,
        summary=summary,
        suggestion=suggestion,
        evidence=evidence,
        loop=loop.header,
        also=tuple(also),
    )
    others = (n for n in loop.repeated if not n.is_sql or is_own_statement(case, n))
    claim.finding.merged_faults = frozenset(
        str(each.span.tags.get(tag.RELATIONSHIP, each.name)) for each in others if each is not node
    )
    claim.list_from = source and source.node
    for line in loop.passed_over:
        claim.finding.was_at(line)
    return claim


def of_duplicates(case: Case, runs: Sequence[Span]) -> tuple[str, str]:
    """A remark and advice, if the runs of a read nearly all repeat earlier ones."""
    again = sum(span.count(tag.DUPLICATES) for span in runs)
    count = sum(span.calls + span.count(tag.FOLDED_CALLS) for span in runs)
    if again < count - 1:
        return "", ""
    if has_one_set_of_parameters(case, runs):
        return ", all with the same parameters", "Read it once, before the loop."
    remark = f", {'all' if again >= count else f'{again:,}'} of which repeat an earlier read"
    return remark, "Keep what the earlier reads returned, and pass it on."


def repeating_line(case: Case, statement: Node) -> tuple[Frame, Node]:
    """For a statement that is known to repeat: the line to blame, and the call that it makes."""
    calls = (node for node in statement.ancestors() if node.calls > 1 and node.stack)
    *_, outermost = (statement, *calls)
    return _repeat(case, outermost).where, outermost


def _loop(case: Case, group: list[_Repeat], nodes: list[Node], covers: list[Node]) -> Loop:
    by_line = group_by(group, lambda repeat: repeat.where)
    # Counts rank the lines and ties keep their order, so the verdict repeats.
    lines = sorted(by_line, key=lambda at: -sum(n.statements for n in _nodes_of(case, by_line[at])))
    main = max(by_line[lines[0]], key=lambda repeat: (repeat.node.statements, repeat.node.runs))
    header = main.loops[0].header if main.loops else None
    dearest_first = sorted(group, key=lambda repeat: -repeat.node.statements)
    passed_over = [line for each in dearest_first for line in each.passed_over if line not in lines]
    return Loop(main.node, _writes(main.node), header, lines, nodes, covers, passed_over)


def _nodes_of(case: Case, group: list[_Repeat]) -> list[Node]:
    """Each once, and none that is within another."""
    nodes = dict.fromkeys(node for repeat in group for node in with_followers(case, repeat.node))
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


def _is_repeated(case: Case, node: Node) -> bool:
    if node.parent is None:
        return False
    if node.layer in _IN_PROCESS:
        # Calls without a stack may come from many lines, so their statements speak for them.
        if not node.statements or tag.STACK not in node.span.tags:
            return False
        if node.is_sql and not is_own_statement(case, node):
            return False
    return node.asked >= MIN_REPEATS * _caller(node).calls


def _varies(case: Case, node: Node) -> bool:
    """Whether its line also runs other statements: then its loop is over kinds, not items."""
    reads = [n for n in from_same_line(case, node) if n.is_read and is_own_statement(case, n)]
    return len(reads) >= KINDS_IN_A_FIXED_LOOP


def _repeat(case: Case, node: Node) -> _Repeat:
    stack = node.stack
    outer = _caller(node).stack
    within = len(stack) - len(outer) if outer and stack[-len(outer) :] == outer else len(stack)
    marks = sorted(
        (int(index), int(line))
        for index, line in _MARK.findall(str(node.span.tags.get(tag.LOOPS, "")))
        if int(index) < within
    )
    own = [mark for mark in marks if not case.helpers.is_plumbing(stack[mark[0]])]
    if len(own) > 1 and _varies(case, node):
        del own[0]
    loops = tuple(_For(stack[i]._replace(line=line), stack[i + 1 :]) for i, line in own)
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
    repeat = _Repeat(node, where, loops)
    if node.span.tags.get(tag.LAZY_LOAD) or where not in stack or _writes(node):
        return repeat
    firsts = [each[0][0] if each else None for each in (marks, own)]
    return repeat.moved_to(_chooser(case, node, stack.index(where), *firsts))


def _chooser(case: Case, read: Node, at: int, innermost: int | None, own: int | None) -> Frame:
    """The line that could do without the read, if the one `at` cannot.

    The numbers are places in its stack: the innermost loop's, and that of the innermost one
    outside the libraries.
    """
    stack, parent = read.stack, read.parent
    if innermost is not None and innermost < at and _hands_on(stack, at):
        return stack[innermost]  # The library's loop reads by itself.
    if parent and parent.layer == Layer.EXTENDER and read.is_sql and read.calls <= parent.calls:
        # An extender runs for each item whatever it calls, so the fault is to read at all.
        reader = past_getters(case, read)
        if reader and reader in stack[:at] and case.helpers.chooses(reader):
            return reader
    while at < (own or 0) and (_hands_on(stack, at) or case.helpers.serves_others(stack[at])):
        if stack[at + 1].file != stack[at].file:
            break
        at += 1
    return stack[at]


def _hands_on(stack: tuple[Frame, ...], at: int) -> bool:
    """Whether the line calls another function of the same name, as `super()` does."""
    callee, line = stack[max(at - 1, 0)], stack[at]
    return callee.file != line.file and callee.function.strip("_") == line.function.strip("_")


def _by_caller(groups: list[list[_Repeat]]) -> list[list[_Repeat]]:
    """Functions of one file have one cause if a function there calls them all for each item."""
    merged = []
    for alike in group_by(groups, _per_item_call).values():
        repeats = [repeat for group in alike for repeat in group]
        stacks = [_within_loop(repeat) for repeat in repeats]
        common = (
            function
            for function in map(function_of, stacks[0])
            if all(function in map(function_of, stack) for stack in stacks)
        )
        if len(alike) > 1 and (caller := next(common, None)):
            lines = (next(at for at in stack if function_of(at) == caller) for stack in stacks)
            merged.append(list(map(_Repeat.moved_to, repeats, lines)))
        else:
            merged += alike
    return merged


def _per_item_call(group: list[_Repeat]) -> object:
    first = group[0]
    if not first.loops or any(_writes(repeat.node) for repeat in group):
        return first.node
    return first.node.parent, first.loops[0], first.where.file


def _within_loop(repeat: _Repeat) -> list[Frame]:
    """From its line outwards, in that line's file."""
    stack = repeat.node.stack
    if not repeat.loops or repeat.where not in stack:
        return []
    inner = stack[stack.index(repeat.where) : len(stack) - len(repeat.loops[0].callers) - 1]
    return [frame for frame in inner if frame.file == repeat.where.file]


def _by_cause(case: Case, repeats: list[_Repeat]) -> list[list[_Repeat]]:
    """One group per loop, with the loops nested in it.

    A loop that changes nothing, and only hands items to code in other files, is no common
    cause: each function that it reaches has to be fixed by itself.
    """
    busy = {repeat.loops[0] for repeat in repeats if repeat.loops}
    by_loop: dict[Frame | None, list[_Repeat]] = defaultdict(list)
    for repeat in repeats:
        loops = tuple(loop for loop in repeat.loops if loop in busy)[-1:]
        by_loop[loops[0].header if loops else None].append(repeat._replace(loops=loops))
    groups: dict[object, list[_Repeat]] = defaultdict(list)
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
