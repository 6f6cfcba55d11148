"""What a request would do, with nothing stored."""

from fastapi import APIRouter, Request, Response

from stoker_api import changes
from stoker_api.deps import PROJECT, STACK, Ctx, Member, OwnStartedStack, Reader, links_of, template_body
from stoker_api.replies import reply
from stoker_api.shapes import StackRequest, takes
from stoker_api.work import preparing, previewing

router = APIRouter(tags=["previews"])


@router.post(PROJECT + "/validate", openapi_extra=takes(StackRequest))
async def validate_template(
    request: Request, caller: Reader, context: Ctx, show_nested: bool = False, ignore_errors: str = ""
) -> Response:
    raw, asker = await template_body(request), await changes.asker_of(request)
    ignored = [code.strip() for code in ignore_errors.split(",") if code.strip()]
    return reply(
        await context.workers.run(caller.project, preparing.describe, raw, asker, show_nested, ignored)
    )


@router.post(PROJECT + "/stacks/preview", openapi_extra=takes(StackRequest))
async def preview_create(request: Request, caller: Member, context: Ctx) -> Response:
    id, new = await changes.prepare_create(request, await template_body(request))
    await changes.require_free_name(context, caller.project, new.name)
    project, links = caller.project, links_of(request)
    return reply(await context.workers.run(project, previewing.create, project, id, new, links))


@router.put(STACK + "/preview", openapi_extra=takes(StackRequest))
@router.patch(STACK + "/preview", openapi_extra=takes(StackRequest))
async def preview_update(
    request: Request, stack: OwnStartedStack, context: Ctx, show_nested: bool = False
) -> Response:
    """`resource_changes` has Heat's five lists; `changes` covers the whole tree, and gives the causes."""
    prepare = changes.from_body(context, await template_body(request), patch=request.method == "PATCH")
    changes.require_updatable(stack)
    new = await prepare(await changes.stored_revision(context, stack), await changes.asker_of(request))
    tree = await changes.tree_of(context, stack)
    return reply(
        await context.workers.run(stack.project, previewing.update, tree, stack.id, new, show_nested)
    )
