import random
from collections import Counter
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from neutron_perf.flame.flamegraph import GREY, MAX_BOXES, flamegraph, step_differentials
from neutron_perf.flame.samples import Profile
from neutron_perf.render.page import framed_cards, page_of
from neutron_perf.render.sections import Section
from neutron_perf.traces.frames import Frame


def profile(times):
    stacks = {
        tuple(
            Frame("lib.py" if name == "wrapper" else "neutron/a.py", 1, name)
            for name in names.split(";")
        ): round(seconds * 10**6)
        for names, seconds in times.items()
    }
    return Profile(50, Counter(stacks))


def titles(svg):
    return [node.text for node in ElementTree.fromstring(svg).findall(".//{*}title")]


def test_markup_stays_text():
    svg = flamegraph(profile({"<script>&\0": 1}), "</svg>")
    assert titles(svg)[1].startswith("<script>&\ufffd (neutron/a.py:1)")


def test_too_few_samples_are_called_so():
    assert "Too few samples" in flamegraph(profile({}), "")
    assert "Too few samples" in flamegraph(profile({"a": 1}), "")
    assert "Too few samples" not in flamegraph(profile({"a": 2}), "")


def test_size_is_bounded():
    svg = flamegraph(profile({f"f{n};a;b;c": 1 for n in range(1000)}), "")
    assert len(titles(svg)) == MAX_BOXES


def test_a_differential_shows_new_and_vanished_code():
    old, new = ({"add": profile({name: 3}), name: profile({"a": 1})} for name in ("old", "new"))
    [svg] = step_differentials(old, new).values()
    boxes = ElementTree.fromstring(svg).findall("{*}svg")[1:]
    assert {box[2].text: box[1].get("fill")[:6] for box in boxes} == {
        "new": "hsl(5,",
        "old": "hsl(21",
    }
    assert step_differentials({}, new) == {}


# `needle` has 9.6 %: in one wide box, within itself, and in boxes too narrow to draw.
SCATTERED = {
    "main;list;needle;needle": 260,
    **{f"main;show;f{n};needle": 4 for n in range(175)},
    "main;wrapper;work": 9040,
}


@pytest.fixture(params=["alone", "in a page"])
def graph(request, visit, tmp_path):
    def graph(svg):
        if request.param == "alone":
            (tmp_path / "flame.svg").write_text(svg)
            page = visit(tmp_path / "flame.svg")
            return page, page
        (tmp_path / "page.html").write_text(
            page_of("", [Section("flamegraphs", "", framed_cards({"step": svg}))])
        )
        page = visit(tmp_path / "page.html")
        return page, page.frame_locator("iframe")

    return graph


def test_a_reader_finds_a_functions_true_share_and_line_by_keyboard(graph):
    page, inside = graph(flamegraph(profile(SCATTERED), "Title"))
    matched, detail, keyboard = inside.locator("#matched"), inside.locator("#detail"), page.keyboard
    inside.locator("#search").focus()
    keyboard.type("wrapper")
    expect(matched).to_contain_text("Matched: 90.4 %")
    keyboard.press("Tab")
    expect(detail).to_contain_text("all")
    keyboard.press("/")
    keyboard.type("Needle")
    expect(matched).to_contain_text("Matched: 9.6 %. The marked boxes hold 2.6 %")

    keyboard.press("Enter")
    expect(detail).to_have_text("needle (neutron/a.py:1): 260.0 s, 2.6 %")
    for key, name in (("ArrowUp", "list"), ("ArrowRight", "show"), ("ArrowLeft", "list")):
        keyboard.press(key)
        expect(detail).to_contain_text(name)
    keyboard.press("Enter")
    work = inside.locator(".box", has_text="work")
    expect(work).to_be_hidden()
    keyboard.press("ArrowDown")
    expect(detail).to_contain_text("needle")
    keyboard.press("Escape")
    expect(work).to_be_visible()


def test_a_differentials_header_fits_a_phone_and_its_search_gives_both_shares(graph):
    before = profile({"main;needle": 1, "main;work": 1})
    svg = flamegraph(profile(SCATTERED), "long/" * 30, before=before, warnings=["a.json <is> cut"])
    page, inside = graph(svg)
    page.set_viewport_size({"width": 360, "height": 800})
    inside.locator("#search").focus()
    page.keyboard.type("needle")
    expect(inside.locator("#matched")).to_contain_text("50.0 % before, 9.6 % after")
    header = inside.locator("#header")
    expect(header).to_contain_text("Warning: a.json <is> cut")
    assert header.evaluate("node => node.scrollWidth") <= 360
    height = str(header.evaluate("node => node.offsetHeight"))
    expect(inside.locator("#head")).to_have_attribute("height", height)
    expect(inside.locator(".box").first).to_have_attribute("y", height)


def colours(before, after):
    boxes = ElementTree.fromstring(flamegraph(profile(after), "", before=profile(before)))
    names = {"hsl(5,": "red", "hsl(21": "blue", GREY[:6]: "grey"}
    return {(box[2].text, names[box[1].get("fill")[:6]]) for box in boxes.findall("{*}svg")}


def test_a_function_keeps_its_colour_when_its_caller_changes():
    before, after = {"loop;bind": 9, "loop;log": 2}, {"batch;bind": 3, "batch;log": 2}
    assert colours(before, after) == {
        *(("all", "blue"), ("loop", "blue"), ("batch", "red"), ("bind", "blue"), ("log", "grey"))
    }
    svg = flamegraph(profile(after), "", before=profile(before))
    assert "9.0 s before, 3.0 s after, from all callers; here 0.0 ms before, 3.0 s after" in svg


def test_the_chance_of_sampling_seldom_gets_a_colour():
    draw, names = random.Random(1), [f"f{n}" for n in range(300)]
    before, after = (
        {name: count / 50 for name, count in Counter(draw.choices(names, k=1500)).items()}
        for _ in range(2)
    )
    assert sum(colour != "grey" for _, colour in colours(before, after)) <= 0.07 * len(names)
    assert {colour for _, colour in colours(before, before)} == {"grey"}


def test_a_line_is_found_as_a_finding_prints_it(graph):
    file = "neutron/services/trunk/plugin.py"
    times = {(Frame(file, line, "extend"),): s * 10**6 for line, s in ((89, 2), (8, 3), (890, 5))}
    times[Frame("neutron/services/qos/qos_plugin.py", 9, "extend"),] = 1
    _, inside = graph(flamegraph(Profile(50, Counter(times)), ""))
    for wanted, answer in (
        ("plugin.py:89", "Matched: 20.0 %. The marked boxes hold 100.0 %; they have other lines"),
        ("plugin.py:9", "No sample has this line"),
        (str(Frame(file, 8, "extend")), "Matched: 30.0 %"),
        (f"extend ({file}:890)", "Matched: 50.0 %"),
    ):
        inside.locator("#search").fill(wanted)
        expect(inside.locator("#matched")).to_contain_text(answer)
        expect(inside.locator(".found")).to_have_count(int("Matched" in answer))
