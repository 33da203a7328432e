"""Real Chromium, driven by Playwright. Import the `page` fixture into a conftest to use it."""

import os
import shutil
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest

from tests.support.debian import install_unless
from tests.support.npm import npm_install

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
_AXE = "axe-core@4.14.1"
_PATIENCE_MS = 30_000


def chromium_path():
    """`$TURNBACK_TEST_CHROMIUM`, or the one on PATH. Failing both, root installs Debian's."""
    install_unless(_find_chromium, "chromium", "fonts-dejavu-core")
    found = _find_chromium()
    assert found, "the browser tests need Chromium: install it, or name it in TURNBACK_TEST_CHROMIUM"
    return found


@contextmanager
def open_browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=_PATIENCE_MS)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium_path(), args=_QUIET) as browser,
    ):
        yield browser


@contextmanager
def open_page(browser=None, **context_options):
    """By default in a browser of its own. The options are those of Playwright's `new_context`."""
    with (
        nullcontext(browser) if browser else open_browser() as opened,
        opened.new_context(**{"viewport": {"width": 1280, "height": 800}, **context_options}) as context,
    ):
        context.set_default_timeout(_PATIENCE_MS)
        yield context.new_page()


@pytest.fixture
def page():
    """Playwright runs an event loop in this thread while it is open, so it never outlives a test."""
    with open_page() as opened:
        yield opened


def screenshot(page, name):
    """Saves `name.png` in the folder `$TURNBACK_TEST_SCREENSHOTS`, if that is set."""
    if folder := os.environ.get("TURNBACK_TEST_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), animations="disabled", full_page=True)


def serious_faults(page):
    """What axe-core finds on the page as it is. `evaluate` is not bound by the page's policy."""
    if not page.evaluate("'axe' in window"):
        page.evaluate((npm_install(_AXE).parent / "axe-core/axe.min.js").read_text())
    violations = page.evaluate("axe.run({resultTypes: ['violations']}).then((found) => found.violations)")
    return [
        f"{each['id']}: {node['html'][:120]} {node['failureSummary']}"
        for each in violations
        if each["impact"] in ("serious", "critical")
        for node in each["nodes"][:3]
    ]


def _find_chromium():
    return os.environ.get("TURNBACK_TEST_CHROMIUM") or next(filter(None, map(shutil.which, _NAMES)), None)
