"""The operator's limits and allow-lists, and malformed requests."""

import json
import socket
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from stoker_api.workers.context import load_worker_config
from stoker_api.workers.template_url import is_allowed
from stoker_runtime.settings import SettingsError
from tests.api.helpers import assert_error, echo_template
from tests.support.client import template
from tests.support.servers import new_database
from tests.support.stokers import in_process, make_settings
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def template_server(tmp_path_factory):
    """A web server with `shared/a.yaml` and `private.yaml`; it records the requested paths."""
    folder, requested_paths = tmp_path_factory.mktemp("template_server"), []
    (folder / "shared/folder").mkdir(parents=True)
    for name in ("shared/a.yaml", "private.yaml"):
        (folder / name).write_text(json.dumps(echo_template()))

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requested_paths.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        server.url, server.requested_paths = f"http://127.0.0.1:{server.server_port}", requested_paths
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def limited_stoker(postgres_url, template_server, tmp_path_factory):
    """An API without the other services, with low limits and a global environment."""
    site = tmp_path_factory.mktemp("site")
    (site / "site.yaml").write_text("resource_registry: {Site::Echo: echo.yaml}")
    (site / "echo.yaml").write_text(json.dumps(echo_template()))
    settings = {
        "max_request_bytes": 10_000,
        "max_signal_bytes": 2000,
        "max_stacks_per_project": 2,
        "template_sources": (f"{template_server.url}/shared",),
        "global_environment": (str(site / "site.yaml"),),
    }
    with new_database(postgres_url) as url, in_process(url, ("api",), **settings) as stoker:
        yield stoker


def test_a_body_over_the_limit_is_refused_with_or_without_a_length(limited_stoker):
    for body in (b" " * 10_001, iter([b" " * 6000] * 2)):
        assert (
            assert_error(limited_stoker.api.post("/stacks", content=body), 400, "10000")["type"]
            == "RequestLimitExceeded"
        )
    assert_error(limited_stoker.api.post("/software_configs", json={"config": "x" * 2000}), 400, "2000")


def test_a_project_has_a_limit_of_stacks(limited_stoker):
    with limited_stoker.client("crowded") as api:
        api.create(template())
        api.create(template())
        assert_error(
            api.post("/stacks", json={"stack_name": "third", "template": template()}), 400, "2 stacks"
        )


def test_a_type_whose_pool_has_no_executor_is_refused_in_a_nested_template(limited_stoker):
    child = template({"f": {"type": "Stoker::Local::Directory", "properties": {"path": "/nowhere"}}})
    body = {"template": template({"child": {"type": "child.yaml"}}), "files": {"child.yaml": child}}
    for path in ("/stacks", "/validate"):
        assert_error(
            limited_stoker.api.post(path, json=body | {"stack_name": "s"}), 400, "child.yaml", 'pool "local"'
        )
    assert limited_stoker.api.request_json("GET", "/resource_types", name="Stoker::Local") == {
        "resource_types": []
    }


def test_the_global_environment_applies_to_a_stack_but_is_not_shown(limited_stoker):
    stack = limited_stoker.api.create(template({"a": {"type": "Site::Echo"}}))
    assert "Site::Echo" not in limited_stoker.api.get(f"{stack}/environment").text
    with pytest.raises(SettingsError, match=r"missing\.yaml"):
        load_worker_config(make_settings(global_environment=("missing.yaml",)))


def test_a_template_is_fetched_only_from_an_allowed_source(limited_stoker, stoker, template_server):
    def fetch(api, path):
        return api.post("/validate", json={"template_url": template_server.url + path})

    assert "value" in fetch(limited_stoker.api, "/shared/a.yaml").json()["Parameters"]
    assert_error(fetch(limited_stoker.api, "/shared/folder"), 400, "301")
    assert_error(fetch(limited_stoker.api, "/shared/../private.yaml"), 400, "STOKER_TEMPLATE_SOURCES")
    assert_error(fetch(stoker.api, "/shared/a.yaml"), 400, "STOKER_TEMPLATE_SOURCES")
    assert template_server.requested_paths == ["/shared/a.yaml", "/shared/folder"]


@pytest.mark.parametrize(
    "url",
    [
        "https://a.example/shared-not/x",
        "https://a.example/shared/%2e%2e/x",
        "https://a.example/shared/%252e%252e/x",
        "https://a.example.b.example/shared/x",
        "https://a.example@b.example/shared/x",
        "https://a.example:8443/shared/x",
        "http://a.example/shared/x",
        "https://[a.example/shared/x",
    ],
)
def test_a_url_that_only_resembles_a_source_is_not_allowed(url):
    assert is_allowed("https://a.example/shared/x", ["https://a.example/shared"])
    assert not is_allowed(url, ["https://a.example/shared"])


@pytest.mark.parametrize(
    "body",
    [
        b"", b"{", b"[]", b"null", b"\xff\xfe\xfd", b"[" * 100_000, b"1" * 5000,
        b'{"\\ud800": 1, "inputs": 1}',
        b'{"inputs": 1, "stack_name": "\\ud800", "tags": ["\\ud800"], "timeout_mins": "\\ud800"}',
        b'{"stack_name": "s", "template": {"heat_template_version": NaN}, "name": NaN}',
        b'{"stack_name": "s", "template": {"a": ' + b"[" * 500 + b"]" * 500 + b"}}",
    ],
    ids=lambda body: repr(body[:20]),
)  # fmt: skip
def test_a_malformed_body_gets_a_400(api, body):
    for path in ("/stacks", "/validate", "/stacks/preview", "/software_deployments"):
        assert_error(api.post(path, content=body), 400)


def test_a_wrong_method_is_refused_in_heats_form(api):
    assert_error(api.delete("/validate"), 405, "DELETE")


def test_oversized_headers_get_a_400(limited_stoker):
    with socket.create_connection(("127.0.0.1", limited_stoker.settings.port), timeout=60) as client:
        client.sendall(b"GET / HTTP/1.1\r\nX: " + b"x" * 128 * 1024)
        assert client.recv(1000).startswith(b"HTTP/1.1 400")


def test_the_date_header_is_kept_current(api):
    first = api.get("/stacks").headers["Date"]
    assert eventually(lambda: api.get("/stacks").headers["Date"] != first)


def test_a_template_url_in_a_template_is_fetched_only_from_an_allowed_source(limited_stoker, template_server):
    def nesting(path):
        properties = {"TemplateURL": f"{template_server.url}/{path}", "Parameters": {"value": "hi"}}
        return {
            "template": template({"it": {"type": "AWS::CloudFormation::Stack", "properties": properties}})
        }

    assert limited_stoker.api.post("/validate", json=nesting("shared/a.yaml")).status_code == 200
    assert_error(limited_stoker.api.post("/validate", json=nesting("private.yaml")), 400, "was not found")
    assert "/private.yaml" not in template_server.requested_paths
