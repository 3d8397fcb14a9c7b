"""Fixtures for tests that open a page in Chromium. A directory's conftest.py imports them."""

import shutil

import pytest

INJECTION = '"></textarea></pre><script>alert(1)</script><img src=x onerror=alert(1)>{{7*7}}&lt;'
"""Text that becomes markup or a template expression unless it is escaped."""
VIEWPORT_WIDTH = 360


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def page(browser):
    """A narrow tab. Its last document must fit the viewport, and must not run or load anything."""
    tab = browser.new_page(viewport={"width": VIEWPORT_WIDTH, "height": 700})
    console_messages = []
    tab.on("console", lambda message: console_messages.append(message.text))
    yield tab
    assert not [text for text in console_messages if "Content Security Policy" in text]
    assert tab.locator("script, img, link, iframe").count() == 0
    assert tab.evaluate("document.documentElement.scrollWidth") <= VIEWPORT_WIDTH
    tab.close()
