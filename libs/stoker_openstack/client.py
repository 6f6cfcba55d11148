"""An asynchronous REST client for one project of a cloud. Requests run on a bounded pool of threads.

openstacksdk reads `clouds.yaml`, and keystoneauth finds endpoints and renews the token. Response bodies are
not converted to SDK objects, because templates read them field by field.
"""

import asyncio
import os
import re
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import parse_qs, urlsplit

from stoker_hot.values import Json, JsonMap
from stoker_openstack import auth
from stoker_openstack.errors import CloudObjectNotFound, CloudOutcomeUnknown, error_for_response
from stoker_openstack.kinds import FLAVOR, SERVER, VOLUME_TYPE, ObjectKind
from stoker_resources.contract import ActionFailed, Call

if TYPE_CHECKING:
    from openstack.config.cloud_region import CloudRegion

_MICROVERSIONS = {"compute": "compute 2.67", "block-storage": "volume 3.47"}
_VERSIONS = {
    "compute": "v2.1", "network": "v2.0", "image": "v2", "block-storage": "v3", "load-balancer": "v2",
    "identity": "v3",
}  # fmt: skip
_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_MAX_CACHED_CLIENTS = 256

Result = TypeVar("Result")


def is_id(text: str) -> bool:
    """Return whether the text is a UUID, with or without hyphens."""
    return _UUID.fullmatch(text) is not None


@cache
def _thread_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(int(os.environ.get("STOKER_OPENSTACK_CALLS", "10")), "openstack")


async def run_in_thread(work: Callable[[], Result], *, finish_before_cancel: bool = False) -> Result:
    """Run blocking work on the pool, and return its result.

    With `finish_before_cancel`, a cancellation waits until work that has started is over, so that a later
    `find` sees the effect.
    """
    queued = _thread_pool().submit(work)
    future = asyncio.wrap_future(queued)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        future.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
        if not queued.cancel() and finish_before_cancel:
            await asyncio.wait([future])
        raise


def endpoint(region: "CloudRegion", service: str) -> str:
    """Return the versioned root URL of a service.

    The SDK's discovery is not used. When it fails it keeps the bare address, where every path is a 404, and a
    delete would take that for success.
    """
    filters: JsonMap = {
        "interface": region.get_interface(service),
        "region_name": region.get_region_name(service) or None,
    }
    url = region.get_endpoint(service) or region.get_session().get_endpoint(service_type=service, **filters)
    url = str(url).rstrip("/")
    return url if re.search(r"/v\d[\d.]*(/|$)", urlsplit(url).path) else f"{url}/{_VERSIONS[service]}"


class CloudClient:
    """Sends requests with one set of credentials, which it loads on first use."""

    def __init__(self, region: Callable[[], "CloudRegion"]) -> None:
        self._load_region = region
        self._cached_region: CloudRegion | None = None
        self._lock = threading.Lock()

    def _region(self) -> "CloudRegion":
        with self._lock:
            if self._cached_region is None:
                loaded = self._load_region()
                loaded.get_session()  # Create the one session that all threads share.
                self._cached_region = loaded
            return self._cached_region

    def _call_translating_errors(self, service: str, work: Callable[[], Result]) -> Result:
        """Run `work`, and raise the errors of the SDK and keystoneauth as `ActionFailed` or a subclass."""
        self._region()  # Report a missing extra before the imports below fail.
        from keystoneauth1 import exceptions
        from openstack.exceptions import SDKException

        try:
            return work()
        except exceptions.EndpointNotFound as error:
            raise ActionFailed(f"The cloud's catalog has no {service} service: {error}") from None
        except exceptions.HttpError as error:
            if error.http_status >= 500 or error.http_status == 429:
                raise error_for_response("identity", error.http_status, str(error)) from None
            raise ActionFailed(f"Keystone refused the stack's credentials: {error}") from None
        except (exceptions.ConnectionError, exceptions.DiscoveryFailure) as error:
            raise CloudOutcomeUnknown(f"The {service} service did not respond: {error}") from None
        except (exceptions.ClientException, SDKException) as error:
            raise ActionFailed(f"The {service} service cannot be used: {error}") from None

    def _send(self, service: str, method: str, path: str, body: Json, query: JsonMap) -> Json:
        headers = {"Accept": "application/json"}
        if service in _MICROVERSIONS:
            headers["OpenStack-API-Version"] = _MICROVERSIONS[service]
        url = endpoint(self._region(), service) + path
        response = (
            self._region()
            .get_session()
            .request(
                url,
                method,
                json=body,
                params=query,
                headers=headers,
                authenticated=True,
                raise_exc=False,
                log=False,
            )
        )
        try:
            content = response.json()
        except ValueError:
            content = response.text
        if response.status_code >= 400:
            raise error_for_response(service, response.status_code, content)
        return content

    async def request(
        self, kind: ObjectKind, method: str, path: str, body: Json = None, /, **query: Json
    ) -> Json:
        """Send a request to the service of `kind`, and return the decoded body. Raise on an error status."""
        send = partial(self._send, kind.service, method, path, body, query)
        return await run_in_thread(
            partial(self._call_translating_errors, kind.service, send), finish_before_cancel=method != "GET"
        )

    async def project_id(self) -> str:
        """Return the id of the project that the credentials are scoped to."""

        def fetch() -> str:
            return str(self._region().get_session().get_project_id())

        return await run_in_thread(partial(self._call_translating_errors, "identity", fetch))

    async def get(self, kind: ObjectKind, identifier: str, /, **query: Json) -> JsonMap:
        """Return an object by id, or raise `CloudObjectNotFound`."""
        content = await self.request(kind, "GET", kind.object_path(identifier), **query)
        return dict(content[kind.singular_key] if kind.singular_key else content)

    async def get_or_none(self, kind: ObjectKind, identifier: str, /, **query: Json) -> JsonMap | None:
        """Return an object by id, or None if it does not exist."""
        try:
            return await self.get(kind, identifier, **query)
        except CloudObjectNotFound:
            return None

    async def create(self, kind: ObjectKind, fields: JsonMap, /, **top_level: Json) -> JsonMap:
        """Create an object and return it. `top_level` adds keys beside the object in the request's body."""
        return dict(
            (await self.request(kind, "POST", kind.path, {kind.singular_key: fields, **top_level}))[
                kind.singular_key
            ]
        )

    async def update(self, kind: ObjectKind, identifier: str, fields: JsonMap) -> None:
        """Set some fields of an object."""
        await self.request(kind, "PUT", kind.object_path(identifier), {kind.singular_key: fields})

    async def run_action(
        self, kind: ObjectKind, identifier: str, action: str, arguments: Json = None
    ) -> Json:
        """Post to an object's `action` path, as Nova and Cinder expect, and return the response's body."""
        return await self.request(kind, "POST", kind.object_path(identifier, "action"), {action: arguments})

    async def delete(self, kind: ObjectKind, identifier: str, /, *subpath: str, **query: Json) -> None:
        """Delete an object, or something below it. A 404 is a success."""
        try:
            await self.request(kind, "DELETE", kind.object_path(identifier, *subpath), **query)
        except CloudObjectNotFound:
            return

    async def list(self, kind: ObjectKind, /, **query: Json) -> list[JsonMap]:
        """Return the objects of all pages.

        Only the marker is taken from a `next` link, because its host is often wrong behind a proxy.
        """
        found: list[JsonMap] = []
        while True:
            page = await self.request(kind, "GET", kind.path + kind.detail_suffix, **query)
            found += page[kind.plural_key]
            links = [
                link["href"] for link in page.get(f"{kind.plural_key}_links", ()) if link["rel"] == "next"
            ]
            marker = parse_qs(urlsplit(links[0] if links else page.get("next", "")).query).get("marker")
            if not page[kind.plural_key] or marker is None or marker == query.get("marker"):
                return found
            query["marker"] = marker

    async def resolve_id(self, kind: ObjectKind, reference: str) -> str:
        """Return the id for a name or id. A UUID is returned unchecked, for the service to verify."""
        return reference if is_id(reference) else str((await self.look_up(kind, reference))["id"])

    async def look_up(self, kind: ObjectKind, reference: str) -> JsonMap:
        """Return the one object with this name or id. The project's own object wins over a shared one."""
        by_id = kind is FLAVOR or is_id(reference)
        if by_id and (found := await self.get_or_none(kind, reference)):
            return found
        exact = f"^{re.escape(reference)}$" if kind is SERVER else reference
        query = {} if kind in (FLAVOR, VOLUME_TYPE) else {"name": exact}
        matches = [each for each in await self.list(kind, **query) if each["name"] == reference]
        if len(matches) > 1:
            project = await self.project_id()
            matches = [
                each for each in matches if project in (each.get("project_id"), each.get("owner"))
            ] or matches
        if len(matches) > 1:
            raise ActionFailed(f'More than one {kind.label} is named "{reference}": give its id.')
        if not matches:
            raise CloudObjectNotFound(f'No {kind.label} has the name or id "{reference}".')
        return matches[0]


@lru_cache(_MAX_CACHED_CLIENTS)
def shared_cloud(trust_id: str | None) -> CloudClient:
    """Return the process's client for a trust, or for the executor's own credentials."""
    return CloudClient(partial(auth.region_for_stack, os.environ, trust_id))


async def cloud_for(call: Call) -> CloudClient:
    """Return the client for the stack that a call belongs to."""
    return shared_cloud((await call.host.credentials(call) or {}).get("trust_id"))
