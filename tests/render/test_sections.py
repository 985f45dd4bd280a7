import io

from markupsafe import Markup
from rich.console import Console

from neutron_perf.render.page import page_of
from neutron_perf.render.sections import (
    Card,
    Chart,
    Ready,
    Section,
    Series,
    Table,
    Text,
    TraceLink,
)
from neutron_perf.render.terminal import print_sections

HOSTILE = "<b>[red]\x1b[2J"


def printed(*blocks, width=80):
    console = Console(file=io.StringIO(), width=width, markup=False)
    print_sections(console, [Section("s", "Title", blocks)])
    return [line.rstrip() for line in console.file.getvalue().splitlines()[2:]]


def test_strings_stay_text_in_both_media():
    table = Table([HOSTILE, "n"], [[HOSTILE, Text(HOSTILE)]])
    chart = Chart(HOSTILE, [Series(HOSTILE, [(1, 2)]), Series(HOSTILE, [(1, 3)])])
    card = Card(HOSTILE, [Text(HOSTILE), table, chart, Ready(HOSTILE)], note=HOSTILE)
    page = page_of(HOSTILE, [Section("s", HOSTILE, [card])], [Text(HOSTILE)])
    assert "<b>[red]" not in page
    assert "\n".join(printed(card)).count(r"<b>[red]\x1b[2J") == 6


def test_each_medium_takes_its_own_part():
    link = TraceLink("a" * 32)
    blocks = [
        Ready(Markup("<hr>"), "drawn"),
        Chart("Drawn", [Series("", [(1, 2), (2, 4)])]),
        Chart("Empty", [Series("", [])]),
        Card("Card", [link, Table(["name", ""], [["one", link]])]),
    ]
    page = page_of("", [Section("s", "", blocks)], links=lambda link: Markup("<a>link</a>"))
    assert ("<hr>" in page, page.count("<svg"), page.count("<a>link</a>")) == (True, 1, 2)
    assert printed(*blocks) == ["drawn", "", "Card", "  name", "  one"]
    assert list(Section("a", "A", blocks).cited_traces()) == [link]


def test_a_narrow_terminal_splits_a_table_and_never_wraps_a_place():
    table = Table(["call", "first", "second"], [["list", "1", "2"], ["all", "3", ""]], split_at=2)
    assert printed(table) == ["call  first  second", "list      1       2", "all       3"]
    assert printed(table, width=16) == [
        *("call  first", "list      1", "all       3"),
        *("call  second", "list       2"),
    ]
    place = "a long/path.py:1 in a_function_with_a_long_name"
    assert printed(Text(place, "place"), width=24) == [place]
