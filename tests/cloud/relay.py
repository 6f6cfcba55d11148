"""Stands between Stoker and the cloud's services, so that a test can act at the worst moment."""

import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from tests.cloud.rig.seed import CATALOG


class Relay(ThreadingHTTPServer):
    """`before_answering(kind of change)` runs once the cloud has accepted a change."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.before_answering = lambda change: None
        self.upstream = httpx.Client(timeout=300, trust_env=False)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def overrides(self):
        """For an entry of `clouds.yaml`."""
        root = f"http://127.0.0.1:{self.server_port}"
        return {
            f"{kind.replace('-', '_')}_endpoint_override": f"{root}/{kind}{httpx.URL(url).path.rstrip('/')}"
            for kind, url in CATALOG.items()
        }


class _Handler(BaseHTTPRequestHandler):
    def relay(self):
        _, kind, path = self.path.split("/", 2)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {key: value for key, value in self.headers.items() if key.lower() != "host"}
        url = httpx.URL(CATALOG[kind]).join(f"/{path}")
        answer = self.server.upstream.request(self.command, url, content=body, headers=headers)
        if self.command != "GET" and answer.is_success:
            self.server.before_answering(f"{self.command} {re.sub(r'[0-9a-f-]{32,36}', 'ID', path)}")
        with suppress(OSError):
            self.send_response(answer.status_code)
            self.send_header("Content-Length", str(len(answer.content)))
            self.end_headers()
            self.wfile.write(answer.content)

    do_GET = do_POST = do_PUT = do_DELETE = relay

    def log_message(self, *_):
        pass
