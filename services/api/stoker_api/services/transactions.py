"""Stores a request as a command: lock the root, reload the stack, write, commit, then notify the planner."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from stoker_api.auth import Caller
from stoker_api.errors import Conflict, NotSupported, quoted
from stoker_api.services import audit, import_rules, safeguard_rules
from stoker_api.services.context import ApiContext
from stoker_api.services.identity import credentials_to_store
from stoker_api.services.lookup import stack_not_found
from stoker_api.workers.prepare import PreparedRevision
from stoker_bus.messages import CommandAccepted
from stoker_converge.model.commands import Command, CommandRequest, RollBack
from stoker_converge.model.drift import Finding
from stoker_converge.model.plans import AppliedPlan
from stoker_hot.values import JsonMap
from stoker_runtime.audit import Details
from stoker_store.api import commands, stacks
from stoker_store.api.commands import NewRevision, RootCounters, StackOptions
from stoker_store.api.stacks import StackView
from stoker_store.core.credentials import load_credentials, store_credentials
from stoker_store.core.database import UNAVAILABLE, Connection
from stoker_store.drift import policies


@dataclass(frozen=True, slots=True)
class CommandReceipt:
    """Identifies a stored command, so that a client can pick out the events of its own operation."""

    operation: int
    sequence: int
    """The tree's last event before the command was stored."""


class CommandTransaction:
    """The transaction in which one request stores its command, while it holds the root's row lock."""

    def __init__(
        self,
        context: ApiContext,
        caller: Caller,
        connection: Connection,
        stack: StackView,
        counters: RootCounters,
    ) -> None:
        self.connection = connection
        self.stack = stack
        """The stack as read under the lock."""
        self.counters = counters
        self.is_approved = False
        """Set this if the request comes from a plan that has the approval which the stack needs."""
        self._context = context
        self._caller = caller
        self._accepted: CommandAccepted | None = None
        self._revision: int | None = None
        self.has_new_credentials = False
        self._options = StackOptions(stack.tags, stack.timeout_minutes, stack.rollback)

    @classmethod
    async def begin(
        cls, context: ApiContext, caller: Caller, connection: Connection, *, root_id: str, stack_id: str
    ) -> "CommandTransaction":
        """Lock the root and reload the stack, on a connection that is already in a transaction."""
        counters = await commands.lock_root(connection, root_id)
        stack = await stacks.by_id(connection, caller.project, stack_id)
        if counters is None or stack is None or stack.deleted_at is not None:
            raise stack_not_found(stack.name if stack else stack_id)
        return cls(context, caller, connection, stack, counters)

    @property
    def receipt(self) -> CommandReceipt | None:
        """The receipt of the command, or None if no command was added."""
        if self._accepted is None:
            return None
        return CommandReceipt(self._accepted.number, self.counters.sequence)

    async def store_credentials(self, credentials: JsonMap | None) -> None:
        """Replace the tree's credentials. None keeps the stored ones."""
        if credentials is not None:
            vault = self._context.db.vault
            await store_credentials(self.connection, vault, self.stack.root_id, credentials)
            self.has_new_credentials = True

    async def add_revision(self, revision: NewRevision, options: StackOptions) -> int:
        """Store the tree's next revision, and return its number."""
        number = self.counters.last_revision + 1
        if revision.needs_format_2:
            keys = "The keys protect, moved_from, adopt and drift of update_policy"
            safeguard_rules.require_format_2(self._context.db.vault, keys)
        if revision.overrides_drift and self._context.db.vault.write_format > 1:
            await policies.watch_overrides(self.connection, self.stack.root_id, self._context.pools)
        await commands.add_revision(
            self.connection,
            self._context.db.vault,
            root_id=self.stack.root_id,
            stack_id=self.stack.id,
            number=number,
            revision=revision,
            options=options,
            username=self._caller.user,
        )
        self._options = options
        return number

    def require_allowed(
        self, request: CommandRequest, *, new: PreparedRevision | None = None, subject: str | None = None
    ) -> None:
        """Refuse a request that the stack's safeguards forbid. `add_command` checks that too.

        Call this first if a plan of the request needs its new revision, or the name of its subject.
        """
        safeguard_rules.require_unprotected(self.stack, request)
        if not self.is_approved and safeguard_rules.needs_approval(self.stack, request):
            raise safeguard_rules.NeedsPlan(stack=self.stack, request=request, new=new, subject=subject)

    async def add_command(
        self,
        request: CommandRequest,
        *,
        plan: AppliedPlan | None = None,
        findings: list[Finding] | None = None,
    ) -> None:
        """Store the tree's next command. A transaction stores at most one."""
        context = self._context
        stack = self.stack
        import_rules.require_allowed(stack, request, has_new_credentials=self.has_new_credentials)
        self.is_approved |= await safeguard_rules.repeats_removal(self.connection, stack, request)
        self.require_allowed(request)
        minutes = self._options.timeout_minutes or context.settings.default_timeout_minutes
        command = Command(
            number=self.counters.accepted + 1,
            stack_id=stack.id,
            request=request,
            timeout_seconds=60.0 * minutes,
            rollback_on_failure=self._options.rollback,
            trace=self._caller.trace,
            plan=plan,
            findings=findings,
        )
        rolls_back_root = isinstance(request, RollBack) and stack.parent_id is None
        # The API reports this revision for the stack until the planner has read the command.
        visible_revision = command.revision or (rolls_back_root and stack.good_revision) or stack.revision
        await commands.add_command(
            self.connection, context.db.vault, stack.root_id, command, visible_revision
        )
        self._accepted = CommandAccepted(stack.root_id, command.number, command.kind)
        self._revision = command.revision

    async def record(self, action: str, details: Details | None = None) -> None:
        """Record the request in the audit trail. Call this after `add_command`, whose numbers it adds."""
        numbers = {"operation": self._accepted and self._accepted.number, "revision": self._revision}
        details = {**(details or {}), **{key: number for key, number in numbers.items() if number}}
        await audit.record(self.connection, self._caller, action, stack=self.stack, details=details)

    def notify_planner(self) -> None:
        """Publish the command after the commit. If the message is lost, a resync finds the row."""
        if self._accepted is not None:
            self._context.bus.publish(self._accepted)

    async def wait_until_read(self) -> None:
        """Wait about a second at most for the planner to read the committed command.

        The client's next request then sees the command's effect.
        """
        delay = 0.004
        with suppress(*UNAVAILABLE):  # The command is stored, so the request has succeeded anyway.
            while self._accepted is not None and delay < 1:
                await asyncio.sleep(delay)
                async with self._context.db.connection() as connection:
                    if await commands.is_read_by_planner(
                        connection, self._accepted.root_id, self._accepted.number
                    ):
                        return
                delay *= 2

    async def require_idle(self) -> None:
        """Refuse the request if the stack or its root has an operation in progress."""
        stack = self.stack
        root = await stacks.by_id(self.connection, stack.project, stack.root_id) if stack.parent_id else None
        for checked in (stack, root):
            if checked is not None and checked.status == "IN_PROGRESS":
                raise Conflict(
                    f"The stack {quoted(checked.name)} is {checked.state}."
                    " Try again when the operation has ended."
                )


def require_not_deleting(stack: StackView, participle: str) -> None:
    """Refuse the request if the stack is being deleted. `participle` names the request: "updated"."""
    if stack.deleting or stack.action == "DELETE":
        raise NotSupported(f"The stack {quoted(stack.name)} is being deleted, so it cannot be {participle}.")


@asynccontextmanager
async def command_transaction(
    context: ApiContext, caller: Caller, *, root_id: str, stack_id: str
) -> AsyncIterator[CommandTransaction]:
    """Run the block in a `CommandTransaction`, then commit and notify the planner.

    An exception in the block stores nothing. The planner waits for the same lock, so keep the block short.
    """
    async with context.root_locks.of(root_id), context.db.transaction() as connection:
        transaction = await CommandTransaction.begin(
            context, caller, connection, root_id=root_id, stack_id=stack_id
        )
        yield transaction
    transaction.notify_planner()


@asynccontextmanager
async def operation_transaction(
    context: ApiContext, caller: Caller, stack: StackView
) -> AsyncIterator[CommandTransaction]:
    """Run a `command_transaction` that also stores the caller's credentials, for the operation's tasks."""
    credentials = None
    if import_rules.gives_credentials(caller, stack):
        async with context.db.connection() as connection:
            stored = await load_credentials(connection, context.db.vault, stack.root_id)
        credentials = await credentials_to_store(context, caller, stored)
    async with command_transaction(context, caller, root_id=stack.root_id, stack_id=stack.id) as transaction:
        await transaction.store_credentials(credentials)
        yield transaction
