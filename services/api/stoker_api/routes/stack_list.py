"""The routes that list stacks."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from stoker_api.http.dependencies import (
    Context,
    Reader,
    links_of,
)
from stoker_api.http.paths import PROJECT
from stoker_api.http.responses import list_response
from stoker_api.links import link
from stoker_api.schemas.queries import StackQuery
from stoker_api.services import (
    stack_list,
)
from stoker_hot.values import JsonMap

router = APIRouter(tags=["stacks"])


@router.get(PROJECT + "/stacks")
async def list_stacks(
    request: Request, context: Context, caller: Reader, query: Annotated[StackQuery, Query()]
) -> Response:
    """List stacks. The default order is newest first. A list that reaches `limit` has a `next` link."""
    links = links_of(request)
    listing = await stack_list.list_stacks(context, caller, query, links)
    trailing_fields: JsonMap = {} if listing.count is None else {"count": listing.count}

    async def pages() -> AsyncIterator[list[JsonMap]]:
        listed = 0
        async for page in listing.pages:
            listed += len(page)
            if listed == query.limit:
                next_query = request.url.include_query_params(marker=page[-1]["id"]).query
                trailing_fields["links"] = [link(f"{links.stacks(caller.project)}?{next_query}", "next")]
            yield page

    return await list_response("stacks", pages(), lambda: trailing_fields)


@router.get(PROJECT + "/stacks/detail")
async def list_stacks_in_detail(request: Request, context: Context, caller: Reader) -> Response:
    """List the project's root stacks with their parameters, but without their outputs."""
    return await list_response("stacks", stack_list.list_in_detail(context, caller, links_of(request)))
