"""Which loop an instruction is in, from the bytecode: the source may not be installed."""

import dis
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from types import CodeType

JUMPS = frozenset(dis.hasjrel + dis.hasjabs)
# After these, the next instruction does not run.
DEAD_ENDS = (
    *("RETURN_VALUE", "RETURN_CONST", "RAISE_", "RERAISE"),
    *("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_ABSOLUTE"),
)


def line_at(code: CodeType, offset: int) -> int:
    lines = (line for start, end, line in code.co_lines() if start <= offset < end)
    return next(lines, None) or code.co_firstlineno


def loop_around(code: CodeType, offset: int) -> int | None:
    """The line of the innermost `for` around an offset."""
    loops = _loops(code)
    return loops[bisect_right(loops, offset, key=lambda entry: entry[0]) - 1][1]


@lru_cache(maxsize=256)
def outermost_loop(code: CodeType, offset: int) -> int | None:
    """The first line of all that can run between two passes over an offset: a `for` or `while`."""
    bytecode = dis.Bytecode(code)
    steps = list(bytecode)
    edges = list(_edges(steps))
    # Python 3.10 has no such table: there, a handler is the target of a jump.
    for handled in getattr(bytecode, "exception_entries", ()):
        edges += [
            (s.offset, handled.target) for s in steps if handled.start <= s.offset < handled.end
        ]
    # A frame that is in a call may point past the instruction, into its cache.
    here = max((step.offset for step in steps if step.offset <= offset), default=0)
    cycle = _reached(here, edges) & _reached(here, [edge[::-1] for edge in edges])
    lines = (
        line for start, end, line in code.co_lines() if not cycle.isdisjoint(range(start, end))
    )
    return min(filter(None, lines), default=None)


def _edges(steps: list[dis.Instruction]) -> Iterator[tuple[int, int]]:
    """Each offset with one that can run next, if nothing is raised."""
    for step, following in pairwise([*steps, None]):
        if step and step.opcode in JUMPS:
            yield step.offset, step.argval
        if step and following and not step.opname.startswith(DEAD_ENDS):
            yield step.offset, following.offset


def _reached(start: int, edges: list[tuple[int, int]]) -> set[int]:
    targets = defaultdict(list)
    for source, target in edges:
        targets[source].append(target)
    reached, pending = set(), [start]
    while pending:
        for target in targets.pop(pending.pop(), ()):
            reached.add(target)
            pending.append(target)
    return reached


@lru_cache(maxsize=2048)
def _loops(code: CodeType) -> list[tuple[int, int | None]]:
    """Each offset at which the innermost loop changes, with that loop's line."""
    steps = list(dis.get_instructions(code))
    # A later head is an inner loop, or another one altogether.
    lines: dict[int, int] = {}
    for head in (step for step in steps if step.opname == "FOR_ITER"):
        lines |= dict.fromkeys(_body(head, steps), line_at(code, head.offset))
    changes: list[tuple[int, int | None]] = [(-1, None)]
    for step in steps:
        if lines.get(step.offset) != changes[-1][1]:
            changes.append((step.offset, lines.get(step.offset)))
    return changes


def _body(head: dis.Instruction, steps: list[dis.Instruction]) -> set[int]:
    """From 3.12, an `except` handler lies at the function's end, and jumps back to its loop."""
    sources = defaultdict(list)
    for source, target in _edges(steps):
        sources[target].append(source)
    body = {step.offset for step in steps if head.offset < step.offset < head.argval}
    # An argument above 255 has a prefix, and jumps lead to that.
    first = steps.index(head)
    while steps[first - 1].opname == "EXTENDED_ARG":
        first -= 1
    pending = [steps[first].offset, *body]
    while pending:
        for source in sources[pending.pop()]:
            if source >= head.argval and source not in body:
                body.add(source)
                pending.append(source)
    return body
