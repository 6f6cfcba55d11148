"""Creates and updates: a worker checks the templates with no lock held, then one transaction stores them."""

import time
import uuid
from collections.abc import Awaitable, Callable
from typing import Final

from fastapi import Request

from stoker_api.accepting import Ticket, announce, open_ticket, operating
from stoker_api.context import Context
from stoker_api.deps import caller_of, context_of, load_stack, no_stack
from stoker_api.errors import Conflict, NotFound, NotSupported, OverLimit, quoted
from stoker_api.work import preparing, previewing
from stoker_api.work.preparing import Asker, Prepared
from stoker_api.work.stored import Stored
from stoker_converge.rows import Stack
from stoker_store.api import commands, revisions, stacks
from stoker_store.api.sealed_trees import SealedTree, sealed_tree
from stoker_store.api.stacks import StackView
from stoker_store.leases import served_pools

_TRIES: Final = 20

Prepare = Callable[[Stored, Asker], Awaitable[Prepared]]
"""Makes the next revision from the current one."""


class _Overtaken(Exception):
    """The stack's revision changed while the request was being checked against it."""


async def pools_on(context: Context) -> set[str]:
    async with context.db.connection() as connection:
        return await served_pools(connection)


async def asker_of(request: Request) -> Asker:
    caller = caller_of(request)
    token = None if caller.authenticator is None else caller.token
    return Asker(caller.project, await pools_on(context_of(request)), token)


async def prepare_create(request: Request, raw: bytes) -> tuple[str, Prepared]:
    """Also gives the new stack's id, which its templates may use."""
    context, project, id = context_of(request), caller_of(request).project, str(uuid.uuid4())
    return id, await context.workers.run(project, preparing.create, raw, id, await asker_of(request))


async def require_free_name(context: Context, project: str, name: str) -> None:
    async with context.db.connection() as connection:
        found = await stacks.by_name(connection, project, name)
    if found is not None and found.parent_id is None:
        raise _name_taken(name)


async def create(request: Request, raw: bytes) -> Ticket:
    context, caller = context_of(request), caller_of(request)
    id, new = await prepare_create(request, raw)
    if caller.authenticator is not None:  # Credentials are made outside, and cannot be rolled back.
        await require_free_name(context, caller.project, new.name)
    credentials = await caller.credentials(None)
    first = Stack(id, new.name, None, None, "", 0, time.time())
    first.description, first.parameters = new.description, new.parameters
    most = context.settings.max_stacks_per_project
    async with context.db.transaction() as connection:
        if not await commands.has_room(connection, caller.project, most):
            raise OverLimit(f"The project already has {most} stacks, which is this server's limit.")
        if not await commands.add_root(connection, context.db.vault, caller.project, first, caller.user):
            raise _name_taken(new.name)
        ticket = await open_ticket(request, connection, caller.project, id, id, credentials)
        number = await ticket.add_revision(new.revision, new.options)
        await ticket.send("adopt" if new.revision.kind == "adopt" else "create", new.extras, revision=number)
    announce(request, ticket)
    return ticket


def _name_taken(name: str) -> Conflict:
    return Conflict(f"A stack named {quoted(name)} already exists.", "StackExists")


async def stored_revision(context: Context, stack: StackView, number: int | None = None) -> Stored:
    """By default, the one that the stack shows."""
    async with context.db.connection() as connection:
        # A create that was rolled back leaves no revision current; what was sent is then the best answer.
        wanted = number or stack.revision or await revisions.last_sent(connection, stack.root_id, stack.id)
        found = await revisions.sealed_revision(connection, stack.root_id, wanted or 0)
    if found is None:
        raise NotFound(f"The stack {quoted(stack.name)} has no revision {wanted}.")
    return Stored(stack, found)


async def tree_of(context: Context, stack: StackView) -> SealedTree:
    tree = await sealed_tree(context.db, stack.root_id, [stack.revision])
    if tree is None:
        raise no_stack(stack.name)
    return tree


def from_body(context: Context, raw: bytes, *, patch: bool) -> Prepare:
    def prepare(current: Stored, asker: Asker) -> Awaitable[Prepared]:
        return context.workers.run(current.stack.project, preparing.update, raw, current, asker, patch=patch)

    return prepare


def from_revision(context: Context, source: Stored, kind: str, *, converge: bool = False) -> Prepare:
    def prepare(current: Stored, asker: Asker) -> Awaitable[Prepared]:
        project = current.stack.project
        return context.workers.run(project, preparing.repeat, source, current, asker, kind, converge=converge)

    return prepare


def require_updatable(stack: StackView) -> None:
    if stack.deleting or stack.action == "DELETE":
        raise NotSupported(f"The stack {quoted(stack.name)} is being deleted, so it cannot be updated.")


async def update(request: Request, stack: StackView, prepare: Prepare) -> Ticket:
    context = context_of(request)
    async with context.updates.of(stack.id):
        for _ in range(_TRIES):
            fresh = await load_stack(context, stack.project, stack.id)
            if fresh is None:
                raise no_stack(stack.name)
            try:
                return await _try_update(request, fresh, prepare)
            except _Overtaken:
                continue
    raise Conflict(f"Other updates of the stack {quoted(stack.name)} kept overtaking this one. Try again.")


async def _try_update(request: Request, stack: StackView, prepare: Prepare) -> Ticket:
    context = context_of(request)
    require_updatable(stack)
    new = await prepare(await stored_revision(context, stack), await asker_of(request))
    await _require_order(context, stack, new)
    async with operating(request, stack) as ticket:
        require_updatable(ticket.stack)
        if ticket.stack.revision != stack.revision:
            raise _Overtaken
        number = await ticket.add_revision(new.revision, new.options)
        await ticket.send("update", new.extras, revision=number)
    return ticket


async def _require_order(context: Context, stack: StackView, new: Prepared) -> None:
    """Only `delete_first` can make an update impossible to order, so only then is it rehearsed."""
    async with context.db.connection() as connection:
        risky = new.revision.reorders or await revisions.may_reorder(connection, stack.root_id)
    if risky:
        tree = await tree_of(context, stack)
        await context.workers.run(stack.project, previewing.require_order, tree, stack.id, new)
