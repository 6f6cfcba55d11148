"""Collects all that a reader, the logs and the database show, and searches it for pieces of secrets."""

import re
from urllib.parse import quote

_SEPARATORS = re.compile(r"""[\s"',/\\{}\[\]]+""")
_STACK = "/v1/{project}/stacks/{stack_name}/{stack_id}"
_STREAM = _STACK + "/events/stream"


def pieces_of(secret, length):
    """Return every run of this many characters in the secret, in lower case."""
    parts = _SEPARATORS.split(secret.lower())
    return {part[start : start + length] for part in parts for start in range(len(part) - length + 1)}


def leaks(seen, pieces):
    """Return a line for each place in `seen`, a map of places to texts, that has one of the pieces."""
    words = " ".join(set(_SEPARATORS.split(" ".join(seen.values()).lower())))  # Far shorter than the texts.
    found = [piece for piece in pieces if piece in words]
    lines = []
    for place, text in seen.items() if found else ():
        if (at := max(map(text.lower().find, found))) >= 0:
            lines.append(f"{place}: {text[max(0, at - 200) : at + 60]}")
    return lines


def database_texts(query):
    """Return the text of each table. Encrypted columns are included byte for byte."""
    texts = {}
    for (table,) in query("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"):
        values = (value for row in query(f'SELECT * FROM "{table}"') for value in row.values())
        texts[f"the table {table}"] = " ".join(
            value.decode("latin-1") if isinstance(value, bytes) else str(value) for value in values
        )
    return texts


class ReaderView:
    """Requests the GET routes of the OpenAPI document as a reader, so a new route is searched too.

    `seen` has each response by its URL.
    """

    def __init__(self, reader):
        self.seen = {}
        self._reader, self._root = reader, reader.url.partition("/v1/")[0]
        paths = reader.get(f"{self._root}/openapi.json").json()["paths"]
        self._routes = {path for path, methods in paths.items() if "get" in methods}
        self._requested = set()

    @property
    def unrequested_routes(self):
        return self._routes - self._requested

    def read_project(self, member):
        """Read the routes that name no stack. `member` finds the ids, which a reader may not list."""
        self._get_all({})
        for config in member.request_json("GET", "/software_configs")["software_configs"]:
            self._get_all({"config_id": config["id"]})
        for deployment in member.request_json("GET", "/software_deployments")["software_deployments"]:
            self._get_all({"deployment_id": deployment["id"]})
            self._get_all({"server_id": deployment["server_id"]})
        for plan in member.request_json("GET", "/plans")["plans"]:
            self._get_all({"plan_id": plan["id"]})

    def read_drift_check(self, path, member):
        """Have `member` start a drift check of the stack, and read its report."""
        check = member.request_json("POST", f"{path}/drift-checks")["drift_check"]
        name, id = path.split("/")[-2:]
        member.request_json("GET", f"{path}/drift-checks/{check['id']}", wait=45)
        self._get_all({"stack_name": name, "stack_id": id, "check_id": check["id"]})

    def read_stack(self, path, *, is_root=True):
        """Read every route of the stack, of its parts, and of its nested stacks."""
        stack = dict(zip(("stack_name", "stack_id"), path.split("/")[-2:], strict=True))
        shown = self._get_all(stack)
        for listing, key, parameter in (
            ("outputs", "output_key", "output_key"),
            ("revisions", "number", "number"),
            ("snapshots", "id", "snapshot_id"),
        ):
            for item in shown[f"{_STACK}/{listing}"].get(listing, ()):
                self._get_all(stack | {parameter: item[key]})
        for row in shown[f"{_STACK}/resources"].get("resources", ()):
            resource = stack | {"resource_name": row["resource_name"]}
            events = self._get_all(resource)[_STACK + "/resources/{resource_name}/events"]
            for event in events.get("events", ())[:1]:
                self._get_all(resource | {"event_id": event["id"]})
            for link in row["links"]:
                if link["rel"] == "nested":
                    self.read_stack(link["href"], is_root=False)
        if is_root:
            self._get_all({"stack_name": stack["stack_name"]})
            self._read_stream(path, shown[f"{_STACK}/why"]["sequence"])

    def _get_all(self, parameters):
        """Request each route that takes exactly these parameters, and return the bodies by route."""
        values = {name: quote(str(value), safe="") for name, value in parameters.items()}
        values["project"], bodies = self._reader.project, {}
        for route in self._routes - {_STREAM}:
            if set(re.findall(r"{(\w+)}", route)) | {"project"} == values.keys():
                url = self._root + route.format(**values)
                response = self._reader.get(url, params=_QUERIES.get(route.rpartition("/")[2]))
                assert response.status_code < 500, f"{url}: {response.text}"
                self.seen[url] = self.seen.get(url, "") + response.text
                self._requested.add(route)
                bodies[route] = response.json() if "json" in response.headers.get("Content-Type", "") else {}
        return bodies

    def _read_stream(self, path, last):
        """Read the stack's events as CloudEvents, up to the sequence number `last`."""
        text = ""
        with self._reader.stream("GET", f"{path}/events/stream") as response:
            for chunk in response.raise_for_status().iter_text():
                text += chunk
                if f"id: {last}\n" in text and text.endswith("\n\n"):
                    break
        self.seen[f"{path}/events/stream"] = text
        self._requested.add(_STREAM)


_QUERIES = {
    "stacks": {"show_nested": True, "show_deleted": True},
    "resources": {"with_detail": True},
    "progress": {"after": 0},
}
"""By a route's last segment: the query that makes the route show the most."""
