"""An HTTP proxy between Stoker and the cloud, so that a test can act before Stoker sees a response."""

import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from tests.cloud.rig.seed import CATALOG


class CloudProxy(ThreadingHTTPServer):
    """Forwards requests to the cloud's services.

    After the cloud has accepted a change, it calls `before_response` with the method and path, as in `DELETE
    v2.1/servers/ID`. Before it forwards a change, it calls `before_request` with the method and whole path.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.before_response = lambda change: None
        self.before_request = lambda method, path: None
        self.is_down = False
        """While this is set, every request gets a 503."""
        self.upstream = httpx.Client(timeout=300, trust_env=False)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def overrides(self):
        """Return the `clouds.yaml` keys that send each service's requests through the proxy."""
        root = f"http://127.0.0.1:{self.server_port}"
        return {
            f"{kind.replace('-', '_')}_endpoint_override": f"{root}/{kind}{httpx.URL(url).path.rstrip('/')}"
            for kind, url in CATALOG.items()
        }


class _Handler(BaseHTTPRequestHandler):
    def forward(self):
        _, kind, path = self.path.split("/", 2)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {key: value for key, value in self.headers.items() if key.lower() != "host"}
        url = httpx.URL(CATALOG[kind]).join(f"/{path}")
        if self.server.is_down:
            return self.send_error(503)
        if self.command != "GET":
            self.server.before_request(self.command, path)
        response = self.server.upstream.request(self.command, url, content=body, headers=headers)
        if self.command != "GET" and response.is_success:
            self.server.before_response(f"{self.command} {re.sub(r'[0-9a-f-]{32,36}', 'ID', path)}")
        with suppress(OSError):
            self.send_response(response.status_code)
            self.send_header("Content-Length", str(len(response.content)))
            self.end_headers()
            self.wfile.write(response.content)

    do_GET = do_POST = do_PUT = do_DELETE = forward

    def log_message(self, *_):
        pass
