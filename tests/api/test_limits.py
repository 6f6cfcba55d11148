"""What the operator limits or allows, and bodies that no client should send."""

import json
import socket
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from stoker_api.workers.context import load_worker_config
from stoker_api.workers.template_url import is_allowed
from stoker_runtime.settings import SettingsError
from tests.api.parts import echo, refused
from tests.support.client import template
from tests.support.servers import new_database
from tests.support.stokers import in_process, make_settings
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """A web server with `shared/a.yaml` and `private.yaml`; `asked` lists the paths that it was asked for."""
    folder, asked = tmp_path_factory.mktemp("library"), []
    (folder / "shared/folder").mkdir(parents=True)
    for name in ("shared/a.yaml", "private.yaml"):
        (folder / name).write_text(json.dumps(echo()))

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        server.url, server.asked = f"http://127.0.0.1:{server.server_port}", asked
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def strict(postgres_url, library, tmp_path_factory):
    """An API alone, with low limits and a global environment."""
    site = tmp_path_factory.mktemp("site")
    (site / "site.yaml").write_text("resource_registry: {Site::Echo: echo.yaml}")
    (site / "echo.yaml").write_text(json.dumps(echo()))
    settings = {
        "max_request_bytes": 10_000,
        "max_signal_bytes": 2000,
        "max_stacks_per_project": 2,
        "template_sources": (f"{library.url}/shared",),
        "global_environment": (str(site / "site.yaml"),),
    }
    with new_database(postgres_url) as url, in_process(url, ("api",), **settings) as stoker:
        yield stoker


def test_a_body_over_the_limit_is_refused_with_or_without_a_length(strict):
    for body in (b" " * 10_001, iter([b" " * 6000] * 2)):
        assert (
            refused(strict.api.post("/stacks", content=body), 400, "10000")["type"] == "RequestLimitExceeded"
        )
    refused(strict.api.post("/software_configs", json={"config": "x" * 2000}), 400, "2000")


def test_a_project_has_a_limit_of_stacks(strict):
    with strict.client("crowded") as api:
        api.create(template())
        api.create(template())
        refused(api.post("/stacks", json={"stack_name": "third", "template": template()}), 400, "2 stacks")


def test_a_type_whose_pool_is_off_is_refused_wherever_it_is(strict):
    child = template({"f": {"type": "Stoker::Local::Directory", "properties": {"path": "/nowhere"}}})
    body = {"template": template({"child": {"type": "child.yaml"}}), "files": {"child.yaml": child}}
    for path in ("/stacks", "/validate"):
        refused(strict.api.post(path, json=body | {"stack_name": "s"}), 400, "child.yaml", 'pool "local"')
    assert strict.api.request_json("GET", "/resource_types", name="Stoker::Local") == {"resource_types": []}


def test_the_global_environment_lies_under_every_stack(strict):
    stack = strict.api.create(template({"a": {"type": "Site::Echo"}}))
    assert "Site::Echo" not in strict.api.get(f"{stack}/environment").text
    with pytest.raises(SettingsError, match=r"missing\.yaml"):
        load_worker_config(make_settings(global_environment=("missing.yaml",)))


def test_a_template_is_fetched_only_from_an_allowed_source(strict, stoker, library):
    def fetch(api, path):
        return api.post("/validate", json={"template_url": library.url + path})

    assert "value" in fetch(strict.api, "/shared/a.yaml").json()["Parameters"]
    refused(fetch(strict.api, "/shared/folder"), 400, "301")
    refused(fetch(strict.api, "/shared/../private.yaml"), 400, "STOKER_TEMPLATE_SOURCES")
    refused(fetch(stoker.api, "/shared/a.yaml"), 400, "STOKER_TEMPLATE_SOURCES")
    assert library.asked == ["/shared/a.yaml", "/shared/folder"]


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
def test_a_broken_body_gets_a_400(api, body):
    for path in ("/stacks", "/validate", "/stacks/preview", "/software_deployments"):
        refused(api.post(path, content=body), 400)


def test_a_wrong_method_is_refused_in_heats_form(api):
    refused(api.delete("/validate"), 405, "DELETE")


def test_headers_cannot_grow_without_end(strict):
    with socket.create_connection(("127.0.0.1", strict.settings.port), timeout=60) as client:
        client.sendall(b"GET / HTTP/1.1\r\nX: " + b"x" * 128 * 1024)
        assert client.recv(1000).startswith(b"HTTP/1.1 400")


def test_the_date_of_an_answer_moves_on(api):
    first = api.get("/stacks").headers["Date"]
    assert eventually(lambda: api.get("/stacks").headers["Date"] != first)
