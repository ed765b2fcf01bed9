"""One headless Chromium for the explorer's tests. A visit fails on any console message or request."""

import shutil

import pytest

from tests.show.explorer import pages

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
WINDOWS = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 390, "height": 800}}


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an event loop running, which other modules' tests must not find."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page(offline=True, has_touch=True)


@pytest.fixture(params=WINDOWS)
def window(request):
    return WINDOWS[request.param]


@pytest.fixture
def visit(tab, window, tmp_path):
    """Open one of `pages.GRAPHS` by name, or any page."""
    path, complaints, requests = tmp_path / "page.html", [], set()
    listeners = {
        "console": lambda message: complaints.append(message.text),
        "pageerror": lambda error: complaints.append(error.stack),
        "request": lambda request: requests.add(request.url),
    }

    def visit(page):
        path.write_text((pages.built(page) if isinstance(page, str) else page).html, encoding="utf-8")
        tab.set_viewport_size(window)
        tab.goto(path.as_uri())
        return tab

    for event, listener in listeners.items():
        tab.on(event, listener)
    yield visit
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert (complaints, requests) == ([], {path.as_uri()})
