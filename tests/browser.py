"""One real Chromium for all the pages."""

import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Opens a file. The page must load nothing and log nothing."""
    page = browser.new_page()
    noise = []
    page.on("request", lambda request: request.url.startswith("file:") or noise.append(request.url))
    page.on("console", lambda message: noise.append(message.text))
    page.on("pageerror", lambda error: noise.append(error))

    def visit(file):
        page.goto(file.as_uri())
        return page

    yield visit
    page.close()
    assert noise == []
