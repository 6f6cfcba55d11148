"""Sends HTTP requests to a cloud with one set of credentials. Requests run on a bounded pool of threads.

openstacksdk reads `clouds.yaml`, and keystoneauth finds endpoints and renews the token.
"""

import asyncio
import contextvars
import os
import re
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar
from urllib.parse import urlsplit

from stoker_hot.values import Json, JsonMap
from stoker_openstack import auth
from stoker_openstack.apis import KEYSTONE
from stoker_openstack.errors import CloudOutcomeUnknown, Response, ServiceNotInCatalog, error_for_response
from stoker_openstack.service import Service
from stoker_resources.contract import ActionFailed, Call

if TYPE_CHECKING:
    from openstack.config.cloud_region import CloudRegion
    from openstack.connection import Connection as SdkConnection

_MAX_CACHED_CONNECTIONS = int(os.environ.get("STOKER_OPENSTACK_SESSIONS", "2000"))

Result = TypeVar("Result")


@cache
def _thread_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(int(os.environ.get("STOKER_OPENSTACK_CALLS", "10")), "openstack")


async def run_in_thread(work: Callable[[], Result], *, finish_before_cancel: bool = False) -> Result:
    """Run blocking work on the pool, and return its result.

    With `finish_before_cancel`, a cancellation waits until work that has started is over, so that a later
    `find` sees the effect.
    """
    queued = _thread_pool().submit(contextvars.copy_context().run, work)
    future = asyncio.wrap_future(queued)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        future.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
        if not queued.cancel() and finish_before_cancel:
            await asyncio.wait([future])
        raise


def endpoint(region: "CloudRegion", service: Service) -> str:
    """Return the versioned root URL of a service.

    The SDK's discovery is not used. When it fails it keeps the bare address, where every path is a 404, and a
    delete would take that for success.
    """
    name = service.catalog_type
    filters: JsonMap = {
        "interface": region.get_interface(name),
        "region_name": region.get_region_name(name) or None,
    }
    url = region.get_endpoint(name) or region.get_session().get_endpoint(service_type=name, **filters)
    url = str(url).rstrip("/")
    return url if re.search(r"/v\d[\d.]*(/|$)", urlsplit(url).path) else f"{url}/{service.version_path}"


class Request(NamedTuple):
    """One HTTP request. Its path starts at the service's versioned root."""

    service: Service
    method: str
    path: str
    body: Json | bytes
    """Bytes are sent as they are, and anything else but None as JSON."""
    query: JsonMap
    headers: Mapping[str, str]

    @property
    def changes(self) -> bool:
        """Whether the request may change something."""
        return self.method not in ("GET", "HEAD")


class Connection:
    """One set of credentials, which are loaded on first use, and their session."""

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

    def _translating_errors(self, service: Service, work: Callable[["CloudRegion"], Result]) -> Result:
        """Run `work`, and raise the errors of the SDK and keystoneauth as `ActionFailed` or a subclass."""
        region = self._region()  # Report a missing extra before the imports below fail.
        from keystoneauth1 import exceptions
        from openstack.exceptions import SDKException

        name = service.catalog_type
        try:
            return work(region)
        except exceptions.EndpointNotFound as error:
            raise ServiceNotInCatalog(f"The cloud's catalog has no {name} service: {error}") from None
        except exceptions.HttpError as error:
            if error.http_status >= 500 or error.http_status == 429:
                headers = {"retry-after": str(error.retry_after)}
                response = Response(error.http_status, headers, str(error))
                raise error_for_response(KEYSTONE, "the request for a token", response) from None
            raise ActionFailed(f"Keystone refused the stack's credentials: {error}") from None
        except (exceptions.ConnectionError, exceptions.DiscoveryFailure) as error:
            raise CloudOutcomeUnknown(f"The {name} service did not respond: {error}") from None
        except (exceptions.ClientException, SDKException) as error:
            raise ActionFailed(f"The {name} service cannot be used: {error}") from None

    async def run(
        self, service: Service, work: Callable[["CloudRegion"], Result], *, changes: bool = False
    ) -> Result:
        """Run blocking work that uses a service with these credentials, and return its result."""
        return await run_in_thread(
            partial(self._translating_errors, service, work), finish_before_cancel=changes
        )

    async def send(self, request: Request) -> Response:
        """Send a request, and return the response. Raise on an error status."""
        response = await self.run(request.service, partial(_send, request), changes=request.changes)
        if response.status >= 400:
            raise error_for_response(request.service, f"{request.method} {request.path or '/'}", response)
        return response


def _send(request: Request, region: "CloudRegion") -> Response:
    is_raw = isinstance(request.body, bytes)
    response = region.get_session().request(
        endpoint(region, request.service) + request.path,
        request.method,
        json=None if is_raw else request.body,
        data=request.body if is_raw else None,
        params=request.query,
        headers={"Accept": "application/json", **request.service.headers, **request.headers},
        authenticated=True,
        raise_exc=False,
        log=False,
    )
    try:
        body = response.json()
    except ValueError:
        body = response.text
    headers = {key.lower(): text for key, text in response.headers.items()}
    return Response(response.status_code, headers, body, response.content)


def sdk_connection(region: "CloudRegion") -> "SdkConnection":
    """Return an openstacksdk connection that uses the region's session."""
    from openstack.connection import Connection as SdkConnection

    return SdkConnection(config=region)


@lru_cache(_MAX_CACHED_CONNECTIONS)
def shared_connection(trust_id: str | None) -> Connection:
    """Return the process's connection for a trust, or for the executor's own credentials."""
    return Connection(partial(auth.region_for_stack, os.environ, trust_id))


def connection_with(credentials: JsonMap | None) -> Connection:
    """Return the connection for the credentials that are stored with a stack."""
    return shared_connection((credentials or {}).get("trust_id"))


async def connection_for(call: Call) -> Connection:
    """Return the connection for the stack that a call belongs to."""
    return connection_with(await call.host.credentials(call))
