"""Starts Chromium from the PATH, under Playwright's control."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.programs import program

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

CYTOSCAPE = "document.querySelector('.canvas')?._cyreg?.cy"
"""JavaScript for the page's Cytoscape instance, through which a test reads what the canvas shows."""


@contextmanager
def chromium():
    """Yield a headless browser.

    Playwright's event loop occupies this thread until the block ends, so no async test may run in the block.
    """
    path = next(filter(None, map(shutil.which, _NAMES)), None) or program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_FLAGS)
        try:
            yield browser
        finally:
            browser.close()
