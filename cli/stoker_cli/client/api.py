"""The HTTP client."""

import json
import re
from typing import NamedTuple
from urllib.parse import quote, unquote

import httpx

from stoker_cli.client.errors import ClientError, Refused, Unreachable
from stoker_hot.values import Json, JsonMap

_TIMEOUT = httpx.Timeout(300, connect=10)
"""Validating or previewing a large tree can take minutes on a busy server."""


class StackRef(NamedTuple):
    name: str
    id: str

    @property
    def url(self) -> str:
        return f"/stacks/{segment(self.name)}/{segment(self.id)}"


def segment(text: str) -> str:
    """A name as one part of a path. Dots alone are encoded too, or the client would resolve them."""
    encoded = quote(text, safe="", errors="backslashreplace")
    return encoded.replace(".", "%2E") if encoded in (".", "..") else encoded


class Api:
    """One project's endpoint."""

    def __init__(self, url: str, token: str) -> None:
        self.url = url.rstrip("/")
        if not re.fullmatch(r"https?://[^/\s]+/\S+", self.url):
            raise ClientError(f"STOKER_URL is {url!r}, but must look like http://HOST:PORT/v1/PROJECT")
        if not re.fullmatch(r"[!-~]+", token):
            raise ClientError("STOKER_TOKEN is empty, or holds a space or a character that no token has")
        # Loading the system's certificates is slow, and plain HTTP needs none.
        secure = self.url.startswith("https:")
        self._http = httpx.Client(
            headers={"X-Auth-Token": token},
            timeout=_TIMEOUT,
            verify=secure,
            trust_env=not re.match(r"http://(127\.0\.0\.1|localhost|\[::1\])[:/]", self.url),
        )

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, **query: Json) -> Json:
        return decoded(self.request("GET", path, query=query))

    def request(
        self, method: str, path: str, body: Json = None, query: JsonMap | None = None
    ) -> httpx.Response:
        """Redirects are not followed: they would carry the token to whatever host they name."""
        url = self.url + path if path.startswith("/") else path
        given = {key: value for key, value in (query or {}).items() if value is not None}
        content = None if body is None else json.dumps(body)
        headers = {} if body is None else {"Content-Type": "application/json"}
        try:
            response = self._http.request(method, url, params=given, content=content, headers=headers)
        except (httpx.TransportError, httpx.InvalidURL) as error:
            hint = "Start a server with `stoker up`, or unset STOKER_URL to run the engine in the command."
            raise Unreachable(f"no answer from {self.url}: {error or type(error).__name__}", hint) from error
        except UnicodeEncodeError as error:
            raise ClientError("an argument is not valid UTF-8") from error
        if response.is_error:
            raise _refusal(response)
        return response

    def find(self, name_or_id: str) -> StackRef:
        if not name_or_id:
            raise ClientError("the stack's name is empty")
        try:  # By way of a part, because /stacks/detail is a list, whatever stack has that name.
            response = self.request("GET", f"/stacks/{segment(name_or_id)}/template")
        except Refused as error:
            if error.code != 404:
                raise
            raise Refused(404, f'there is no stack "{name_or_id}"', "List them: stoker stack list") from error
        found = re.search(r"/stacks/([^/]+)/([^/?]+)/template$", response.headers.get("Location", ""))
        if not found:
            raise ClientError(f"{self.url} does not answer like an orchestration API")
        return StackRef(unquote(found[1]), found[2])

    def show(self, stack: StackRef) -> JsonMap:
        shown: JsonMap = self.get(stack.url)["stack"]
        return shown


def decoded(response: httpx.Response) -> Json:
    try:
        return response.json()
    except ValueError as error:
        message = f"{response.url} answered {response.status_code}, but not with JSON"
        raise ClientError(message, "Check STOKER_URL: stoker doctor") from error


def _refusal(response: httpx.Response) -> Refused:
    try:
        message = str(response.json()["error"]["message"])
    except (ValueError, KeyError, TypeError):
        message = f"{response.url} answered {response.status_code} {response.reason_phrase}"
    hints = ["Check STOKER_TOKEN: stoker doctor"] if response.status_code == 401 else []
    return Refused(response.status_code, message, *hints)
