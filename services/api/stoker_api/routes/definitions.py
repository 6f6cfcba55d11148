"""What a stack was made from: its template, environment and files, now and in earlier revisions."""

from typing import Annotated

from fastapi import APIRouter, Path, Request, Response

from stoker_api import changes
from stoker_api.deps import STACK, Count, Ctx, ThisStack, caller_of, context_of
from stoker_api.encoding import iso_time
from stoker_api.replies import reply, streamed
from stoker_api.work import showing
from stoker_hot.values import JsonMap
from stoker_store.api import revisions
from stoker_store.api.stacks import StackView

router = APIRouter(tags=["definitions"])


async def _part(request: Request, stack: StackView, part: showing.Part) -> Response:
    context = context_of(request)
    current = await changes.stored_revision(context, stack)
    masked = not caller_of(request).may("member")
    tree = None
    if (
        part == "template"
        and stack.parent_id is not None
        and stack.open(context.db.vault).template_file is None
    ):
        tree = await changes.tree_of(context, stack)  # It may be a group, whose members are its template.
    return reply(await context.workers.run(stack.project, showing.part, current, part, tree, masked=masked))


@router.get(STACK + "/template")
async def show_template(request: Request, stack: ThisStack) -> Response:
    """For a reader, hidden values are masked."""
    return await _part(request, stack, "template")


@router.get(STACK + "/environment")
async def show_environment(request: Request, stack: ThisStack) -> Response:
    """Hidden values are masked."""
    return await _part(request, stack, "environment")


@router.get(STACK + "/files")
async def show_files(request: Request, stack: ThisStack) -> Response:
    """For a reader, hidden values are masked."""
    return await _part(request, stack, "files")


def _revision(stack: StackView, row: revisions.Revision) -> JsonMap:
    return {
        "number": row.number,
        "created_at": iso_time(row.created_at),
        "kind": row.kind,
        "stack_id": row.stack_id,
        "user": row.username,
        "current": row.number == stack.revision,
        "good": row.number == stack.good_revision,
    }


@router.get(STACK + "/revisions")
async def list_revisions(stack: ThisStack, context: Ctx, limit: Count = None) -> Response:
    """Newest first. A root's list also has those that were sent to its nested stacks."""
    found = revisions.list_revisions(context.db, stack.root_id, stack.parent_id and stack.id, limit)
    return await streamed("revisions", ([_revision(stack, row) for row in page] async for page in found))


@router.get(STACK + "/revisions/{number}")
async def show_revision(
    stack: ThisStack, context: Ctx, number: Annotated[int, Path(ge=1, lt=2**31)]
) -> Response:
    """Hidden values are masked."""
    stored = await changes.stored_revision(context, stack, number)
    about = _revision(stack, stored.revision.about)
    return reply(await context.workers.run(stack.project, showing.revision, stored, about))
