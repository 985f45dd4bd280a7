"""What a report is made of. terminal.py prints these, and page.py writes them as HTML.

Every string stays text in both media. Only a Ready block is taken as it is.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from neutron_perf.basics.growth import Fit
from neutron_perf.traces.frames import Frame

# A "place" is a file and line, a command or an address. It is never wrapped, so it can be copied.
# An "aside" is a muted place.
Tone = Literal["", "strong", "muted", "good", "warn", "bad", "place", "aside"]


@dataclass(frozen=True)
class Text:
    """A paragraph, or a table's cell. In a paragraph, a page sets `backticks` as code."""

    text: str
    tone: Tone = ""


@dataclass(frozen=True)
class TraceLink:
    """A page links to the trace's waterfall, and to Jaeger. The terminal shows nothing."""

    trace_id: str | None
    span_id: str = ""
    line: Frame | None = None  # that makes the call. Its other such calls are marked too.


@dataclass(frozen=True)
class Ready:
    """Drawn by its maker, as a waterfall is. A medium that it has nothing for leaves it out."""

    html: str = ""  # escaped, unless it is Markup
    terminal: str = ""


Cell = str | Text | TraceLink | Ready


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    _: KW_ONLY
    words: Sequence[int] = (0,)  # columns that align left and may wrap; the rest hold figures
    split_at: int = 0  # a narrow terminal moves the columns from here on to a second table


@dataclass(frozen=True)
class Series:
    """Dots for what was measured, joined by the fit if there is one, or else to each other."""

    name: str
    points: Sequence[tuple[float, float]]  # by rising x
    fit: Fit | None = None


@dataclass(frozen=True)
class Chart:
    """Only a page draws it, and only if it has points. Neighbours stand side by side."""

    title: str
    series: Sequence[Series]
    unit: str = ""  # "s" is shown as milliseconds when that reads better
    x_title: str = "N"


@dataclass(frozen=True)
class Card:
    """Blocks under a title. On a page, a click on the title folds them."""

    title: str
    blocks: Sequence["Block"]
    _: KW_ONLY
    note: str = ""  # beside the title
    badges: Sequence[Text] = ()  # what a page shows of it while it is folded
    folded: bool = False


Block = Text | Table | Chart | Card | TraceLink | Ready


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    blocks: Sequence[Block]
    detail: bool = False  # a page puts it after the findings, and the terminal needs -v

    def cited_traces(self) -> Iterator[TraceLink]:
        """What paragraphs link to, and the calls that cells do. A page holds their waterfalls."""
        return _cited(self.blocks)


def _cited(blocks: Iterable[Block]) -> Iterator[TraceLink]:
    for block in blocks:
        if isinstance(block, Card):
            yield from _cited(block.blocks)
        elif isinstance(block, TraceLink) and block.trace_id:
            yield block
        elif isinstance(block, Table):
            cells = (cell for row in block.rows for cell in row)
            yield from (cell for cell in cells if isinstance(cell, TraceLink) and cell.span_id)
