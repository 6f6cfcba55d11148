"""Calls to one project of a cloud, off the event loop, on a bounded set of threads.

openstacksdk reads `clouds.yaml`, and keystoneauth finds endpoints and renews the token. Bodies stay as the
services write them, because templates read them field by field.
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
from stoker_openstack import login
from stoker_openstack.errors import Missing, Unsure, refusal
from stoker_openstack.kinds import FLAVOR, SERVER, VOLUME_TYPE, Kind
from stoker_resources.contract import ActionFailed, Call

if TYPE_CHECKING:
    from openstack.config.cloud_region import CloudRegion

_MICROVERSIONS = {"compute": "compute 2.67", "block-storage": "volume 3.47"}
_VERSIONS = {
    "compute": "v2.1", "network": "v2.0", "image": "v2", "block-storage": "v3", "load-balancer": "v2",
    "identity": "v3",
}  # fmt: skip
_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_CONNECTIONS_KEPT = 256

Result = TypeVar("Result")


def is_id(text: str) -> bool:
    return _UUID.fullmatch(text) is not None


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(int(os.environ.get("STOKER_OPENSTACK_CALLS", "10")), "openstack")


async def off_loop(work: Callable[[], Result], *, outlast_cancel: bool = False) -> Result:
    """`outlast_cancel` holds a cancel back until the call has ended, so that a `find` after it sees it."""
    queued = _threads().submit(work)
    future = asyncio.wrap_future(queued)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        future.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
        if not queued.cancel() and outlast_cancel:
            await asyncio.wait([future])
        raise


def endpoint(region: "CloudRegion", service: str) -> str:
    """The versioned root of a service.

    The SDK's discovery is left out: when it fails it keeps the bare address, where everything is a 404,
    and a delete would take that for success.
    """
    place: JsonMap = {
        "interface": region.get_interface(service),
        "region_name": region.get_region_name(service) or None,
    }
    url = region.get_endpoint(service) or region.get_session().get_endpoint(service_type=service, **place)
    url = str(url).rstrip("/")
    return url if re.search(r"/v\d[\d.]*(/|$)", urlsplit(url).path) else f"{url}/{_VERSIONS[service]}"


class Cloud:
    def __init__(self, region: Callable[[], "CloudRegion"]) -> None:
        self._load = region
        self._loaded: CloudRegion | None = None
        self._lock = threading.Lock()

    def _region(self) -> "CloudRegion":
        with self._lock:
            if self._loaded is None:
                loaded = self._load()
                loaded.get_session()  # makes the one session that all threads share
                self._loaded = loaded
            return self._loaded

    def _guarded(self, service: str, work: Callable[[], Result]) -> Result:
        self._region()  # says how to get the extra, before its modules are needed
        from keystoneauth1 import exceptions
        from openstack.exceptions import SDKException

        try:
            return work()
        except exceptions.EndpointNotFound as error:
            raise ActionFailed(f"The cloud's catalog has no {service} service: {error}") from None
        except exceptions.HttpError as error:
            if error.http_status >= 500 or error.http_status == 429:
                raise refusal("identity", error.http_status, str(error)) from None
            raise ActionFailed(f"Keystone refused the stack's credentials: {error}") from None
        except (exceptions.ConnectionError, exceptions.DiscoveryFailure) as error:
            raise Unsure(f"The {service} service did not answer: {error}") from None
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
            answer = response.json()
        except ValueError:
            answer = response.text
        if response.status_code >= 400:
            raise refusal(service, response.status_code, answer)
        return answer

    async def request(self, kind: Kind, method: str, path: str, body: Json = None, /, **query: Json) -> Json:
        send = partial(self._send, kind.service, method, path, body, query)
        return await off_loop(partial(self._guarded, kind.service, send), outlast_cancel=method != "GET")

    async def project(self) -> str:
        def ask() -> str:
            return str(self._region().get_session().get_project_id())

        return await off_loop(partial(self._guarded, "identity", ask))

    async def get(self, kind: Kind, identifier: str, /, **query: Json) -> JsonMap:
        answer = await self.request(kind, "GET", kind.at(identifier), **query)
        return dict(answer[kind.one] if kind.one else answer)

    async def maybe(self, kind: Kind, identifier: str, /, **query: Json) -> JsonMap | None:
        try:
            return await self.get(kind, identifier, **query)
        except Missing:
            return None

    async def add(self, kind: Kind, fields: JsonMap, /, **beside: Json) -> JsonMap:
        return dict((await self.request(kind, "POST", kind.path, {kind.one: fields, **beside}))[kind.one])

    async def change(self, kind: Kind, identifier: str, fields: JsonMap) -> None:
        await self.request(kind, "PUT", kind.at(identifier), {kind.one: fields})

    async def act(self, kind: Kind, identifier: str, action: str, arguments: Json = None) -> Json:
        return await self.request(kind, "POST", kind.at(identifier, "action"), {action: arguments})

    async def remove(self, kind: Kind, identifier: str, /, *rest: str, **query: Json) -> None:
        try:
            await self.request(kind, "DELETE", kind.at(identifier, *rest), **query)
        except Missing:
            return

    async def list(self, kind: Kind, /, **query: Json) -> list[JsonMap]:
        """All pages. Only the marker is taken from a link, whose host is often wrong behind a proxy."""
        found: list[JsonMap] = []
        while True:
            page = await self.request(kind, "GET", kind.path + kind.listing, **query)
            found += page[kind.many]
            links = [link["href"] for link in page.get(f"{kind.many}_links", ()) if link["rel"] == "next"]
            marker = parse_qs(urlsplit(links[0] if links else page.get("next", "")).query).get("marker")
            if not page[kind.many] or marker is None or marker == query.get("marker"):
                return found
            query["marker"] = marker

    async def resolve(self, kind: Kind, reference: str) -> str:
        """The id for a name or id. What looks like an id is left for the service to judge."""
        return reference if is_id(reference) else str((await self.look_up(kind, reference))["id"])

    async def look_up(self, kind: Kind, reference: str) -> JsonMap:
        by_id = kind is FLAVOR or is_id(reference)
        if by_id and (found := await self.maybe(kind, reference)):
            return found
        exact = f"^{re.escape(reference)}$" if kind is SERVER else reference
        query = {} if kind in (FLAVOR, VOLUME_TYPE) else {"name": exact}
        named = [one for one in await self.list(kind, **query) if one["name"] == reference]
        if len(named) > 1:
            project = await self.project()
            named = [one for one in named if project in (one.get("project_id"), one.get("owner"))] or named
        if len(named) > 1:
            raise ActionFailed(f'More than one {kind.label} is named "{reference}": give its id.')
        if not named:
            raise Missing(f'No {kind.label} has the name or id "{reference}".')
        return named[0]


@lru_cache(_CONNECTIONS_KEPT)
def shared_cloud(trust_id: str | None) -> Cloud:
    return Cloud(partial(login.for_stack, os.environ, trust_id))


async def cloud_for(call: Call) -> Cloud:
    return shared_cloud((await call.host.credentials(call) or {}).get("trust_id"))
