"""`top --live`: the ranking on the whole screen, redrawn until q is pressed."""

import contextlib
import os
import select
import signal
import sys
import termios
import tty
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.text import Text as Drawing

from neutron_perf.basics.errors import UserError
from neutron_perf.counters.top.ranking import CODE, Ranking
from neutron_perf.counters.top.report.sections import header_of, sections_of
from neutron_perf.counters.top.selection import GROUPS
from neutron_perf.render.sections import Section, Text
from neutron_perf.render.terminal import print_blocks, print_sections

REFRESH_SECONDS = 2.5
KEYS = {by[0]: by for by in GROUPS} | {"f": CODE}
HELP = "   ".join([*(f"{by[0]}: {by}s" for by in GROUPS), "f: functions", "t: traces", "q: quit"])

# Takes what to rank by, and the most rows. Gives the verdict too.
Ranker = Callable[[str, int], tuple[Ranking, list[Section]]]


def watch(console: Console, ranker: Ranker, by: str) -> None:
    if not (console.is_terminal and sys.stdin.isatty()):
        raise UserError("--live needs a terminal; leave it out to print once")
    hidden = "traces"
    with _single_keys() as keys, console.screen() as screen:
        while True:
            screen.update(_drawing(console, ranker, by, hidden))
            if select.select([keys], [], [], REFRESH_SECONDS)[0]:
                key = os.read(keys, 1).decode("latin-1").lower()
                if key in ("q", "", "\x04"):
                    return
                by = KEYS.get(key, by)
                if key == "t":
                    hidden = "rows" if hidden == "traces" else "traces"


def _drawing(console: Console, ranker: Ranker, by: str, hidden: str) -> Drawing:
    try:
        ranking, verdict = ranker(by, console.height)
    except UserError as error:  # such as a Prometheus that is restarting
        with console.capture() as capture:
            print_blocks(console, [Text(HELP, "muted"), Text(str(error), "bad")])
        return Drawing.from_ansi(capture.get())
    while True:
        with console.capture() as capture:
            print_blocks(console, [Text(HELP, "muted"), *header_of(ranking)])
            print_sections(console, verdict)  # first, since a full screen loses its end
            print_sections(
                console, (s for s in sections_of(ranking, with_traces=True) if s.anchor != hidden)
            )
        drawing = Drawing.from_ansi(capture.get())
        extra = len(drawing.wrap(console, console.width)) - console.height
        if extra <= 0 or len(ranking.entries) <= 3:
            return drawing
        keep = max(len(ranking.entries) - max(extra // 4, 1), 3)
        ranking.left_out += len(ranking.entries) - keep
        del ranking.entries[keep:]


@contextlib.contextmanager
def _single_keys() -> Iterator[int]:
    descriptor = sys.stdin.fileno()
    modes = termios.tcgetattr(descriptor)
    # So that a kill, too, gives the terminal back.
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        tty.setcbreak(descriptor)
        yield descriptor
    finally:
        signal.signal(signal.SIGTERM, handler)
        termios.tcsetattr(descriptor, termios.TCSADRAIN, modes)
