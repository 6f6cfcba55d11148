"""Who may call what: every route of the OpenAPI document, and tokens from a plug-in."""

import re
from typing import ClassVar

import httpx
import pytest

from stoker_api import service
from tests.api.parts import echo, made, refused
from tests.support.client import Client
from tests.support.servers import sql, unique_name

OPEN = {("GET", "/"), ("GET", "/v1")}
READS_FOR_MEMBERS = re.compile(r"/export$|/software_configs/{|/software_deployments")
FOR_ADMINS = re.compile(r"/(services|cluster)$")


@pytest.fixture
def routes(stoker, api):
    """Method, pattern and URL of each; the URLs name a real stack of `api`'s project."""
    _, _, name, id = made(api).split("/")
    values = {"project": api.project, "stack_name": name, "stack_id": id, "root_id": id, "resource_name": "a"}
    paths = api.get(f"{stoker.root_url}/openapi.json").json()["paths"]
    found = [
        (method.upper(), path, stoker.root_url + re.sub(r"{(\w+)}", lambda m: values.get(m[1], "1"), path))
        for path, operations in paths.items()
        for method in operations
    ]
    assert len(found) > 60
    yield [route for route in found if route[:2] not in OPEN]
    assert len(api.events(f"/stacks/{name}/{id}")) == 4, "a refused request changed the stack"


def status(client, method, url):
    with client.stream(method, url, json={}, follow_redirects=False) as answer:
        return answer.status_code


@pytest.mark.parametrize("headers", [{}, {"X-Auth-Token": "stk_wrong"}, {"X-Auth-Token": b"\xff"}])
def test_no_route_answers_without_a_good_token(routes, headers):
    with httpx.Client(headers=headers, trust_env=False) as stranger:
        for method, path, url in routes:
            refused(stranger.request(method, url, json={}), 403 if path.startswith("/signed/") else 401)


def test_a_reader_reads_and_does_nothing_else(routes, reader):
    for method, path, url in routes:
        reads = method == "GET" or path.endswith("/validate")
        barred = READS_FOR_MEMBERS.search(path) or FOR_ADMINS.search(path) or path.startswith("/signed/")
        found = status(reader, method, url)
        assert found in ((200, 302, 400, 404) if reads and not barred else (403,)), (method, path)


def test_another_projects_token_reaches_nothing(stoker, api, routes):
    with stoker.client(unique_name()) as other:
        for method, path, url in routes:
            if path != "/whoami":
                assert status(other, method, url) == 403, (method, path)
            if "{stack_name}" in path:
                assert status(other, method, url.replace(api.url, other.url)) == 404, (method, path)
        assert other.request_json("GET", "/stacks", show_deleted=True, show_nested=True) == {"stacks": []}


def test_only_an_admin_sees_the_services_or_other_projects(stoker, api):
    stack = made(api)
    refused(api.get("/services"), 403, "admin")
    up = {
        row["binary"]
        for row in stoker.api.request_json("GET", "/services")["services"]
        if row["status"] == "up"
    }
    assert {"stoker-api", "stoker-executor", "stoker-planner"} <= up
    assert stoker.api.show(api.url + stack)["stack_status"] == "CREATE_COMPLETE"


def test_a_token_is_stored_hashed_and_can_expire(stoker, api):
    url = stoker.settings.database_url
    assert api.get(f"{stoker.root_url}/whoami").json()["project"] == api.project
    assert api.token[4:] not in str(sql(url, "SELECT tokens::text FROM tokens"))
    sql(url, "UPDATE tokens SET expires_at = epoch() WHERE project = $1", api.project)
    refused(api.get("/stacks"), 401, "expired")


class Directory:
    """A token is ROLE@PROJECT."""

    asked: ClassVar[list] = []

    async def authenticate(self, token):
        role, _, project = token.partition("@")
        if role == "down":
            raise ConnectionError
        return {"project": project, "user": "ada", "roles": [role]} if project else None

    async def credentials(self, token, stored):
        self.asked.append(stored)
        return {"trust": len(self.asked)}


def test_a_plug_in_vouches_for_tokens_and_stores_credentials(make_stoker, monkeypatch):
    monkeypatch.setattr(service, "load_authenticators", lambda: [Directory()])
    url = make_stoker(services=("api",)).root_url + "/v1/blue"
    for token, expected in {"what": 401, "guest@blue": 403, "member@red": 403, "down@blue": 503}.items():
        with Client(url, token) as api:
            refused(api.get("/stacks"), expected)

    with Client(url, "member@blue") as api:
        stack = api.create(echo())
        api.update(stack, echo())
        api.delete_stack(stack)

        assert api.show(stack)["stack_owner"] == "ada"
    assert Directory.asked == [None, {"trust": 1}, {"trust": 2}]
