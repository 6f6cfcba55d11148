"""Chromium from the PATH, driven by Playwright."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.programs import program

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

PICTURE = "document.querySelector('.canvas')?._cyreg?.cy"
"""The page's Cytoscape instance, through which a test reads what the canvas shows."""


@contextmanager
def chromium():
    """Playwright's loop occupies this thread until the block ends, so no async test may run inside it."""
    path = next(filter(None, map(shutil.which, _NAMES)), None) or program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_FLAGS)
        try:
            yield browser
        finally:
            browser.close()
