"""The base class of the types that are a Swift container. The create token is in the container's metadata."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from stoker_hot.values import Json, JsonMap
from stoker_openstack.errors import CloudError, CloudObjectNotFound
from stoker_openstack.identity import Creator, Identity
from stoker_openstack.rest_resource import RestResource
from stoker_openstack.service import Collection, Service
from stoker_openstack.stages import NotReady, StageContext
from stoker_resources.contract import ActionFailed, Gone
from stoker_resources.naming import is_generated_name, physical_name

if TYPE_CHECKING:
    from stoker_openstack.client import CloudClient

SWIFT = Service("object-store", "v1", enveloped=False, id_field="name")
CONTAINER = Collection(SWIFT, "", "container", singular_key="", plural_key="", id_field="name", update="PUT")

_MARK = "x-container-meta-stoker-token"
_HEADERS_OF_THE_RESPONSE = ("date", "x-trans-id", "x-openstack-request-id", "connection", "content-length")
_DELETES_BETWEEN_CHECKPOINTS = 200


async def head(cloud: "CloudClient", path: str) -> JsonMap:
    """Return the headers that describe a container, or with an empty path the account."""
    headers = (await cloud.send(SWIFT, "HEAD", path, within=CONTAINER)).headers
    return {
        key: text.encode("latin-1").decode(errors="replace")
        for key, text in headers.items()
        if key not in _HEADERS_OF_THE_RESPONSE
    }


def encoded(headers: Mapping[str, Json]) -> dict[str, str]:
    """Return headers whose values are sent in UTF-8, as Swift expects."""
    return {key: str(value).strip().encode().decode("latin-1") for key, value in headers.items()}


async def list_objects(cloud: "CloudClient", container: str, limit: int) -> list[JsonMap]:
    """Return the first objects of a container, in the order of their names."""
    found = await cloud.request(
        CONTAINER, "GET", CONTAINER.object_path(container), limit=limit, format="json"
    )
    return list(found or ())


async def _container_names(cloud: "CloudClient") -> list[str]:
    """Return the names of all the account's containers."""
    names: list[str] = []
    while page := await cloud.request(CONTAINER, "GET", "", format="json", marker=names[-1] if names else ""):
        names += [each["name"] for each in page]
    return names


async def read_object(cloud: "CloudClient", container: str, name: str, max_bytes: int) -> bytes:
    """Return an object's content, cut one byte after `max_bytes`."""
    path = CONTAINER.object_path(container, name)
    try:
        return (await cloud.send(SWIFT, "GET", path, headers={"Range": f"bytes=0-{max_bytes}"})).content
    except CloudError as error:
        if error.status == 416:  # An empty object has no range.
            return b""
        raise


class _MarkInHeader(Identity):
    """The create token is a metadata header of the container, whose name is known before the create."""

    async def _headers(self, context: StageContext, name: str) -> JsonMap | None:
        try:
            return await head(context.cloud, CONTAINER.object_path(name))
        except CloudObjectNotFound:
            return None

    async def _marked(self, context: StageContext, names: list[str]) -> list[str]:
        token = context.call.token
        return [name for name in names if (await self._headers(context, name) or {}).get(_MARK) == token]

    async def find(self, creator: Creator, context: StageContext) -> list[str]:
        """Try the container's name, and then the names that were generated before a move."""
        if (found := await self._marked(context, [_name(context)])) or context.desired.get("name"):
            return found
        names = await _container_names(context.cloud)
        return await self._marked(context, [name for name in names if is_generated_name(context.call, name)])

    async def before_create(self, creator: Creator, context: StageContext) -> None:
        """Fail if the name is taken, because Swift would accept the request and change that container."""
        if await self._headers(context, _name(context)) is not None:
            raise ActionFailed(
                f'The container "{_name(context)}" exists already, and this resource did not create it.'
            )

    def mark(self, context: StageContext, body: JsonMap, *, creating: bool) -> JsonMap:
        return body | {_MARK: context.call.token} if creating else body


def _name(context: StageContext) -> str:
    return str(context.desired.get("name") or physical_name(context.call).replace("/", "-")[-255:])


class SwiftContainer(RestResource):
    """A container. Its fields are headers, which `create_body` returns."""

    collection = CONTAINER
    identity = _MarkInHeader()
    serial_field = (_MARK,)

    def container_name(self, context: StageContext) -> str:
        """Return the name of the container that exists."""
        return context.physical_id

    async def send_create(self, context: StageContext, body: JsonMap) -> JsonMap:
        await context.cloud.send(SWIFT, "PUT", CONTAINER.object_path(_name(context)), headers=encoded(body))
        return {"name": _name(context)}

    async def fetch(self, context: StageContext) -> JsonMap:
        name = self.container_name(context)
        try:
            return await head(context.cloud, CONTAINER.object_path(name))
        except CloudObjectNotFound:
            raise Gone(f"The container {name} no longer exists.") from None

    async def objects_to_delete(self, context: StageContext, names: list[str]) -> list[str]:
        """Return those of the container's objects that a delete removes. By default any object fails it."""
        raise ActionFailed(f'The container "{context.physical_id}" is not empty. Delete its objects first.')

    async def delete_object(self, context: StageContext) -> None:
        """Delete the objects that the type may delete, and then the container if it is empty."""
        if await self.was_created_again(context):
            return
        container = self.container_name(context)
        try:
            listed = await list_objects(context.cloud, container, _DELETES_BETWEEN_CHECKPOINTS)
        except CloudObjectNotFound:
            return
        if not listed:
            await context.cloud.delete(CONTAINER, container)
        elif names := await self.objects_to_delete(context, [each["name"] for each in listed]):
            for name in names:
                await context.cloud.delete(CONTAINER, container, name)
            raise NotReady
