"""A stack's life: create, show, update, delete, and leaving Stoker's care."""

from fastapi import APIRouter, Request, Response

from stoker_api import changes, formats
from stoker_api.accepting import operating
from stoker_api.deps import (
    PROJECT,
    STACK,
    Member,
    OwnStack,
    OwnStartedStack,
    StartedStack,
    ThisStack,
    context_of,
    links_of,
    template_body,
)
from stoker_api.errors import Conflict, NotFound, quoted
from stoker_api.links import link
from stoker_api.replies import reply
from stoker_api.shapes import StackRequest, takes
from stoker_api.work import exporting

router = APIRouter(tags=["stacks"])


@router.get(STACK)
async def show_stack(request: Request, stack: ThisStack, resolve_outputs: bool = True) -> Response:
    """A deleted stack is still shown by its id, until it is purged."""
    stored = stack.open(context_of(request).db.vault)
    return reply({"stack": formats.stack_detail(links_of(request), stack, stored, outputs=resolve_outputs)})


@router.post(PROJECT + "/stacks", status_code=201, openapi_extra=takes(StackRequest))
async def create_stack(request: Request, _: Member) -> Response:
    """With `adopt_stack_data`, it takes over the objects of an export."""
    ticket = await changes.create(request, await template_body(request))
    url = links_of(request).stack(ticket.stack.project, ticket.stack.name, ticket.stack.id)
    return reply(
        {"stack": {"id": ticket.stack.id, "links": [link(url)]}}, 201, {"Location": url, **ticket.headers}
    )


@router.put(STACK, status_code=202, openapi_extra=takes(StackRequest))
@router.patch(STACK, status_code=202, openapi_extra=takes(StackRequest))
async def update_stack(request: Request, stack: OwnStack) -> Response:
    """PUT replaces the template, files and environment. PATCH lays what it has over them."""
    raw, patch = await template_body(request), request.method == "PATCH"
    ticket = await changes.update(request, stack, changes.from_body(context_of(request), raw, patch=patch))
    return Response(status_code=202, headers=ticket.headers)


@router.delete(STACK, status_code=204)
async def delete_stack(request: Request, stack: OwnStack) -> Response:
    async with operating(request, stack) as ticket:
        await ticket.send("delete")
    return Response(status_code=204, headers=ticket.headers)


@router.get(STACK + "/outputs")
async def list_outputs(request: Request, stack: StartedStack) -> Response:
    outputs = stack.open(context_of(request).db.vault).outputs
    return reply({"outputs": [formats.output_summary(key, item) for key, item in outputs.items()]})


@router.get(STACK + "/outputs/{output_key:path}")
async def show_output(request: Request, stack: StartedStack, output_key: str) -> Response:
    outputs = stack.open(context_of(request).db.vault).outputs
    if output_key not in outputs:
        raise NotFound(f"The output {quoted(output_key)} was not found in {quoted(stack.name)}.", "NotFound")
    return reply({"output": formats.output(output_key, outputs[output_key])})


@router.get(STACK + "/export")
async def export_stack(request: Request, stack: OwnStartedStack) -> Response:
    """All that an adopt needs, hidden values included; so a reader may not have it."""
    context = context_of(request)
    tree = await changes.tree_of(context, stack)
    current = await changes.stored_revision(context, stack)
    return reply(await context.workers.run(stack.project, exporting.export, tree, current))


@router.delete(STACK + "/abandon")
async def abandon_stack(request: Request, stack: OwnStartedStack) -> Response:
    """Forgets the stack, leaves its objects, and answers with its export."""
    context = context_of(request)
    tree = await changes.tree_of(context, stack)
    current = await changes.stored_revision(context, stack)
    export = await context.workers.run(stack.project, exporting.export, tree, current, final=True)
    async with operating(request, stack) as ticket:
        await ticket.require_idle()
        if (ticket.counters.accepted, ticket.counters.sequence) != (tree.accepted, tree.sequence):
            raise Conflict("The stack changed while it was being exported. Try again.")
        await ticket.send("abandon")
    return reply(export, headers=ticket.headers)
