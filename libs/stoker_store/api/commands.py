"""Stores accepted requests. Each write runs in a transaction that begins with `lock_root` or `add_root`."""

from dataclasses import dataclass
from typing import Final, NamedTuple

from stoker_converge.model.commands import Command
from stoker_converge.model.rows import Stack
from stoker_store.core.columns import optional_text, text
from stoker_store.core.database import Connection
from stoker_store.core.vault import Vault
from stoker_store.formats.blob_columns import COMMAND, REVISION, STACK
from stoker_store.formats.encoding import Encoded

_MAX_CONCURRENT_CREATES: Final = 500
"""Each create holds a connection, and PostgreSQL seldom allows more connections than this."""


class RootCounters(NamedTuple):
    """The numbers of a tree's last accepted command, last revision and last event."""

    accepted: int
    last_revision: int
    sequence: int


@dataclass(frozen=True, slots=True)
class StackOptions:
    """What a stack keeps from one request to the next."""

    tags: list[str] | None
    timeout_minutes: int | None
    rollback: bool


@dataclass(frozen=True, slots=True)
class NewRevision:
    """A validated revision that is not yet stored."""

    kind: str
    body: Encoded
    """The result of `versions.encode`. It is encrypted once the revision has its number."""
    needs_dry_run: bool
    """It may use `delete_first`, `protect` or `moved_from`, for which a request can be refused."""
    overrides_drift: bool = False
    """A resource in it may have a drift mode of its own."""
    needs_format_2: bool = False


async def lock_root(connection: Connection, root_id: str) -> RootCounters | None:
    """Lock the tree against other requests and the planner's steps. Return None if it does not exist."""
    row = await connection.fetchrow(
        "SELECT accepted, last_revision, sequence FROM roots WHERE id = $1 FOR NO KEY UPDATE", root_id
    )
    return None if row is None else RootCounters(*row)


async def is_below_stack_limit(connection: Connection, project: str, limit: int) -> bool:
    """Return whether the project may create a stack. Near the limit, creates wait for each other."""
    count = "SELECT count(*) FROM roots WHERE project = $1 AND deleted_at IS NULL"
    if await connection.fetchval(count, project) + _MAX_CONCURRENT_CREATES < limit:
        return True
    await connection.execute("SELECT pg_advisory_xact_lock(1, hashtext($1))", project)
    return bool(await connection.fetchval(count, project) < limit)


async def add_root(
    connection: Connection,
    vault: Vault,
    project: str,
    stack: Stack,
    username: str | None,
    *,
    origin: str | None = None,
    awaits_credentials: bool = False,
) -> bool:
    """Insert a tree, or return False if the name or the origin is taken.

    Clients see `stack` until the first step. `origin` is the id that an imported stack has in Heat.
    """
    status = await connection.execute(
        """
        WITH root AS (
            INSERT INTO roots (id, project, name, username, origin, import_state, awaits_credentials)
            VALUES ($1, $2, $3, $4, $8, $9, $10)
            ON CONFLICT DO NOTHING RETURNING id
        )
        INSERT INTO stacks (id, root_id, project, name, created_at, description, body)
        SELECT id, id, $2, $3, $5, $6, $7 FROM root
        """,
        stack.id,
        project,
        stack.name,
        optional_text(username),
        stack.created_at,
        text(stack.description),
        vault.encrypt(STACK, (stack.id,), stack),
        origin,
        origin and "copied",
        awaits_credentials,
    )
    return status == "INSERT 0 1"


async def add_revision(
    connection: Connection,
    vault: Vault,
    *,
    root_id: str,
    stack_id: str,
    number: int,
    revision: NewRevision,
    options: StackOptions,
    username: str,
) -> None:
    await connection.execute(
        """
        WITH counted AS (UPDATE roots SET last_revision = $3 WHERE id = $1),
        kept AS (UPDATE stacks SET tags = $8, timeout_minutes = $9, rollback = $10 WHERE id = $2)
        INSERT INTO revisions (
            root_id, stack_id, number, kind, username, reorders, body, earlier_options, options
        )
        VALUES ($1, $2, $3, $4, $5, $6, $7, (
            SELECT to_jsonb(s) FROM (SELECT tags, timeout_minutes, rollback FROM stacks WHERE id = $2) s
        ), jsonb_build_object('tags', $8::text[], 'timeout_minutes', $9::int, 'rollback', $10::bool))
        """,
        root_id,
        stack_id,
        number,
        revision.kind,
        optional_text(username),
        revision.needs_dry_run,
        vault.encrypt_encoded(REVISION, (root_id, number), revision.body),
        options.tags and [text(tag) for tag in options.tags],
        options.timeout_minutes,
        options.rollback,
    )


async def add_command(
    connection: Connection, vault: Vault, root_id: str, command: Command, shown_revision: int | None = None
) -> None:
    """Store a command. Until the planner reads it, its stack shows its action and `shown_revision`."""
    action = command.action
    on_root = action is not None and command.stack_id == root_id
    await connection.execute(
        """
        WITH counted AS (
            UPDATE roots SET accepted = $2, deleting = deleting OR $8,
                last_operation = CASE WHEN $7 THEN $2 ELSE last_operation END
            WHERE id = $1
        ), shown AS (
            UPDATE stacks SET accepted = $2, accepted_action = $9, accepted_revision = $10,
                accepted_at = epoch()
            WHERE id = $4 AND $9::text IS NOT NULL
        )
        INSERT INTO commands (root_id, number, kind, stack_id, revision, body) VALUES ($1, $2, $3, $4, $5, $6)
        """,
        root_id,
        command.number,
        command.kind,
        command.stack_id,
        command.revision,
        vault.encrypt(COMMAND, (root_id, command.number), command),
        on_root,
        on_root and action == "DELETE",
        action,
        shown_revision,
    )


async def is_read_by_planner(connection: Connection, root_id: str, number: int) -> bool:
    return (
        await connection.fetchval("SELECT taken < $2 FROM roots WHERE id = $1", root_id, number) is not True
    )


async def was_abandoned(connection: Connection, root_id: str, stack_id: str) -> bool:
    """Return whether the stack's last DELETE was an abandon, which must never be retried as a delete."""
    kind = await connection.fetchval(
        "SELECT kind FROM commands WHERE root_id = $1 AND stack_id = $2 AND kind IN ('delete', 'abandon')"
        " ORDER BY number DESC LIMIT 1",
        root_id,
        stack_id,
    )
    return bool(kind == "abandon")
