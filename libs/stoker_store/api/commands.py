"""Accepting requests. Each function runs in a transaction that begins with `lock_root` or `add_root`."""

from dataclasses import dataclass
from typing import Final, NamedTuple

from stoker_converge.messages import STARTS, Command
from stoker_converge.rows import Stack
from stoker_hot.values import JsonMap
from stoker_store.codec import optional_text, text
from stoker_store.database import Connection
from stoker_store.vault import Vault

_MOST_CREATES_AT_ONCE: Final = 500
"""Each holds a connection, and PostgreSQL seldom allows more of those."""


class Counters(NamedTuple):
    accepted: int
    last_revision: int
    sequence: int


@dataclass(frozen=True, slots=True)
class Options:
    """What a stack keeps from one request to the next."""

    tags: list[str] | None
    timeout_minutes: int | None
    rollback: bool


@dataclass(frozen=True, slots=True)
class NewRevision:
    kind: str
    sealed: bytes
    reorders: bool
    """It may ask for `delete_first`, so later updates must check that their work can be ordered."""


async def lock_root(connection: Connection, root_id: str) -> Counters | None:
    row = await connection.fetchrow(
        "SELECT accepted, last_revision, sequence FROM roots WHERE id = $1 FOR NO KEY UPDATE", root_id
    )
    return None if row is None else Counters(*row)


async def has_room(connection: Connection, project: str, most: int) -> bool:
    """Near the limit, other creates in the project wait from here to the commit, so that it is exact."""
    count = "SELECT count(*) FROM roots WHERE project = $1 AND deleted_at IS NULL"
    if await connection.fetchval(count, project) + _MOST_CREATES_AT_ONCE < most:
        return True
    await connection.execute("SELECT pg_advisory_xact_lock(1, hashtext($1))", project)
    return bool(await connection.fetchval(count, project) < most)


async def add_root(connection: Connection, vault: Vault, project: str, stack: Stack, username: str) -> bool:
    """False if the name is taken. `stack` is what a client sees until the planner's first step."""
    status = await connection.execute(
        """
        WITH root AS (
            INSERT INTO roots (id, project, name, username) VALUES ($1, $2, $3, $4)
            ON CONFLICT DO NOTHING RETURNING id
        )
        INSERT INTO stacks (id, root_id, project, name, created_at, description, body)
        SELECT id, id, $2, $3, $5, $6, $7 FROM root
        """,
        stack.id,
        project,
        stack.name,
        text(username),
        stack.created_at,
        text(stack.description),
        vault.seal(stack),
    )
    return status == "INSERT 0 1"


async def add_revision(
    connection: Connection,
    root_id: str,
    stack_id: str,
    number: int,
    revision: NewRevision,
    options: Options,
    username: str,
) -> None:
    await connection.execute(
        """
        WITH counted AS (UPDATE roots SET last_revision = $3 WHERE id = $1),
        kept AS (UPDATE stacks SET tags = $8, timeout_minutes = $9, rollback = $10 WHERE id = $2)
        INSERT INTO revisions (root_id, stack_id, number, kind, username, reorders, body)
        VALUES ($1, $2, $3, $4, $5, $6, $7)
        """,
        root_id,
        stack_id,
        number,
        revision.kind,
        optional_text(username),
        revision.reorders,
        revision.sealed,
        options.tags and [text(tag) for tag in options.tags],
        options.timeout_minutes,
        options.rollback,
    )


async def add_command(
    connection: Connection, vault: Vault, root_id: str, command: Command, shown_revision: int | None = None
) -> None:
    """If it starts an operation, its stack shows that, and `shown_revision`, until the planner reads it."""
    action = STARTS.get(command.kind)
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
        vault.seal(command),
        on_root,
        on_root and action == "DELETE",
        action,
        shown_revision,
    )


async def is_taken(connection: Connection, root_id: str, number: int) -> bool:
    return (
        await connection.fetchval("SELECT taken < $2 FROM roots WHERE id = $1", root_id, number) is not True
    )


async def was_abandoned(connection: Connection, root_id: str, stack_id: str) -> bool:
    """An abandon shows as a DELETE too, but must never be retried as one."""
    kind = await connection.fetchval(
        "SELECT kind FROM commands WHERE root_id = $1 AND stack_id = $2 AND kind IN ('delete', 'abandon')"
        " ORDER BY number DESC LIMIT 1",
        root_id,
        stack_id,
    )
    return bool(kind == "abandon")


async def stored_credentials(connection: Connection, vault: Vault, root_id: str) -> JsonMap | None:
    blob = await connection.fetchval("SELECT credentials FROM roots WHERE id = $1", root_id)
    return None if blob is None else vault.open(blob)


async def store_credentials(connection: Connection, vault: Vault, root_id: str, credentials: JsonMap) -> None:
    await connection.execute(
        "UPDATE roots SET credentials = $2 WHERE id = $1", root_id, vault.seal(credentials)
    )
