"""Writes blocks as Markdown, for a review comment or a CI job's summary."""

import re
from collections.abc import Iterable, Iterator

from neutron_perf.basics.errors import printable
from neutron_perf.render.sections import Block, Card, Cell, Table, Text

# Also what would make a link or a mention without any markup. An _ within a word is inert.
_ACTIVE = re.compile(r"[\\`*\[\]<>|&#!~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def markdown_of(title: str, blocks: Iterable[Block]) -> str:
    """Charts, links and ready-made drawings are left out."""
    return "\n\n".join([f"## {inline(title)}", *_paragraphs(blocks, 3)]) + "\n"


def _paragraphs(blocks: Iterable[Block], level: int) -> Iterator[str]:
    for block in blocks:
        match block:
            case Text():
                yield inline(block)
            case Card():
                yield f"{'#' * level} {inline(': '.join(filter(None, [block.title, block.note])))}"
                yield from _paragraphs(block.blocks, level + 1)
            case Table(headings, rows):
                rule = ["---" if n in block.words else "---:" for n in range(len(headings))]
                lines = [map(inline, headings), rule, *(map(inline, row) for row in rows)]
                yield "\n".join(f"| {' | '.join(line)} |" for line in lines)


def inline(cell: Cell) -> str:
    match cell:
        case str():
            return _ACTIVE.sub(r"\\\g<0>", printable(cell).strip().replace(" -> ", " → "))
        case Text(text, "place"):
            return f"`{printable(text).strip().replace('`', chr(39))}`"
        case Text(text, tone):
            return inline(text) if tone in ("", "muted") else f"**{inline(text)}**"
    return ""


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return "\n".join([fence + language, *map(printable, text.split("\n")), fence])
