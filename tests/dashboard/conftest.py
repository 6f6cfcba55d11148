"""Fixtures that open the dashboard in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import CYTOSCAPE, chromium
from tests.support.waiting import WAIT_TIMEOUT_SECONDS, eventually


class Dashboard:
    """A browser page with the dashboard of one Stoker."""

    def __init__(self, page, stoker):
        self.page = page
        self.stoker = stoker

    def open(self, route="/", token=None):
        """Sign in, go to the dashboard's route, and return the page."""
        self.page.goto(f"{self.stoker.root_url}/dashboard#token={token or self.stoker.token}")
        self.page.get_by_role("button", name="Sign out").wait_for()
        self.page.goto(f"{self.stoker.root_url}/dashboard/#{route}")
        return self.page

    def expect_status(self, status):
        expect(self.page.get_by_role("status")).to_have_text(status)

    def node_states(self):
        """Return the state of each node of the graph, by the name in its label."""
        found = self.page.evaluate(
            f"{CYTOSCAPE}?.nodes().map(node => [node.data('label'), node.data('state')])"
        )
        return {label.split("\n")[0].split(" · ")[0][2:]: state for label, state in found or []}

    def expect_nodes(self, **states):
        """Wait until the graph has exactly these nodes, in these states."""
        eventually(lambda: self.node_states() == states, lambda: f"{states}, not {self.node_states()}")

    def click_and_confirm(self, label):
        """Click a button, and then the button with the same label in the confirmation dialog."""
        self.page.get_by_role("button", name=label, exact=True).click()
        self.page.get_by_role("dialog").get_by_role("button", name=label).click()
        expect(self.page.get_by_role("dialog")).to_have_count(0)


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=WAIT_TIMEOUT_SECONDS * 1000)
    with chromium() as browser:
        yield browser


@pytest.fixture
def dashboard(browser, stoker):
    """A new page. A script error, a security policy violation or a cross-origin request fails the test."""
    problems = []
    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        context.set_default_timeout(WAIT_TIMEOUT_SECONDS * 1000)
        dashboard = Dashboard(context.new_page(), stoker)

        def on_console(message):
            if message.type in ("error", "warning") and "Failed to load resource" not in message.text:
                problems.append(message.text)

        def on_request(request):
            if not request.url.startswith(dashboard.stoker.root_url) or dashboard.stoker.token in request.url:
                problems.append(request.url)

        dashboard.page.on("pageerror", problems.append)
        dashboard.page.on("console", on_console)
        dashboard.page.on("request", on_request)
        yield dashboard
    assert problems == []
