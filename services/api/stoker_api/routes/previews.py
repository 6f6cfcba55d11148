"""The routes that validate or preview a request, and store nothing."""

from fastapi import APIRouter, Request, Response

from stoker_api.http.bodies import read_template_body
from stoker_api.http.dependencies import Context, Member, Reader, SyncedWritableStack, links_of
from stoker_api.http.paths import PROJECT, STACK
from stoker_api.http.responses import json_response
from stoker_api.schemas.requests import StackRequest, request_body
from stoker_api.services import changes

router = APIRouter(tags=["previews"])


@router.post(PROJECT + "/validate", openapi_extra=request_body(StackRequest))
async def validate_template(
    request: Request, context: Context, caller: Reader, show_nested: bool = False, ignore_errors: str = ""
) -> Response:
    """Validate a template, and describe its parameters."""
    body = await read_template_body(request)
    codes = [code.strip() for code in ignore_errors.split(",") if code.strip()]
    return json_response(
        await changes.validate(context, caller, body, show_nested=show_nested, ignored_errors=codes)
    )


@router.post(PROJECT + "/stacks/preview", openapi_extra=request_body(StackRequest))
async def preview_create(request: Request, context: Context, caller: Member) -> Response:
    """Show the resources that a create would make."""
    body = await read_template_body(request)
    return json_response(await changes.preview_create(context, caller, body, links_of(request)))


@router.put(STACK + "/preview", openapi_extra=request_body(StackRequest))
@router.patch(STACK + "/preview", openapi_extra=request_body(StackRequest))
async def preview_update(
    request: Request, context: Context, caller: Member, stack: SyncedWritableStack, show_nested: bool = False
) -> Response:
    """Show what an update would change.

    `resource_changes` has Heat's five lists. `changes` covers the whole tree, and gives the causes.
    """
    build = changes.from_body(context, await read_template_body(request), patch=request.method == "PATCH")
    return json_response(await changes.preview_update(context, caller, stack, build, show_nested=show_nested))
