"""Lists of stacks."""

from collections.abc import AsyncIterator
from typing import Annotated, Final, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from stoker_api import formats
from stoker_api.deps import PROJECT, Ctx, Reader, links_of
from stoker_api.errors import BadRequest, Forbidden, quoted
from stoker_api.links import link
from stoker_api.replies import streamed
from stoker_hot.values import JsonMap
from stoker_store.api import stacks

_SHORT_KEYS: Final = {
    "name": "stack_name",
    "status": "stack_status",
    "created_at": "creation_time",
    "updated_at": "updated_time",
}

router = APIRouter(tags=["stacks"])


class Wanted(BaseModel):
    limit: int | None = Field(None, ge=0, le=2**53)
    marker: str = ""
    sort_keys: list[str] = []
    sort_dir: Literal["asc", "desc"] | None = None
    with_count: bool = False
    show_deleted: bool = False
    show_nested: bool = False
    global_tenant: bool = False
    id: list[str] = []
    name: list[str] = []
    stack_name: list[str] = []
    status: list[str] = []
    stack_status: list[str] = []
    action: list[str] = []
    stack_action: list[str] = []
    tenant: list[str] = []
    username: list[str] = []
    stack_owner: list[str] = []
    owner_id: list[str] = []
    parent: list[str] = []
    tags: str = ""
    tags_any: str = ""
    not_tags: str = ""
    not_tags_any: str = ""

    def filter(self, project: str) -> stacks.StackFilter:
        return stacks.StackFilter(
            project=None if self.global_tenant else project,
            deleted=self.show_deleted,
            nested=self.show_nested,
            ids=self.id,
            names=self.name + self.stack_name,
            states=self.status + self.stack_status,
            actions=self.action + self.stack_action,
            projects=self.tenant,
            usernames=self.username + self.stack_owner,
            parents=self.owner_id + self.parent,
            tags=_split(self.tags),
            tags_any=_split(self.tags_any),
            not_tags=_split(self.not_tags),
            not_tags_any=_split(self.not_tags_any),
        )

    def order(self) -> list[str]:
        keys = [_SHORT_KEYS.get(key, key) for keys in self.sort_keys for key in _split(keys)]
        for key in keys:
            if key not in stacks.SORT_KEYS:
                raise BadRequest(f"Stacks are sorted by {', '.join(stacks.SORT_KEYS)}, not by {quoted(key)}.")
        return keys


def _split(text: str) -> list[str]:
    return [part for part in text.split(",") if part]


@router.get(PROJECT + "/stacks")
async def list_stacks(
    request: Request, caller: Reader, context: Ctx, wanted: Annotated[Wanted, Query()]
) -> Response:
    """Newest first, unless it is sorted otherwise."""
    if wanted.global_tenant and not caller.may("admin"):
        raise Forbidden("Only an admin may list the stacks of all projects.")
    kept, keys, links = wanted.filter(caller.project), wanted.order(), links_of(request)
    extra: JsonMap = {}
    after = None
    async with context.db.connection() as connection:
        if wanted.with_count:
            extra["count"] = await stacks.count_stacks(connection, kept)
        if wanted.marker and not (
            after := await stacks.position(connection, kept.project, wanted.marker, keys)
        ):
            raise BadRequest(f"The marker {quoted(wanted.marker)} is not the id of a stack.")
    descending = wanted.sort_dir == "desc" if wanted.sort_dir else not keys

    async def pages() -> AsyncIterator[list[JsonMap]]:
        listed = 0
        async for page in stacks.list_stacks(
            context.db, kept, keys, descending=descending, after=after, limit=wanted.limit
        ):
            if (listed := listed + len(page)) == wanted.limit:
                query = request.url.include_query_params(marker=page[-1].id).query
                extra["links"] = [link(f"{links.stacks(caller.project)}?{query}", "next")]
            project = wanted.global_tenant
            yield [
                formats.stack_summary(links, s) | ({"project": s.project} if project else {}) for s in page
            ]

    return await streamed("stacks", pages(), lambda: extra)


@router.get(PROJECT + "/stacks/detail")
async def list_stacks_in_detail(request: Request, caller: Reader, context: Ctx) -> Response:
    links, vault = links_of(request), context.db.vault
    found = stacks.list_stacks(context.db, stacks.StackFilter(project=caller.project), bodies=True)
    pages = (
        [formats.stack_detail(links, s, s.open(vault), outputs=False) for s in page] async for page in found
    )
    return await streamed("stacks", pages)
