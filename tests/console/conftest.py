import pytest

from tests.support.browser import open_browser, open_page
from tests.support.console import serving


@pytest.fixture
def console(sandbox):
    with serving(sandbox.watch({"a.py": "one = 1\n", "b.py": "two = 2\n"})) as served:
        yield served


@pytest.fixture(scope="module")
def browser():
    """Playwright runs an event loop in this thread while it is open, so it never outlives a module."""
    with open_browser() as opened:
        yield opened


@pytest.fixture
def page(browser):
    """No script may fail, and the policy may block nothing."""
    faults = []
    with open_page(browser, permissions=["clipboard-read", "clipboard-write"]) as opened:
        opened.on("pageerror", faults.append)
        opened.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        yield opened
    assert faults == []
