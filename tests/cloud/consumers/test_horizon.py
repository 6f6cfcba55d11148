"""Horizon with heat-dashboard, unmodified, in Chromium."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from stoker_cli.local.processes import free_port
from tests.cloud.rig.config import AUTH_URL, PASSWORD
from tests.support.browser import chromium
from tests.support.client import template
from tests.support.waiting import eventually

SECRET = "open-sesame-42"
TEMPLATE = template(
    {
        "net": {"type": "Site::Network", "properties": {"name": {"get_param": "name"}}},
        "vault": {
            "type": "OS::Heat::Value",
            "properties": {"value": {"get_param": "key"}},
            "depends_on": "net",
        },
    },
    parameters={"name": {"type": "string"}, "key": {"type": "string", "hidden": True}},
)
ENVIRONMENT = {"resource_registry": {"Site::Network": "OS::Neutron::Net"}, "parameters": {"name": "first"}}


@pytest.fixture
def horizon(consumers, tmp_path):
    """The URL of a Horizon with heat-dashboard's panels, enabled as its installation guide says."""
    (packages,) = consumers.glob("lib/python*/site-packages")
    for panel in (packages / "heat_dashboard/enabled").glob("_16[1-4]*.py"):
        shutil.copy(panel, packages / "openstack_dashboard/local/enabled")
    local = packages / "openstack_dashboard/local"
    shutil.copy(Path(__file__).with_name("horizon_settings.py"), local / "local_settings.py")
    static, address = consumers / "static", f"127.0.0.1:{free_port()}"
    environ = {"PATH": os.environ["PATH"], "PYTHONPATH": str(local.parent), "HORIZON_STATIC": str(static)}
    environ |= {"DJANGO_SETTINGS_MODULE": "openstack_dashboard.settings", "HORIZON_KEYSTONE": AUTH_URL}
    manage = consumers / "bin/django-admin"

    def answers():
        try:
            return httpx.get(f"http://{address}/auth/login/", trust_env=False, timeout=60).is_success
        except httpx.ConnectError:
            return False

    with (tmp_path / "horizon.log").open("wb") as log:
        options = {"env": environ, "stdout": log, "stderr": log, "cwd": tmp_path}
        if not (static / "dashboard/manifest.json").exists():
            subprocess.run([manage, "collectstatic", "--noinput"], check=True, **options)
            subprocess.run([manage, "compress", "--force"], check=True, **options)
        with subprocess.Popen(
            [manage, "runserver", "--insecure", "--noreload", address], **options
        ) as server:
            try:
                eventually(answers, timeout=300)
                yield f"http://{address}"
            finally:
                server.terminate()


def submit_files(page, folder, content):
    for name, document in (("template", content), ("environment", ENVIRONMENT)):
        (path := folder / f"{name}.yaml").write_text(json.dumps(document))
        page.locator(f"#id_{name}_upload").set_input_files(path)
    page.get_by_role("button", name="Next").click()


def submit_parameters(page, button, **fields):
    for name, value in (fields | {"password": PASSWORD, "__param_key": SECRET}).items():
        page.locator(f"#id_{name}").fill(value)
    page.get_by_role("button", name=button, exact=True).click()
    page.wait_for_url("**/project/stacks/")


def test_a_stack_is_created_viewed_updated_and_deleted(horizon, api, project, tmp_path):
    def network_names():
        return [net.name for net in project.network.networks(project_id=project.id)]

    with chromium() as browser:
        page = browser.new_page()
        page.set_default_timeout(120_000)
        expect.set_options(timeout=120_000)
        page.goto(f"{horizon}/auth/login/?next=/project/stacks/select_template")
        page.locator("#id_username").fill(project.name)
        page.locator("#id_password").fill(PASSWORD)
        page.locator("#loginBtn").click()

        submit_files(page, tmp_path, TEMPLATE)
        expect(page.locator("#id___param_key")).to_have_attribute("type", "password")
        expect(page.locator("#id___param_name")).to_have_value("first")
        submit_parameters(page, "Launch", stack_name="shop")
        expect(page.get_by_role("cell", name="Create Complete")).to_be_visible()
        assert network_names() == ["first"]

        page.get_by_role("link", name="shop", exact=True).click()
        expect(page.locator("#heat_resource_topology g.node")).to_have_count(2)
        expect(page.locator("#heat_resource_topology line.link")).to_have_count(1)
        for tab, text in (
            ("Overview", "******"),
            ("Resources", "Site::Network"),
            ("Events", "Create Complete"),
        ):
            page.locator("#stack_details").get_by_role("link", name=tab).click()
            expect(page.locator(".tab-pane.active")).to_contain_text(text)
            assert SECRET not in page.content()

        stack_id = api.show("/stacks/shop")["id"]
        page.goto(f"{horizon}/project/stacks/{stack_id}/change_template")
        submit_files(page, tmp_path, TEMPLATE | {"description": "The second release"})
        submit_parameters(page, "Update", __param_name="second")
        expect(page.get_by_role("cell", name="Update Complete")).to_be_visible()
        assert network_names() == ["second"]

        page.locator("tbody label").first.click()
        page.get_by_role("button", name="Delete Stacks").click()
        page.locator(".modal-footer .btn-danger").click()
        eventually(lambda: api.show(f"/stacks/shop/{stack_id}")["stack_status"] == "DELETE_COMPLETE")
        expect(page.get_by_role("link", name="shop", exact=True)).to_have_count(0)
    assert project.objects() == {}
