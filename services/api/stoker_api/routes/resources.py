"""A stack's resources. Wherever a route takes a name, it also takes a path such as `web.nodes.0.server`."""

from collections.abc import AsyncIterator, Sequence
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from stoker_api import formats
from stoker_api.accepting import accepting
from stoker_api.context import Context
from stoker_api.deps import (
    RESOURCE,
    STACK,
    Ctx,
    OwnStartedStack,
    Several,
    StartedStack,
    caller_of,
    context_of,
    links_of,
    small_body,
)
from stoker_api.encoding import shaped
from stoker_api.errors import BadRequest, Conflict, NotFound, quoted
from stoker_api.masking import Masker
from stoker_api.replies import reply, streamed
from stoker_api.routes.software import metadata_document
from stoker_api.shapes import Mark, takes
from stoker_converge.rows import Resource
from stoker_hot.values import JsonMap
from stoker_store.api import resources, stacks
from stoker_store.api.stacks import StackView
from stoker_store.database import Connection

router = APIRouter(tags=["resources"])


class Wanted(BaseModel):
    model_config = ConfigDict(extra="forbid")

    nested_depth: int = Field(0, ge=0, lt=2**31)
    with_detail: bool = False
    name: list[str] = []
    status: list[str] = []
    action: list[str] = []
    type: list[str] = []
    id: list[str] = []
    physical_resource_id: list[str] = []


class _Presenter:
    """Formats pages of resources. What it knows of their stacks lasts only from one page to the next."""

    def __init__(self, request: Request, project: str, *, detail: bool) -> None:
        self._context, self._links = context_of(request), links_of(request)
        self._project, self._detail = project, detail
        self._reader = not caller_of(request).may("member")
        self._users: dict[str, dict[str, list[str]]] = {}
        self._maskers: dict[str, Masker] = {}

    async def page(self, rows: Sequence[Resource]) -> list[JsonMap]:
        holders = {row.stack_id for row in rows}
        async with self._context.db.connection() as connection:
            names = await stacks.names_of(connection, holders | {r.nested_id for r in rows if r.nested_id})
            await self._learn(connection, holders)
        urls = {id: self._links.stack(self._project, name, id) for id, (name, _) in names.items()}
        return [
            formats.resource_summary(
                row,
                urls[row.stack_id],
                urls.get(row.nested_id or ""),
                names[row.stack_id][1],
                self._users[row.stack_id].get(row.name, ()),
            )
            | (self._details(row) if self._detail else {})
            for row in rows
            if row.stack_id in names
        ]

    async def _learn(self, connection: Connection, holders: set[str]) -> None:
        new = holders - self._users.keys()
        self._users = {id: self._users[id] for id in holders - new} | await resources.users_in(
            connection, new
        )
        if self._detail:
            self._maskers = {id: self._maskers[id] for id in holders - new}
            for id in new:
                self._maskers[id] = Masker(await stacks.secrets_of(connection, self._context.db.vault, id))

    def _details(self, row: Resource) -> JsonMap:
        masker, schema = self._maskers[row.stack_id], self._context.catalog.get(row.resolved_type)
        attributes = {**dict.fromkeys(schema.attributes if schema else ()), **row.attributes}
        return {
            "description": "",
            "attributes": masker.attributes(attributes, schema) if self._reader else attributes,
            "properties": masker.properties(row.properties, schema),
            "drift": row.drift and masker.properties(row.drift, schema),
        }


async def resource_named(connection: Connection, context: Context, stack: StackView, name: str) -> Resource:
    """By name, by path, or else by physical id."""
    vault = context.db.vault
    if found := await resources.find_resource(connection, vault, stack.id, name):
        return found
    match await resources.by_physical_id(connection, vault, stack.id, name):
        case [only]:
            return only
        case []:
            raise NotFound(
                f"The resource {quoted(name)} could not be found in the stack {quoted(stack.name)}.",
                "ResourceNotFound",
            )
    raise BadRequest(f"Several resources have the physical id {quoted(name)}.", "PhysicalResourceIDAmbiguity")


@router.get(STACK + "/resources")
async def list_resources(
    request: Request, stack: StartedStack, context: Ctx, wanted: Annotated[Wanted, Query()]
) -> Response:
    presenter = _Presenter(request, stack.project, detail=wanted.with_detail)
    kept = resources.ResourceFilter(
        depth=wanted.nested_depth,
        names=wanted.name,
        states=wanted.status,
        actions=wanted.action,
        types=wanted.type,
        ids=wanted.id,
        physical_ids=wanted.physical_resource_id,
    )

    async def pages() -> AsyncIterator[list[JsonMap]]:
        async for rows in resources.list_resources(context.db, stack, kept):
            yield await presenter.page(rows)

    return await streamed("resources", pages())


@router.get(RESOURCE)
async def show_resource(
    request: Request, stack: StartedStack, context: Ctx, resource_name: str, with_attr: Several = None
) -> Response:
    """Hidden values are masked in its properties, and for a reader in its attributes too."""
    async with context.db.connection() as connection:
        row = await resource_named(connection, context, stack, resource_name)
    (shown,) = await _Presenter(request, stack.project, detail=True).page([row])
    shown["attributes"] = dict.fromkeys(with_attr or ()) | shown["attributes"]
    return reply({"resource": shown})


@router.get(RESOURCE + "/metadata")
async def show_metadata(request: Request, stack: StartedStack, context: Ctx, resource_name: str) -> Response:
    """A server's also has its deployments, but not for a reader: their inputs may be hidden values."""
    async with context.db.connection() as connection:
        row = await resource_named(connection, context, stack, resource_name)
        secrets = await stacks.secrets_of(connection, context.db.vault, row.stack_id)
    if not caller_of(request).may("member"):
        return reply({"metadata": Masker(secrets).value(row.metadata or {})})
    document = await metadata_document(context, stack.project, row.metadata, row.physical_id)
    return reply({"metadata": document if document["deployments"] else row.metadata or {}})


@router.patch(RESOURCE, openapi_extra=takes(Mark))
async def mark_resource(
    request: Request, stack: OwnStartedStack, context: Ctx, resource_name: str
) -> Response:
    """The next update replaces a resource that is marked unhealthy."""
    mark = shaped(await small_body(request), Mark)
    reason = mark.resource_status_reason or f"Marked {'un' if mark.mark_unhealthy else ''}healthy by a user"
    async with accepting(request, stack.project, stack.root_id, stack.id) as ticket:
        row = _at_rest(await resource_named(ticket.connection, context, stack, resource_name))
        await ticket.send("mark", {"unhealthy": mark.mark_unhealthy, "reason": reason}, resource_id=row.id)
    await ticket.taken()
    return reply(None, headers=ticket.headers)


@router.delete(RESOURCE + "/abandon", status_code=202)
async def abandon_resource(
    request: Request, stack: OwnStartedStack, context: Ctx, resource_name: str
) -> Response:
    """Forgets one resource and leaves its object: the way out when a delete can never succeed."""
    async with accepting(request, stack.project, stack.root_id, stack.id) as ticket:
        row = _at_rest(await resource_named(ticket.connection, context, stack, resource_name))
        stuck = await resources.stuck_generation(ticket.connection, row)
        await ticket.send("abandon_resource", resource_id=stuck or row.id)
    await ticket.taken()
    return Response(status_code=202, headers=ticket.headers)


def _at_rest(row: Resource) -> Resource:
    if row.status == "IN_PROGRESS":
        raise Conflict(
            f"The resource {quoted(row.path)} is {row.action}_IN_PROGRESS. Try again when that has ended."
        )
    return row
