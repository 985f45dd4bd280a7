"""Every relative link and anchor resolves, and the README lists every page."""

import re
from urllib.parse import unquote

import pytest

from tests.docs.pages import FENCED, ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("[a-z]*/README.md"), *ROOT.glob("docs/**/*.md")]


def prose(page):
    return FENCED.sub("", page.read_text())


def links(page):
    """The file and the anchor of each relative link."""
    for target in re.findall(r"\]\(([^)\s]+)\)", prose(page)):
        if not re.match(r"\w+:", target):
            path, _, anchor = unquote(target).partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    broken = [
        f"{file.name}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    listed = {file for file, _ in links(ROOT / "README.md")}
    assert set(ROOT.glob("docs/**/*.md")) - listed == set()


def test_every_picture_is_shown():
    shown = {file for page in PAGES for file, _ in links(page)}
    assert set(ROOT.glob("docs/images/*")) - shown == set()
