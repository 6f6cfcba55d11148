"""Turns a request into a stored command: lock the root, look again, write, commit, then tell the planner."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from fastapi import Request

from stoker_api.deps import caller_of, context_of, no_stack
from stoker_api.errors import Conflict, NotSupported, quoted
from stoker_bus.messages import CommandAccepted
from stoker_converge.messages import Command, CommandKind
from stoker_hot.values import JsonMap
from stoker_store.api import commands, stacks
from stoker_store.api.commands import Counters, NewRevision, Options
from stoker_store.api.stacks import StackView
from stoker_store.database import UNAVAILABLE, Connection


class Ticket:
    """One request's transaction. `stack` is as it stands under the root's lock."""

    def __init__(
        self, request: Request, connection: Connection, stack: StackView, counters: Counters
    ) -> None:
        self.connection = connection
        self.stack = stack
        self.counters = counters
        self.sent: CommandAccepted | None = None
        self._request = request
        self._options = Options(stack.tags, stack.timeout_minutes, stack.rollback)

    @property
    def headers(self) -> dict[str, str]:
        """With these a client can tell its own operation's events from any other's."""
        if self.sent is None:
            return {}
        return {"Stoker-Operation": str(self.sent.number), "Stoker-Sequence": str(self.counters.sequence)}

    async def add_revision(self, revision: NewRevision, options: Options) -> int:
        number, user = self.counters.last_revision + 1, caller_of(self._request).user
        stack = self.stack
        await commands.add_revision(self.connection, stack.root_id, stack.id, number, revision, options, user)
        self._options = options
        return number

    async def send(
        self,
        kind: CommandKind,
        options: JsonMap | None = None,
        *,
        revision: int | None = None,
        resource_id: int | None = None,
    ) -> None:
        context, stack = context_of(self._request), self.stack
        minutes = self._options.timeout_minutes or context.settings.default_timeout_minutes
        command = Command(
            number=self.counters.accepted + 1,
            kind=kind,
            stack_id=stack.id,
            revision=revision,
            resource_id=resource_id,
            timeout_seconds=60.0 * minutes,
            rollback=self._options.rollback,
            options=options or {},
            trace=self._request.state.trace,
        )
        returns = kind == "rollback" and stack.parent_id is None
        shown = revision or (returns and stack.good_revision) or stack.revision
        await commands.add_command(self.connection, context.db.vault, stack.root_id, command, shown)
        self.sent = CommandAccepted(stack.root_id, command.number, kind)

    async def taken(self) -> None:
        """After the commit, gives the planner a moment to read the command, so that its effect shows."""
        database, delay = context_of(self._request).db, 0.004
        with suppress(*UNAVAILABLE):  # The command is stored, so the answer stays 2xx.
            while self.sent is not None and delay < 1:
                await asyncio.sleep(delay)
                async with database.connection() as connection:
                    if await commands.is_taken(connection, self.sent.root_id, self.sent.number):
                        return
                delay *= 2

    def require_undeleted(self, doing: str) -> None:
        if self.stack.deleting or self.stack.action == "DELETE":
            raise NotSupported(
                f"The stack {quoted(self.stack.name)} is being deleted, so it cannot be {doing}."
            )

    async def require_idle(self) -> None:
        """Neither this stack nor its root may be in the middle of an operation."""
        stack = self.stack
        root = await stacks.by_id(self.connection, stack.project, stack.root_id) if stack.parent_id else None
        for busy in (stack, root):
            if busy is not None and busy.status == "IN_PROGRESS":
                raise Conflict(
                    f"The stack {quoted(busy.name)} is {busy.state}. Try again when that has ended."
                )


@asynccontextmanager
async def accepting(
    request: Request, project: str, root_id: str, stack_id: str, credentials: JsonMap | None = None
) -> AsyncIterator[Ticket]:
    """An exception inside stores nothing. The planner waits for this lock, so do no slow work here."""
    context = context_of(request)
    async with context.locks.of(root_id), context.db.transaction() as connection:
        ticket = await open_ticket(request, connection, project, root_id, stack_id, credentials)
        yield ticket
    announce(request, ticket)


@asynccontextmanager
async def operating(request: Request, stack: StackView) -> AsyncIterator[Ticket]:
    """`accepting`, for a request whose work may need the caller's credentials."""
    caller, database, credentials = caller_of(request), context_of(request).db, None
    if caller.authenticator is not None:
        async with database.connection() as connection:
            stored = await commands.stored_credentials(connection, database.vault, stack.root_id)
        credentials = await caller.credentials(stored)
    async with accepting(request, stack.project, stack.root_id, stack.id, credentials) as ticket:
        yield ticket


async def open_ticket(
    request: Request, connection: Connection, project: str, root_id: str, id: str, credentials: JsonMap | None
) -> Ticket:
    counters = await commands.lock_root(connection, root_id)
    stack = await stacks.by_id(connection, project, id)
    if counters is None or stack is None or stack.deleted_at is not None:
        raise no_stack(stack.name if stack else id)
    if credentials is not None:
        await commands.store_credentials(connection, context_of(request).db.vault, root_id, credentials)
    return Ticket(request, connection, stack, counters)


def announce(request: Request, ticket: Ticket) -> None:
    """After the commit. If the message is lost, a sweep finds the row."""
    if ticket.sent is not None:
        context_of(request).bus.publish(ticket.sent)
