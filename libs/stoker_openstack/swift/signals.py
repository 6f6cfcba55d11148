"""A wait condition whose signals are versions of one Swift object, for guests that cannot reach Stoker."""

from typing import ClassVar

from stoker_hot.values import JsonMap
from stoker_openstack.errors import CloudObjectNotFound
from stoker_openstack.schema_helpers import attribute, between, immutable, live, schema
from stoker_openstack.stages import NotReady, Plans, Stage, StageContext, StagedResource
from stoker_openstack.swift.base import CONTAINER, SWIFT, SwiftContainer, list_objects, read_object
from stoker_resources.contract import ActionFailed

_KEY = "x-container-meta-temp-url-key"
_EXPIRES = 2**31 - 1
_MAX_SIGNALS, _MAX_SIGNAL_BYTES = 2000, 65_536
_HEATS_PLACEHOLDER = b"in progress"


def _object_of(url: str) -> tuple[str, str]:
    """Return the container and the object that a temporary URL points to."""
    import re
    from urllib.parse import unquote

    if not (match := re.fullmatch(r"https?://[^?]+/([^/?]+)/([^/?]+)\?.*temp_url_sig=.*", url)):
        raise ActionFailed('"handle" is not the URL of a Swift signal handle; give it one with get_resource')
    return unquote(match[1]), unquote(match[2])


def _versions(object_name: str, names: list[str]) -> list[str]:
    """Return those of the sorted names that are versions of an object, oldest first."""
    prefix = f"{len(object_name):03x}{object_name}/"
    return [name for name in names if name.startswith(prefix)] + [
        name for name in names if name == object_name
    ]


class SwiftSignalHandle(SwiftContainer):
    """A container that keeps every version of the object `signal`, and has its own key for temporary URLs.

    A handle that came from Heat has `endpoint` in its data, and shares a container with the other handles of
    its stack.
    """

    schema = schema(
        "OS::Heat::SwiftSignalHandle",
        "A temporary URL in Swift that collects signals for an `OS::Heat::SwiftSignal`. "
        "`get_resource` gives the URL.",
        {},
        {
            "endpoint": attribute("string", "The URL. A PUT to it is a signal."),
            "curl_cli": attribute("string", "A curl command that signals; add `--data-binary` for a body."),
            "token": attribute("string", "Empty, because the URL needs no token."),
        },
        reference="endpoint",
        holds_data="persistent",
    )

    def _object(self, context: StageContext) -> tuple[str, str]:
        imported = context.data.get("endpoint")
        return _object_of(imported) if imported else (context.physical_id, "signal")

    def container_name(self, context: StageContext) -> str:
        return self._object(context)[0]

    async def create_body(self, context: StageContext) -> JsonMap:
        import secrets

        return {_KEY: secrets.token_hex(32)}

    async def configure(self, context: StageContext) -> None:
        if context.call.verb == "create":
            path = CONTAINER.object_path(context.physical_id)
            await context.cloud.send(SWIFT, "POST", path, headers={"X-Versions-Location": path[1:]})

    async def objects_to_delete(self, context: StageContext, names: list[str]) -> list[str]:
        return _versions(self._object(context)[1], names)

    async def _temporary_url(self, context: StageContext, key: str) -> str:
        import hmac
        from urllib.parse import unquote, urlsplit

        url = await context.cloud.endpoint(SWIFT) + CONTAINER.object_path(*self._object(context))
        path = unquote(urlsplit(url).path)
        signed = f"PUT\n{_EXPIRES}\n{path[path.find('/v1/') :]}"
        signature = hmac.new(key.encode(), signed.encode(), "sha256").hexdigest()
        return f"{url}?temp_url_sig={signature}&temp_url_expires={_EXPIRES}"

    async def attributes(self, context: StageContext) -> JsonMap:
        import shlex

        headers = await self.fetch(context)
        key = headers.pop(_KEY, "")
        url = context.data.get("endpoint") or await self._temporary_url(context, key)
        return {
            "endpoint": url,
            "curl_cli": f"curl -i -X PUT {shlex.quote(url)}",
            "token": "",
            "show": headers,
        }


class SwiftSignal(StagedResource):
    """A resource that completes when its handle holds enough success signals. Its data has the `deadline`."""

    plans: ClassVar[Plans] = {
        "create": (Stage("wait_for_signals", stored_as="wait_for_signals"),),
        "delete": (),
        "read": (),
    }
    schema = schema(
        "OS::Heat::SwiftSignal",
        "Completes once its handle in Swift has had enough signals of success. "
        "One failure, or the timeout, fails it.",
        {
            "handle": immutable("string", "The handle, from `get_resource`.", required=True),
            "timeout": immutable("number", "How many seconds to wait.", between(1, 43200), required=True),
            "count": immutable(
                "integer", "How many signals, with distinct ids, to wait for.", between(1, 1000), default=1
            ),
        },
        {"data": live("string", "JSON text: the `data` of each signal, by its id.")},
        pure_wait=True,
        holds_data="none",
    )

    async def _bodies(self, context: StageContext) -> list[bytes]:
        container, object_name = _object_of(context.desired["handle"])
        try:
            names = [each["name"] for each in await list_objects(context.cloud, container, _MAX_SIGNALS)]
            return [
                await read_object(context.cloud, container, name, _MAX_SIGNAL_BYTES)
                for name in _versions(object_name, names)
            ]
        except CloudObjectNotFound:
            return []

    async def _signals(self, context: StageContext) -> dict[str, JsonMap]:
        """Return the signals by id. A later one replaces one with the same id, and a malformed one fails."""
        import json

        signals: dict[str, JsonMap] = {}
        bodies = [body for body in await self._bodies(context) if body != _HEATS_PLACEHOLDER]
        for number, body in enumerate(bodies, 1):
            try:
                given = json.loads(body or "{}") if len(body) <= _MAX_SIGNAL_BYTES else None
            except (ValueError, RecursionError):
                given = None
            if not isinstance(given, dict) or given.get("status", "SUCCESS") not in ("SUCCESS", "FAILURE"):
                given = {
                    "status": "FAILURE",
                    "reason": f"signal {number} is not a JSON object of at most {_MAX_SIGNAL_BYTES:,} bytes "
                    "whose status is SUCCESS or FAILURE",
                }
            signal = {"status": "SUCCESS", "reason": f"signal {number}", "data": None, "id": number} | given
            signals[str(signal["id"])] = signal
        return signals

    async def wait_for_signals(self, context: StageContext) -> None:
        """Wait until there are enough signals. Fail at the first failure, or at the deadline."""
        now, needed = context.call.now, context.desired["count"]
        context.data.setdefault("deadline", now + context.desired["timeout"])
        signals = await self._signals(context)
        if failures := [str(each["reason"]) for each in signals.values() if each["status"] == "FAILURE"]:
            raise ActionFailed(f"SwiftSignalFailure: {'; '.join(failures)[:1000]}")
        if len(signals) < needed:
            if now < context.data["deadline"]:
                raise NotReady
            raise ActionFailed(f"SwiftSignalTimeout: {len(signals)} of {needed} received")
        context.physical_id = context.call.token

    async def attributes(self, context: StageContext) -> JsonMap:
        import json

        data = {key: signal["data"] for key, signal in (await self._signals(context)).items()}
        return {"data": json.dumps(data or None), "show": None}
