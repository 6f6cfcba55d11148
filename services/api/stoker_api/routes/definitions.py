"""The routes for a stack's template, environment, files and revisions."""

from fastapi import APIRouter, Response

from stoker_api.http.dependencies import (
    Context,
    OptionalCount,
    ReadableStack,
    Reader,
    RevisionNumber,
)
from stoker_api.http.paths import STACK
from stoker_api.http.responses import json_response, list_response
from stoker_api.services import (
    definitions,
)

router = APIRouter(tags=["definitions"])


@router.get(STACK + "/template")
async def show_template(context: Context, caller: Reader, stack: ReadableStack) -> Response:
    """Show the stack's template. For a reader, hidden values are masked."""
    return json_response(await definitions.show_part(context, caller, stack, "template"))


@router.get(STACK + "/environment")
async def show_environment(context: Context, caller: Reader, stack: ReadableStack) -> Response:
    """Show the stack's environment. Hidden values are masked."""
    return json_response(await definitions.show_part(context, caller, stack, "environment"))


@router.get(STACK + "/files")
async def show_files(context: Context, caller: Reader, stack: ReadableStack) -> Response:
    """Show the stack's files, by name. For a reader, hidden values are masked."""
    return json_response(await definitions.show_part(context, caller, stack, "files"))


@router.get(STACK + "/revisions")
async def list_revisions(context: Context, stack: ReadableStack, limit: OptionalCount = None) -> Response:
    """List the stack's revisions, newest first. A root also lists the revisions of its nested stacks."""
    return await list_response("revisions", definitions.list_revisions(context, stack, limit))


@router.get(STACK + "/revisions/{number}")
async def show_revision(context: Context, stack: ReadableStack, number: RevisionNumber) -> Response:
    """Show a revision's template, files and environment. Hidden values are masked."""
    return json_response(await definitions.show_revision(context, stack, number))
