"""The routes that redirect a stack's name, id or ARN to its URL. Heat's clients read the id from there."""

import re
from typing import Final
from urllib.parse import quote

from fastapi import Request
from starlette.convertors import PathConvertor, register_url_convertor

from stoker_api.http.dependencies import authenticate, context_of, links_of
from stoker_api.http.paths import PROJECT
from stoker_api.http.responses import (
    JsonResponse,
    json_response,
)
from stoker_api.http.routing import new_router
from stoker_api.schemas.responses.stacks import StackLocationResponse
from stoker_api.services import lookup

_ARN: Final = re.compile(r"openstack:heat::[^:]*:stacks/[^/]+/(?P<id>[^/]+)(?P<subpath>/.*)?", re.DOTALL)
_METHODS: Final = ["GET", "POST", "PUT", "PATCH", "DELETE"]


class _StackSubpathConvertor(PathConvertor):
    """Matches the paths that exist below a stack."""

    regex = (
        "(?:resources|events|template|actions|environment|files|outputs|snapshots|preview|export|abandon"
        "|revisions|graph|progress|timeline|why|plan|protection|approval|drift-checks|drift-policy)(?s:/.*)?"
    )


class _RemainderConvertor(PathConvertor):
    """Matches the rest of a path, even one with a line break."""

    regex = "(?s:.*)"


register_url_convertor("stack_subpath", _StackSubpathConvertor())
register_url_convertor("remainder", _RemainderConvertor())

router = new_router("stacks")


async def find_stack(request: Request, stack_name: str) -> JsonResponse[StackLocationResponse]:
    """Redirect to `/stacks/{name}/{id}`. Any path below this one, such as `events`, redirects too."""
    return await _redirect(request, stack_name)


for _method in _METHODS:
    router.add_api_route(
        PROJECT + "/stacks/{stack_name}",
        find_stack,
        methods=[_method],
        status_code=302,
        name="find_stack" if _method == "GET" else f"find_stack_for_{_method.lower()}",
    )


@router.api_route(
    PROJECT + "/stacks/{stack_name}/{part:stack_subpath}", methods=_METHODS, include_in_schema=False
)
async def find_stack_subpath(
    request: Request, stack_name: str, part: str
) -> JsonResponse[StackLocationResponse]:
    """Redirect a path below a stack's name or id."""
    return await _redirect(request, stack_name, f"/{part}")


@router.api_route(PROJECT + "/stacks/arn:{arn:remainder}", methods=_METHODS, include_in_schema=False)
async def find_stack_by_arn(request: Request, arn: str) -> JsonResponse[StackLocationResponse]:
    """Redirect a stack's ARN, or a path below the ARN."""
    if match := _ARN.fullmatch(arn):
        return await _redirect(request, match["id"], match["subpath"] or "")
    return await _redirect(request, f"arn:{arn}")


async def _redirect(
    request: Request, name_or_id: str, subpath: str = ""
) -> JsonResponse[StackLocationResponse]:
    caller = await authenticate(request, "reader" if request.method == "GET" else "member")
    stack = await lookup.find_stack(context_of(request), caller, name_or_id)
    stack_url = links_of(request).stack(caller.project, stack.name, stack.id)
    location = stack_url + quote(subpath, errors="replace")
    if query := request.scope["query_string"]:
        location += "?" + quote(query, safe="%&=+,:/")
    return json_response({"location": location}, 302, {"Location": location})
