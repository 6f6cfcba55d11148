import pytest
from playwright.sync_api import expect

from tests.support.browser import CYTOSCAPE, chromium
from tests.support.waiting import WAIT_TIMEOUT_SECONDS, eventually


class Dashboard:
    def __init__(self, page, stoker):
        self.page = page
        self.stoker = stoker

    def open(self, place="/", token=None):
        self.page.goto(f"{self.stoker.root_url}/dashboard#token={token or self.stoker.token}")
        self.page.get_by_role("button", name="Sign out").wait_for()
        self.page.goto(f"{self.stoker.root_url}/dashboard/#{place}")
        return self.page

    def shows_status(self, status):
        expect(self.page.get_by_role("status")).to_have_text(status)

    def boxes(self):
        """The state of each box on the canvas, by the first line of its label, less the sign."""
        found = self.page.evaluate(
            f"{CYTOSCAPE}?.nodes().map(node => [node.data('label'), node.data('state')])"
        )
        return {label.split("\n")[0].split(" · ")[0][2:]: state for label, state in found or []}

    def draws(self, **states):
        eventually(lambda: self.boxes() == states, lambda: f"{states}, not {self.boxes()}")

    def confirm(self, label):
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
    """Any script error, breach of the security policy, or request to another origin fails the test."""
    faults = []
    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        context.set_default_timeout(WAIT_TIMEOUT_SECONDS * 1000)
        dashboard = Dashboard(context.new_page(), stoker)

        def on_console(message):
            if message.type in ("error", "warning") and "Failed to load resource" not in message.text:
                faults.append(message.text)

        def on_request(request):
            if not request.url.startswith(dashboard.stoker.root_url) or dashboard.stoker.token in request.url:
                faults.append(request.url)

        dashboard.page.on("pageerror", faults.append)
        dashboard.page.on("console", on_console)
        dashboard.page.on("request", on_request)
        yield dashboard
    assert faults == []
