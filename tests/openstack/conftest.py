"""Fixtures for the tests that need no real cloud."""

import json
import threading

import pytest

from stoker_openstack.client import CloudClient
from stoker_openstack.connection import shared_connection
from stoker_openstack.orchestration import remote_context
from tests.openstack.fixed_cloud import SERVICES, FixedCloud


async def _own_cloud(own, context):
    """Return a client for a remote stack in the same cloud. The real function needs a Keystone token."""
    return CloudClient(own.connection)


@pytest.fixture
def cloud(tmp_path, monkeypatch):
    """A server with fixed answers, set as the endpoint of each service."""
    with FixedCloud() as server:
        root = f"http://127.0.0.1:{server.server_port}"
        entry = {f"{name.replace('-', '_')}_endpoint_override": f"{root}/{name}/v1" for name in SERVICES}
        file = tmp_path / "fixed.yaml"
        file.write_text(json.dumps({"clouds": {"fixed": entry | {"auth_type": "none"}}}))
        monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(file))
        monkeypatch.setenv("OS_CLOUD", "fixed")
        monkeypatch.delenv("STOKER_KEYSTONE_CLOUD", raising=False)
        monkeypatch.setattr(remote_context, "remote_client", _own_cloud)
        shared_connection.cache_clear()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()
        shared_connection.cache_clear()
