"""Finds the loops that repeat statements and calls, and the line in each that asks for them."""

import re
from collections import Counter, defaultdict
from typing import NamedTuple

from neutron_perf.basics.groups import group_by
from neutron_perf.explaining.blame import function_of
from neutron_perf.explaining.facts.core import Facts, fact
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.reads import (
    first_read,
    from_same_line,
    is_own_statement,
    past_getters,
    with_followers,
)
from neutron_perf.explaining.finding import Inside
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame
from neutron_perf.traces.statement_text import WRITES
from neutron_perf.traces.tags import Layer

MIN_REPEATS = 5
MIN_STATEMENT_SHARE = 0.05
KINDS_IN_A_FIXED_LOOP = 3
STATEMENTS_OF_AN_OPERATION = 10
DEAREST_LINES = 5

# A span of any other layer leaves the process, so it costs something without any SQL.
_IN_PROCESS = frozenset(
    {
        *(Layer.PLUGIN, Layer.DRIVER, Layer.CALLBACK, Layer.EXTENDER, Layer.POLICY),
        *(Layer.THREAD, Layer.BLOCK, Layer.COMMIT, Layer.RETRY, Layer.WAIT, Layer.SQL),
        Layer.PORT,
        # These have detectors of their own.
        *(Layer.OVSDB, Layer.OVSDB_COMMAND, Layer.OVSDB_CLIENT, Layer.OVSDB_SCAN),
    }
)
_OBJECTS = "neutron/objects/"
_EXTENDING = "neutron_lib/db/resource_extend.py"
_MARK = re.compile(r"(\d{1,4}):(\d{1,9})")


class Loop(NamedTuple):
    node: Node  # the dearest statement or call that it repeats
    writes: bool  # whether that one does
    header: Frame | None
    lines: list[Frame]  # that ask for what it repeats, dearest first
    repeated: list[Node]
    covers: list[Node]  # those and all beneath them, less what a loop around it has
    passed_over: list[Frame]  # the lines for which one of its own is named instead

    @property
    def time_us(self) -> int:
        return sum(each.time_us for each in self.repeated)

    @property
    def turns(self) -> int:
        """In one pass."""
        return self.node.runs // _caller(self.node).calls

    @property
    def repeats_an_operation(self) -> bool:
        """Whether each turn makes a call that writes, with many statements."""
        call = self.node
        is_large = call.statements >= STATEMENTS_OF_AN_OPERATION * call.runs
        return self.writes and not call.is_sql and is_large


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


@fact
def loops_of(facts: Facts) -> list[Loop]:
    often = (node for node in facts.nodes if node.calls >= MIN_REPEATS)
    repeats = [_repeat(facts, node) for node in often if _is_repeated(facts, node)]
    loops = []
    taken: set[Node] = set()
    for group in _by_caller(_by_cause(facts, repeats)):
        nodes = _nodes_of(facts, group)
        if taken.issuperset(nodes) and not _is_quadratic(nodes):
            continue
        statements = sum(node.statements for node in nodes)
        if statements >= MIN_STATEMENT_SHARE * facts.request.costs.statements or any(
            node.layer not in _IN_PROCESS for node in nodes
        ):
            covers = [inner for node in nodes for inner in node.walk() if inner not in taken]
            taken.update(covers)
            loops.append(_loop(facts, group, nodes, covers))
    return loops


def repeating_line(facts: Facts, statement: Node) -> tuple[Frame, Node]:
    """For a statement that is known to repeat: the line to blame, and the call that it makes."""
    calls = (node for node in statement.ancestors() if node.calls > 1 and node.stack)
    *_, outermost = (statement, *calls)
    return _repeat(facts, outermost).where, outermost


def dearest_lines(facts: Facts, loop: Loop) -> tuple[Inside, ...]:
    """The lines that want most of its statements. None if one line wants them all."""
    costs: Counter[Frame] = Counter()
    for node in loop.covers:
        if node.is_sql and node.stack and tag.DB_TABLE in node.span.tags:
            query = node if is_own_statement(facts, node) else first_read(facts, node)
            wanted_at = past_getters(facts, query) if node.is_read else None
            costs[wanted_at or facts.place(node)] += node.runs
    enough = MIN_STATEMENT_SHARE * costs.total()
    dearest = (Inside(*each) for each in costs.most_common(DEAREST_LINES) if each[1] >= enough)
    return tuple(dearest) if len(costs) > 1 else ()


def _loop(facts: Facts, group: list[_Repeat], nodes: list[Node], covers: list[Node]) -> Loop:
    by_line = group_by(group, lambda repeat: repeat.where)
    # Counts rank the lines and ties keep their order, so the verdict repeats.
    lines = sorted(
        by_line, key=lambda at: -sum(n.statements for n in _nodes_of(facts, by_line[at]))
    )
    main = max(by_line[lines[0]], key=lambda repeat: (repeat.node.statements, repeat.node.runs))
    header = main.loops[0].header if main.loops else None
    dearest_first = sorted(group, key=lambda repeat: -repeat.node.statements)
    passed_over = [line for each in dearest_first for line in each.passed_over if line not in lines]
    return Loop(main.node, _writes(main.node), header, lines, nodes, covers, passed_over)


def _nodes_of(facts: Facts, group: list[_Repeat]) -> list[Node]:
    """Each once, and none that is within another."""
    nodes = dict.fromkeys(node for repeat in group for node in with_followers(facts, repeat.node))
    return [node for node in nodes if not any(outer in nodes for outer in node.ancestors())]


def _writes(node: Node) -> bool:
    return any(inner.is_sql and inner.name.startswith(WRITES) for inner in node.walk())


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


def _is_repeated(facts: Facts, node: Node) -> bool:
    if node.parent is None:
        return False
    if node.layer in _IN_PROCESS:
        # Calls without a stack may come from many lines, so their statements speak for them.
        if not node.statements or tag.STACK not in node.span.tags:
            return False
        if node.is_sql and not is_own_statement(facts, node):
            return False
    return node.asked - _doubtful(facts, node) >= MIN_REPEATS * _attempts(_caller(node))


def _attempts(call: Node) -> int:
    """A retry runs all of a call again, and is no loop over items."""
    retries = (node.calls for node in call.children.values() if node.layer == Layer.RETRY)
    return call.calls + sum(retries)


def _doubtful(facts: Facts, node: Node) -> int:
    """Its calls with a borrowed stack, unless that was seen twice, and no other stack was."""
    if not (facts.request.is_brief and node.parent and (inferred := node.inferred)):
        return 0
    siblings = node.parent.children.values()
    rivals = (n for n in siblings if (n.name, n.statement) == (node.name, node.statement))
    return inferred if node.calls - inferred < 2 or any(n is not node for n in rivals) else 0


def _varies(facts: Facts, node: Node) -> bool:
    """Whether its line also runs other statements: then its loop is over kinds, not items."""
    reads = [n for n in from_same_line(facts, node) if n.is_read and is_own_statement(facts, n)]
    return len(reads) >= KINDS_IN_A_FIXED_LOOP


def _repeat(facts: Facts, node: Node) -> _Repeat:
    stack = node.stack
    outer = _caller(node).stack
    within = len(stack) - len(outer) if outer and stack[-len(outer) :] == outer else len(stack)
    marks = sorted(
        (int(index), int(line))
        for index, line in _MARK.findall(node.span.text(tag.LOOPS))
        if int(index) < within
    )
    own = [mark for mark in marks if not facts.helpers.is_plumbing(stack[mark[0]])]
    if len(own) > 1 and _varies(facts, node):
        del own[0]
    loops = tuple(_For(stack[i]._replace(line=line), stack[i + 1 :]) for i, line in own)
    if not stack:
        where = facts.place(node)
    elif node.span.tags.get(tag.LAZY_LOAD):
        where = facts.helpers.issuer(stack)
    elif node.layer == Layer.COMMAND and own:
        where = stack[own[0][0]]  # Beneath the loop, each function runs the command once.
    else:
        # The line is within the loop, be the loop a library's.
        innermost = own or marks[-1:]
        where = facts.helpers.asker(stack[: innermost[0][0] + 1 if innermost else within])
    repeat = _Repeat(node, where, loops)
    if node.span.tags.get(tag.LAZY_LOAD) or where not in stack or _writes(node):
        return repeat
    at = stack.index(where)
    if marks and (loop_at := marks[0][0]) != at and _hands_on(stack, at):
        # It does not choose to read. A loop beneath it does, or else its caller.
        return repeat.moved_to(stack[min(loop_at, at + 1)])
    if reader := _in_extender(facts, node):
        return repeat.moved_to(reader)
    accessor = facts.helpers.issuer([frame for frame in stack if frame.file == where.file])
    return repeat._replace(where=accessor).moved_to(where)


def _hands_on(stack: tuple[Frame, ...], at: int) -> bool:
    """Whether the line calls another function of the same name, as `super()` does."""
    callee, line = stack[max(at - 1, 0)], stack[at]
    return callee.file != line.file and callee.function.strip("_") == line.function.strip("_")


def _in_extender(facts: Facts, read: Node) -> Frame | None:
    """An extender runs for each item whatever it calls, so the fault is to read there at all."""
    parent = read.parent
    if not (parent and read.is_sql):
        return None
    items = parent.calls if parent.layer == Layer.EXTENDER else 0
    if facts.request.is_brief:  # The extender had no span for some or all of the items.
        caller = _caller(read)
        within = read.stack[: len(read.stack) - len(caller.stack)]
        if any(frame.file == _EXTENDING for frame in within):
            items = max(items, caller.total(tag.ITEMS) or facts.request.items)
    reader = past_getters(facts, read) if read.calls <= items else None
    return reader if reader and not reader.file.startswith(_OBJECTS) else None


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


def _by_cause(facts: Facts, repeats: list[_Repeat]) -> list[list[_Repeat]]:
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
                where = facts.helpers.asker([f for f in within if f.file == header.file])
                groups[header].append(repeat._replace(where=where))
    return list(groups.values())
