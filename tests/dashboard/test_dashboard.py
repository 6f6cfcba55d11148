"""Tests the dashboard's pages in Chromium, against the shared Stoker."""

import json
import re
from urllib.parse import quote

import pytest
from playwright.sync_api import Error, expect

from tests.support.browser import CYTOSCAPE
from tests.support.client import template
from tests.support.servers import unique_name
from tests.support.shell import fake_resource, hook_environment
from tests.support.waiting import eventually

HOSTILE_NAME = """<img src=x onerror="window.owned=1">'"&amp;#?%"""
HOSTILE_HTML = HOSTILE_NAME + "<script>window.owned=1</script>"


@pytest.fixture
def api(stoker):
    return stoker.api


def create_shop(api, *, fail=False, **fields):
    """Create a stack of `net`, then the nested stack `web`, then `lb`. `fail` makes `web.two` fail."""
    web = template({"one": fake_resource(value="first"), "two": fake_resource(["one"], fail=fail)})
    resources = {
        "net": fake_resource(),
        "web": {"type": "web.yaml", "depends_on": "net"},
        "lb": fake_resource(["web"]),
    }
    return api.create(template(resources), files={"web.yaml": json.dumps(web)}, **fields)


def test_the_dashboard_needs_a_token_and_forgets_it_on_signing_out(dashboard, stoker):
    page = dashboard.page
    page.goto(f"{stoker.root_url}/dashboard/")
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.locator("form [role=alert]")).not_to_be_empty()

    page.get_by_label("Token").fill(stoker.token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Stacks")).to_be_visible()
    page.reload()
    page.get_by_role("button", name="Sign out").click()
    page.reload()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_the_list_searches_filters_and_follows_changes(dashboard, api):
    tag = unique_name()
    good = api.create(template(), tags=[tag])
    page = dashboard.open()
    page.get_by_role("heading", name="Stacks").wait_for()
    page.keyboard.press("/")
    page.keyboard.type(tag.upper())
    rows = page.locator("tbody tr")
    expect(rows).to_have_text([re.compile("CREATE_COMPLETE")])

    api.create(template({"a": fake_resource(fail=True)}), name=f"{tag}-bad")
    expect(rows).to_have_text([re.compile("CREATE_FAILED"), re.compile("CREATE_COMPLETE")])
    page.get_by_label("Status").select_option("Complete")
    expect(rows).to_have_count(1)
    rows.get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(good.split("/")[2])


def test_the_graph_follows_the_states_of_a_running_stack(dashboard, api):
    stack = create_shop(api, environment=hook_environment("web"))
    page = dashboard.open(stack)
    dashboard.expect_nodes(net="complete", web="paused", lb="waiting")
    expect(page.get_by_role("region", name="Waiting")).to_contain_text("web is paused at the hook pre-create")

    with page.expect_request(re.compile("/events/stream")):
        page.reload()
    api.request_json("POST", f"{stack}/resources/web/signal", {"unset_hook": "pre-create"})

    dashboard.expect_nodes(net="complete", web="complete", one="complete", two="complete", lb="complete")
    dashboard.expect_status("CREATE_COMPLETE")
    assert page.evaluate(f"{CYTOSCAPE}.edges().length") == 3


def test_the_keyboard_folds_the_graph_and_opens_a_resource(dashboard, api):
    stack = create_shop(api)
    api.wait(stack)
    page = dashboard.open(stack)
    page.get_by_role("treeitem").first.wait_for()

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    press("/", "Tab", "ArrowDown", "ArrowLeft")
    dashboard.expect_nodes(net="complete", web="complete", lb="complete")
    press("ArrowRight", "ArrowRight", "Enter")
    panel = page.get_by_role("complementary", name="Resource")
    expect(panel).to_contain_text(
        re.compile("web.one.*Properties.*first.*Attributes.*first.*Events.*CREATE_COMPLETE")
    )
    api.run_action(stack, "suspend")
    expect(panel).to_contain_text("SUSPEND_COMPLETE")
    expect(page.get_by_role("treeitem", name="one")).to_be_focused()
    press("Escape")
    expect(panel).to_be_hidden()


def test_resources_with_the_same_path_each_open_their_own_panel(dashboard, api):
    files = {"a.yaml": json.dumps(template({"b": fake_resource(value="nested")}))}
    stack = api.create(template({"a": {"type": "a.yaml"}, "a.b": fake_resource(value="dotted")}), files=files)
    api.wait(stack)
    page = dashboard.open(stack)
    panel = page.get_by_role("complementary", name="Resource")

    for name, value in (("b", "nested"), ("a.b", "dotted")):
        item = page.get_by_role("treeitem").filter(has=page.get_by_text(name, exact=True))
        item.click()
        expect(panel).to_contain_text(re.compile(f"Properties.*{value}"))
        expect(panel.get_by_role("listitem")).to_have_count(2)
        expect(item).to_have_attribute("aria-selected", "true")


def test_a_click_on_the_canvas_opens_a_resource_and_a_double_click_folds(dashboard, api):
    stack = create_shop(api)
    api.wait(stack)
    page = dashboard.open(stack)
    eventually(lambda: "one" in dashboard.node_states())

    def corner(key):
        box = page.evaluate(
            f"{CYTOSCAPE}.getElementById('{key}').renderedBoundingBox({{includeLabels: false}})"
        )
        return {"x": box["x1"] + 10, "y": box["y1"] + 10}

    page.locator(".canvas").click(position=corner("/net"))
    expect(page.get_by_role("complementary").get_by_role("heading", level=2)).to_have_text("net")
    page.evaluate(f"void {CYTOSCAPE}.getElementById('/web').emit('dbltap')")
    dashboard.expect_nodes(net="complete", web="complete", lb="complete")


def test_a_large_group_unfolds_by_ranges_and_search_reaches_into_them(dashboard, api):
    members = {"count": 320, "resource_def": {"type": "OS::Heat::None"}}
    stack = api.create(template({"fleet": {"type": "OS::Heat::ResourceGroup", "properties": members}}))
    api.wait(stack)
    page = dashboard.open(stack)
    eventually(lambda: dashboard.node_states().keys() > {"fleet", "0 … 99", "200 … 299", "300 … 319"})
    assert "217" not in dashboard.node_states()

    page.get_by_label("Find a resource").fill("fleet.217")
    page.get_by_role("treeitem", name="fleet.217").click()

    assert "217" in dashboard.node_states() and "17" not in dashboard.node_states()
    expect(page.locator(".legend")).to_have_text("✓ 320 complete")


def test_the_first_cause_is_on_top_and_retry_and_delete_ask_first(dashboard, api):
    stack = create_shop(api, fail=True)
    page = dashboard.open(stack)
    expect(page.get_by_label("Failure")).to_contain_text("First cause: web.two")
    dashboard.expect_nodes(net="complete", web="failed", one="complete", two="failed", lb="waiting")

    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_role("button", name="Go back")).to_be_focused()
    page.keyboard.press("Enter")
    assert api.show(stack)["stack_status"] == "CREATE_FAILED"

    dashboard.click_and_confirm("Retry")
    dashboard.expect_status("UPDATE_FAILED")
    dashboard.click_and_confirm("Delete")
    dashboard.expect_status("DELETE_COMPLETE")


def test_an_update_is_cancelled_and_rolled_back(dashboard, api):
    stack = api.create(template({"a": fake_resource(value="old")}))
    api.wait(stack)
    api.update(
        stack, template({"a": fake_resource(value="new")}), environment=hook_environment("a", "pre-update")
    )
    dashboard.open(stack)

    dashboard.click_and_confirm("Cancel")
    dashboard.expect_status("UPDATE_FAILED")
    dashboard.click_and_confirm("Roll back")
    dashboard.expect_status("ROLLBACK_COMPLETE")


def test_the_revisions_tab_shows_differences_and_rolls_back(dashboard, api):
    def version(word):
        return template(
            {"a": fake_resource(value=word)}, outputs={"word": {"value": {"get_attr": ["a", "output"]}}}
        )

    stack = api.create(version("first"))
    api.wait(stack)
    api.update(stack, version("second"))
    api.wait(stack)
    page = dashboard.open(f"{stack}/revisions")

    expect(page.get_by_label("Differences").locator(".failed")).to_have_text(re.compile("^-.*first"))
    expect(page.get_by_label("Differences").locator(".complete")).to_have_text(re.compile(r"^\+.*second"))
    dashboard.click_and_confirm("Roll back to 1")
    page.get_by_role("link", name="Outputs").click()
    expect(page.locator("dd").first).to_have_text("first")


def test_the_timeline_marks_the_critical_path(dashboard, api):
    stack = api.create(
        template(
            {"quick": fake_resource(), "gate": fake_resource(), "last": fake_resource(["quick", "gate"])}
        ),
        environment=hook_environment("gate"),
    )
    api.wait_resource(stack, "quick", "CREATE_COMPLETE")
    page = dashboard.open(f"{stack}/timeline")
    api.request_json("POST", f"{stack}/resources/gate/signal", {"unset_hook": "pre-create"})
    dashboard.expect_status("CREATE_COMPLETE")

    expect(page.locator(".bar-name")).to_have_text(["quick", "gate", "last"])
    expect(page.locator(".bar-name.critical")).to_contain_text(["gate", "last"])


def test_the_reader_role_sees_no_controls_that_it_may_not_use(dashboard, api, stoker):
    stack = create_shop(api, fail=True)
    with stoker.client(role="reader") as reader:
        page = dashboard.open(stack, reader.token)

    dashboard.expect_status("CREATE_FAILED")
    expect(page.get_by_role("button", name=re.compile("Retry|Delete"))).to_have_count(0)
    expect(page.get_by_role("link", name="Cluster")).to_have_count(0)


def test_html_in_names_reasons_and_values_stays_text_everywhere(dashboard, api):
    hostile = template(
        {HOSTILE_NAME: fake_resource(value=HOSTILE_HTML)},
        description=HOSTILE_HTML,
        outputs={HOSTILE_HTML: {"value": HOSTILE_HTML}},
    )
    stack = api.create(hostile, tags=[HOSTILE_HTML])
    api.wait(stack)
    mark = {"mark_unhealthy": True, "resource_status_reason": HOSTILE_HTML}
    api.request_json("PATCH", f"{stack}/resources/{quote(HOSTILE_NAME, safe='')}", mark)
    page = dashboard.open()

    def assert_shown_as_text(locator):
        expect(locator).to_contain_text(HOSTILE_NAME)
        assert page.locator("main img, main script").count() == 0
        assert page.evaluate("window.owned") is None

    assert_shown_as_text(page.locator("tbody"))
    page.get_by_role("link", name=stack.split("/")[2]).click()
    assert_shown_as_text(page.get_by_label("Failure").locator("p"))
    page.get_by_role("treeitem").click()
    assert_shown_as_text(page.get_by_role("complementary").locator("dl").last)
    for tab, part in (("Timeline", ".bars"), ("Events", ".tab tbody"), ("Outputs", ".tab dl >> nth=0")):
        page.get_by_role("link", name=tab).click()
        assert_shown_as_text(page.locator(part))
    page.get_by_role("link", name="Revisions").click()
    expect(page.get_by_label("Differences")).to_contain_text("<script>window.owned=1</script>")


def test_the_security_policy_forbids_markup_from_a_string(browser, stoker):
    with browser.new_context() as context:
        page = context.new_page()
        policy = page.goto(f"{stoker.root_url}/dashboard/").headers["content-security-policy"]

        assert "default-src 'none'" in policy and "unsafe" not in policy
        with pytest.raises(Error, match="TrustedHTML"):
            page.evaluate("document.body.innerHTML = '<b>'")


CONTRAST_RATIOS_SCRIPT = """() => {
  const style = getComputedStyle(document.body);
  const light = (name) => style.getPropertyValue('--' + name).match(/\\w\\w/g)
    .map((hex) => parseInt(hex, 16) / 255)
    .map((c) => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4)
    .reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0.05);
  const pairs = ['complete', 'running', 'failed', 'waiting', 'paused'].map((ink) => [ink, ink + '-tint'])
    .concat(['text', 'muted', 'accent'].flatMap((ink) => [[ink, 'page'], [ink, 'card'], [ink, 'raised']]));
  return pairs.map((pair) => Math.max(...pair.map(light)) / Math.min(...pair.map(light)));
}"""


def test_both_themes_have_enough_contrast_and_apply_to_the_graph(dashboard, api):
    stack = api.create(template({"a": fake_resource()}))
    dashboard.page.emulate_media(color_scheme="dark")
    page = dashboard.open(stack)
    dashboard.expect_nodes(a="complete")
    node_colour_script = f"{CYTOSCAPE}.nodes()[0].style('color')"
    dark_colour, dark_contrasts = page.evaluate(node_colour_script), page.evaluate(CONTRAST_RATIOS_SCRIPT)

    page.get_by_role("button", name="Light theme").click()

    assert page.evaluate(node_colour_script) != dark_colour
    assert min(dark_contrasts + page.evaluate(CONTRAST_RATIOS_SCRIPT)) >= 4.5
    page.reload()
    expect(page.locator("html")).to_have_attribute("data-theme", "light")
