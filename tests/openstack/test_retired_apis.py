"""The conformance suite for the types whose APIs Neutron has dropped: FWaaS v1, and NSX's network gateways.

The stand-in takes only the fields of neutron-lib's last `firewall` definition, and of the NSX plug-in's.
"""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from stoker_openstack.conformance import Example, Prerequisite, Suite
from stoker_openstack.connection import shared_connection

COMMON = {"name": "", "description": "", "shared": False}
ENDS = dict.fromkeys(("source_ip_address", "destination_ip_address", "source_port", "destination_port"))
FIELDS = {
    "fw/firewall_rules": COMMON
    | ENDS
    | {"protocol": None, "ip_version": 4, "action": "deny", "enabled": True},
    "fw/firewall_policies": COMMON | {"firewall_rules": [], "audited": False},
    "fw/firewalls": COMMON | {"admin_state_up": True, "firewall_policy_id": None, "router_ids": []},
    "network-gateways": {"name": "", "devices": []},
}
"""The writable fields of each collection, with their defaults."""


class Neutron(BaseHTTPRequestHandler):
    """Keeps objects in `server.objects`, by path."""

    def respond(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        try:
            status, answer = self.answer(urlsplit(self.path).path.removeprefix("/v2.0/"), body)
        except AssertionError as error:
            status, answer = 400, {"message": str(error)}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def answer(self, path, body):
        objects, (parent, _, last) = self.server.objects, path.rpartition("/")
        if last in ("connect_network", "disconnect_network"):
            return self.connect(objects[parent]["ports"], last, **body)
        collection = path if path in FIELDS else parent
        plural = collection.removeprefix("fw/").replace("-", "_")
        singular = plural.replace("ies", "y").removesuffix("s")
        if self.command in ("POST", "PUT"):
            assert body[singular].keys() <= FIELDS[collection].keys()
            assert body[singular].get("protocol") in (None, "tcp", "udp", "icmp")
        if self.command == "POST":
            path = f"{path}/{(identifier := str(uuid.uuid4()))}"
            objects[path] = FIELDS[collection] | {"id": identifier, "status": "ACTIVE", "ports": []}
        elif path in FIELDS:
            return 200, {plural: [each for key, each in objects.items() if key.startswith(f"{path}/")]}
        elif path not in objects:
            return 404, {}
        elif self.command == "DELETE":
            assert not objects.pop(path)["ports"], "the gateway is in use"
            return 200, {}
        objects[path] |= body.get(singular, {})
        return 200, {singular: objects[path]}

    def connect(self, ports, action, network_id, segmentation_type, segmentation_id):
        port = {
            "port_id": network_id,
            "segmentation_type": segmentation_type,
            "segmentation_id": segmentation_id,
        }
        assert (port in ports) == (action == "disconnect_network")
        (ports.remove if port in ports else ports.append)(port)
        self.server.objects[f"ports/{network_id}"] = {"network_id": network_id}
        return 200, {}

    do_GET = do_POST = do_PUT = do_DELETE = respond

    def log_message(self, *_):
        pass


@pytest.fixture
def suite(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Neutron) as server:
        server.objects = {}
        entry = {"auth_type": "none", "network_endpoint_override": f"http://127.0.0.1:{server.server_port}"}
        (tmp_path / "clouds.yaml").write_text(json.dumps({"clouds": {"retired": entry}}))
        monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(tmp_path / "clouds.yaml"))
        monkeypatch.setenv("OS_CLOUD", "retired")
        shared_connection.cache_clear()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            with Suite(timeout=30) as running:
                yield running
        finally:
            server.shutdown()
            shared_connection.cache_clear()


def policy():
    return Prerequisite("OS::Neutron::FirewallPolicy")


LABELS = {"name": "other", "description": "mine", "shared": True}
EXAMPLES = [
    Example(
        "OS::Neutron::FirewallRule",
        updates=LABELS
        | {"action": "allow", "protocol": "tcp", "ip_version": 6, "enabled": False}
        | {key: "80:90" if key.endswith("port") else "fd00::/8" for key in ENDS},
    ),
    Example(
        "OS::Neutron::FirewallPolicy",
        updates=LABELS | {"audited": True, "firewall_rules": [Prerequisite("OS::Neutron::FirewallRule")]},
    ),
    Example(
        "OS::Neutron::Firewall",
        {"firewall_policy_id": policy(), "shared": False},
        updates=LABELS
        | {"firewall_policy_id": policy(), "admin_state_up": False, "value_specs": {"router_ids": ["r1"]}},
        unobserved=["value_specs"],
    ),
    Example(
        "OS::Neutron::NetworkGateway",
        {
            "devices": [{"id": "d1", "interface_name": "eth0"}],
            "connections": [{"network": str(uuid.uuid4())}],
        },
        updates={
            "name": "other",
            "connections": [
                {"network": str(uuid.uuid4()), "segmentation_type": "vlan", "segmentation_id": 7}
            ],
        },
    ),
]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda each: each.type)
def test_conformance(suite, example):
    suite.check(example)
