"""From a name, an id or an ARN to a stack's own URL. Heat's clients read the id from the redirect."""

import re
from typing import Final
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from starlette.convertors import PathConvertor, register_url_convertor

from stoker_api.deps import PROJECT, admit, context_of, links_of, no_stack
from stoker_api.replies import reply
from stoker_store.api import stacks

_ARN: Final = re.compile(r"openstack:heat::[^:]*:stacks/[^/]+/(?P<id>[^/]+)(?P<rest>/.*)?", re.DOTALL)
_METHODS: Final = ["GET", "POST", "PUT", "PATCH", "DELETE"]


class _Part(PathConvertor):
    regex = (
        "(?:resources|events|template|actions|environment|files|outputs|snapshots|preview|export|abandon"
        "|revisions|graph|progress|timeline|why)(?s:/.*)?"
    )


class _Rest(PathConvertor):
    regex = "(?s:.*)"


register_url_convertor("stack_part", _Part())
register_url_convertor("rest", _Rest())

router = APIRouter(tags=["stacks"])


async def find_stack(request: Request, stack_name: str) -> Response:
    """Redirects to `/stacks/{name}/{id}`. So does any path below this one, such as `events`."""
    return await _redirect(request, stack_name, "")


for _method in _METHODS:
    router.add_api_route(PROJECT + "/stacks/{stack_name}", find_stack, methods=[_method], status_code=302)


@router.api_route(
    PROJECT + "/stacks/{stack_name}/{part:stack_part}", methods=_METHODS, include_in_schema=False
)
async def find_part(request: Request, stack_name: str, part: str) -> Response:
    return await _redirect(request, stack_name, f"/{part}")


@router.api_route(PROJECT + "/stacks/arn:{arn:rest}", methods=_METHODS, include_in_schema=False)
async def find_by_arn(request: Request, arn: str) -> Response:
    match = _ARN.fullmatch(arn)
    return await _redirect(request, *((match["id"], match["rest"] or "") if match else (f"arn:{arn}", "")))


async def _redirect(request: Request, name: str, rest: str) -> Response:
    project = (await admit(request, "reader" if request.method == "GET" else "member")).project
    async with context_of(request).db.connection() as connection:
        stack = await stacks.by_id(connection, project, name) if len(name) == 36 else None
        stack = stack or await stacks.by_name(connection, project, name)
    if stack is None:
        raise no_stack(name)
    location = links_of(request).stack(project, stack.name, stack.id) + quote(rest, errors="replace")
    if query := request.scope["query_string"]:
        location += "?" + quote(query, safe="%&=+,:/")
    return reply({"location": location}, 302, {"Location": location})
