"""A stand-in for Neutron, Cinder and the frozen plug-in's provider, on loopback.

It is not a real cloud: it knows only the few calls that networks, volumes, backups and the plug-in's things
need. Its objects are part of a release's fixture, so that a checkpoint finds the object that it names.
"""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

_READY = {"volumes": "available", "backups": "available"}
_CINDER_BUSY = {"create": "creating", "os-extend": "extending", "delete": "deleting"}
_DEFAULTS = {
    "networks": {"tags": []},
    "volumes": {"description": None, "attachments": []},
}


class Cloud:
    """Objects whose actions end at once, unless a rule says otherwise.

    Each rule set holds strings of the form "ACTION:NAME", such as "create:web".
    """

    def __init__(self, objects=()):
        self.objects = {item["id"]: item for item in objects}
        self.held = set()
        """Actions that stay in progress."""
        self.failing = set()
        """Actions that end in an error."""
        self.duplicated = set()
        """Creates that add two objects, and then respond with an error."""
        self.interrupted = set()
        """Creates that add one object, and then respond with an error that names the object."""
        self.unanswered = set()
        """Creates that add one object, and get no response until the server closes."""
        self.waiting = set()
        """The held and unanswered actions that a client has run into."""
        self.writes = []
        """Each action that was requested, in the form of a rule."""
        self._lock = threading.Lock()
        self._closing = threading.Event()

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.cloud = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def named(self, name):
        with self._lock:
            return [item for item in self.objects.values() if item["name"] == name]

    def respond(self, method, url, body):
        """Return the status and the body of the response to one request."""
        parts = urlsplit(url)
        _version, collection, *rest = parts.path.strip("/").split("/")
        with self._lock:
            if rest and rest != ["detail"]:
                return self._respond_for_object(method, rest[0], body)
            if method == "GET":
                return 200, {collection: self._list(collection, parse_qs(parts.query).get("name"))}
            item = self._add(collection, body[collection[:-1]])
            rule = f"create:{item['name']}"
            if rule in self.duplicated:
                self._add(collection, body[collection[:-1]])
                return 502, {}
            if rule in self.interrupted:
                return 503, {"id": item["id"]}
        if rule in self.unanswered:
            self.waiting.add(rule)
            self._closing.wait()
        return 201, {collection[:-1]: item}

    def _list(self, collection, names):
        items = [item for item in self.objects.values() if item["collection"] == collection]
        return [item for item in items if names is None or item["name"] in names]

    def _add(self, collection, fields):
        item = {**_DEFAULTS.get(collection, {}), **fields, "id": str(uuid.uuid4()), "collection": collection}
        self.objects[item["id"]] = item
        self._begin(item, "create")
        return item

    def _respond_for_object(self, method, id, body):
        if (item := self.objects.get(id)) is None:
            return 404, {"message": "not found"}
        singular = item["collection"][:-1]
        if method == "DELETE":
            self._begin(item, "delete")
        elif method == "PUT":
            item.update(body.get(singular, body))
            self._begin(item, "update")
        elif method == "POST":
            ((action, arguments),) = body.items()
            if action == "os-extend":
                item["size"] = arguments["new_size"]
            self._begin(item, action)
        else:
            self._advance(item)
        return (200, {singular: dict(item)}) if id in self.objects else (404, {"message": "not found"})

    def _begin(self, item, action):
        self.writes.append(f"{action}:{item['name']}")
        item["action"] = action
        item["status"] = _CINDER_BUSY.get(action, "creating") if item["collection"] in _READY else "BUILD"
        self._advance(item)

    def _advance(self, item):
        rule = f"{item['action']}:{item['name']}"
        if item["action"] is None:
            return
        if rule in self.held:
            self.waiting.add(rule)
            return
        if rule in self.failing:
            item["status"] = "ERROR"
        elif item["action"] == "delete":
            del self.objects[item["id"]]
        else:
            item["status"] = _READY.get(item["collection"], "ACTIVE")
        item["action"] = None


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    def _respond(self):
        text = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, body = self.server.cloud.respond(self.command, self.path, json.loads(text or "null"))
        try:
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())
        except ConnectionError:
            pass  # The executor was stopped in the middle of its request.

    do_GET = do_POST = do_PUT = do_DELETE = _respond

    def log_message(self, *_):
        pass
