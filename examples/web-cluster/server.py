"""A web server that says who it is. It needs a free seat to start, as a machine needs quota."""

import fcntl
import os
import signal
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT = int(os.environ["PORT"])


class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        body = f"release {os.environ['RELEASE']} from 127.0.0.1:{PORT}\n".encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def take_a_seat():
    """A seat is a lock on one byte of a file, so it is free again when this process ends."""
    seats = os.open("seats", os.O_WRONLY | os.O_CREAT)
    quota = int(Path("quota").read_text())
    for seat in range(quota):
        try:
            return fcntl.lockf(seats, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, seat)
        except OSError:
            continue
    sys.exit(f"quota exceeded: there is room for {quota} servers")


take_a_seat()
with ThreadingHTTPServer(("127.0.0.1", PORT), Page) as server:
    server.daemon_threads = False  # Requests that are under way finish before the process ends.
    signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=server.shutdown).start())
    server.serve_forever(poll_interval=0.1)
