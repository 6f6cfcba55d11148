"""How the types handle error responses. A scripted server replaces Neutron, which will not fail on demand."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from stoker_openstack.connection import shared_connection
from stoker_openstack.nova.addresses import address_attributes
from stoker_openstack.stages import BACK_OFF_SECONDS, build_context
from stoker_resources.contract import ActionFailed, Checkpoint, Done
from tests.resources.driver import StackDriver

NET = {"network": {"id": "n1", "name": "lan", "status": "ACTIVE", "tags": []}}
NO_NETWORKS = {"networks": []}


def neutron_error(message):
    return {"NeutronError": {"message": message}}


class ScriptedHandler(BaseHTTPRequestHandler):
    """Responds with the next `(status, body)` of `server.script`, and logs to `server.requests`."""

    def respond(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(f"{self.command} {self.path}")
        status, body = self.server.script.pop(0)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_GET = do_POST = do_DELETE = respond

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def clouds(tmp_path, monkeypatch):
    """An empty `clouds.yaml`, so that no test finds real credentials."""
    file = tmp_path / "clouds.yaml"
    file.write_text("clouds: {}")
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(file))
    shared_connection.cache_clear()
    yield file
    shared_connection.cache_clear()


@pytest.fixture
def neutron(clouds, monkeypatch):
    """The scripted server, set as the cloud's network endpoint."""
    with ThreadingHTTPServer(("127.0.0.1", 0), ScriptedHandler) as server:
        server.script, server.requests = [], []
        entry = {"auth_type": "none", "network_endpoint_override": f"http://127.0.0.1:{server.server_port}"}
        clouds.write_text(json.dumps({"clouds": {"scripted": entry}}))
        monkeypatch.setenv("OS_CLOUD", "scripted")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def net():
    return StackDriver().define("OS::Neutron::Net")


@pytest.mark.parametrize("status", [409, 429])
async def test_a_refused_create_backs_off_and_then_succeeds(neutron, net, status):
    neutron.script = [
        (status, neutron_error("busy")),
        (200, NO_NETWORKS),
        (status, neutron_error("busy")),
        (200, NO_NETWORKS),
        (201, NET),
    ]
    neutron.script += [(200, NET)]
    delays = [(await net.start("create")).delay, (await net.poll()).delay]
    assert delays == list(BACK_OFF_SECONDS[:2])
    assert isinstance(await net.poll(), Done)
    assert net.id == "n1"


async def test_a_transient_error_that_persists_fails_with_the_clouds_message(neutron, net):
    net.call.physical_id = "n1"
    neutron.script = [(503, neutron_error("in maintenance"))] * (len(BACK_OFF_SECONDS) + 1)
    await net.start("delete")
    with pytest.raises(ActionFailed, match="answered 503 to DELETE /networks/n1: in maintenance") as failure:
        while isinstance(await net.poll(), Checkpoint):
            pass
    assert (failure.value.retry, neutron.script) == (False, [])


async def test_a_create_that_may_have_happened_is_looked_for_before_it_is_repeated(neutron, net):
    neutron.script = [(502, "Bad gateway")]
    with pytest.raises(ActionFailed) as failure:
        await net.start("create")
    assert failure.value.retry

    created = {"networks": [{"id": "n1", "description": f"stoker:{net.call.token}"}]}
    neutron.script, net.call.attempt = [(200, created), (200, NET)], 2
    assert (await net.retry()).physical_id == "n1"
    assert [line for line in neutron.requests if line.startswith("POST")] == ["POST /v2.0/networks"]


async def test_a_quota_error_is_final_though_it_is_a_409(neutron, net):
    neutron.script = [(409, neutron_error("Quota exceeded for resources: ['network']."))]
    with pytest.raises(ActionFailed, match="Quota exceeded") as failure:
        await net.start("create")
    assert not failure.value.retry


async def test_a_delete_of_what_is_missing_succeeds_and_an_id_stays_one_segment_of_the_path(neutron, net):
    net.call.physical_id = "../ports/p?x"
    neutron.script = [(404, neutron_error("not found"))]
    assert isinstance(await net.start("delete"), Done)
    assert neutron.requests == ["DELETE /v2.0/networks/..%2Fports%2Fp%3Fx"]


async def test_a_list_continues_from_the_marker_and_stays_on_its_own_host(neutron, net):
    link = {"rel": "next", "href": "http://127.0.0.1:1/v2.0/networks?marker=n1"}
    pages = [[{"id": name, "description": f"stoker:{net.call.token}"}] for name in ("n1", "n2")]
    neutron.script = [(200, {"networks": pages[0], "networks_links": [link]}), (200, {"networks": pages[1]})]
    assert await net.find() == ["n1", "n2"]
    assert "marker=n1" in neutron.requests[1]


async def test_without_credentials_a_create_says_what_to_set_and_leaves_nothing_to_delete(net):
    with pytest.raises(ActionFailed, match="OS_CLOUD"):
        await net.start("create")
    assert await net.find() == []


async def test_without_the_extra_a_create_says_what_to_install(net, monkeypatch):
    monkeypatch.setitem(sys.modules, "openstack.config", None)
    with pytest.raises(ActionFailed, match=r"stoker\[openstack\]"):
        await net.start("create")


async def test_a_neutron_with_no_l3_plug_in_serves_servers_and_says_which_call_it_lacks(neutron, net):
    port = {
        "id": "p1",
        "mac_address": "m",
        "network_id": "n1",
        "fixed_ips": [{"subnet_id": "s1", "ip_address": "10.0.0.5"}],
    }
    missing = (404, neutron_error("The resource could not be found."))
    neutron.script = [(200, {"ports": [port]}), missing, (200, {"subnet": {"id": "s1"}}), (200, NET)]
    attributes = await address_attributes(await build_context(net.call), {"id": "server", "addresses": {}})
    assert attributes["networks"] == {"lan": ["10.0.0.5"], "n1": ["10.0.0.5"]}
    assert neutron.requests[1].startswith("GET /v2.0/floatingips")

    neutron.script = [missing]
    with pytest.raises(ActionFailed, match="answered 404 to POST /routers"):
        await StackDriver().add("OS::Neutron::Router")
