"""Writes and lists the records of the audit trail."""

import json
import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Final

from stoker_runtime.audit import AuditEntry, AuditOutcome, AuditRecord, Details
from stoker_store.api.paging import Where
from stoker_store.core.audit_rows import audit_record
from stoker_store.core.database import Connection

MAX_TEXT_CHARACTERS: Final = 255
MAX_ITEMS: Final = 32
"""The most roles, the most details, and the most items of a detail that is a list."""
_MAX_DETAILS_CHARACTERS: Final = 16_384
"""Keeps a record far below a broker's size limit. A record that the broker refused would block later ones."""
_ACTION: Final = re.compile(r"[a-z][a-z0-9_.]{0,63}")

_COLUMNS: Final = """
    id, at, project, action, outcome, username, user_project, roles, authentication, token_id,
    address, user_agent, request_id, stack_id, stack_name, root_stack_id, root_stack_name, details
"""
_INSERT: Final = f"""
    WITH queued AS (INSERT INTO audit_outbox (record_id, project) VALUES ($1, $2))
    INSERT INTO audit_records ({_COLUMNS})
    VALUES ($1, epoch(), $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15,
            (SELECT name FROM roots WHERE id = $15), $16)
"""


@dataclass(frozen=True, slots=True, kw_only=True)
class AuditFilter:
    """The conditions that listed records meet. None matches every record."""

    project: str | None
    stack: str | None = None
    """A name or an id. A root's also matches the records of its nested stacks."""
    user: str | None = None
    action: str | None = None
    """An action, or its part before a dot."""
    outcome: AuditOutcome | None = None
    since: float | None = None
    until: float | None = None


async def add_record(connection: Connection, entry: AuditEntry) -> None:
    """Store a record and queue it for the bus, in one statement that waits for no other transaction."""
    if not _ACTION.fullmatch(entry.action):
        raise ValueError(f"an action is up to 64 small letters, digits, '.' and '_', not {entry.action!r}")
    actor, source, stack = entry.actor, entry.source, entry.stack
    await connection.execute(
        _INSERT,
        uuid.uuid4(),
        _printable(entry.project),
        entry.action,
        entry.outcome,
        _printable(actor.user),
        _printable(actor.project),
        _printable_items(actor.roles),
        actor.authentication,
        actor.token_id,
        _printable(source.address),
        _printable(source.user_agent),
        source.request_id,
        stack and stack.id,
        stack and _printable(stack.name),
        stack and stack.root_id,
        _encode_details(entry.details),
    )


async def list_records(
    connection: Connection, wanted: AuditFilter, *, marker: uuid.UUID | None, limit: int
) -> list[AuditRecord] | None:
    """Return the matching records that are older than `marker`, newest first. None for an unknown marker."""
    where = Where()
    if wanted.project is not None:
        where.add("project = {}", _printable(wanted.project))
    if marker is not None:
        same = where.copy().add("id = {}", marker)
        at = await connection.fetchval(f"SELECT at FROM audit_records WHERE {same}", *same.values)
        if at is None:
            return None
        where.add("(at, id) < ({}, {})", at, marker)
    _add_conditions(where, wanted)
    rows = await connection.fetch(
        f"SELECT {_COLUMNS} FROM audit_records WHERE {where} ORDER BY at DESC, id DESC"
        f" LIMIT ${len(where.values) + 1}",
        *where.values,
        limit,
    )
    return [audit_record(row) for row in rows]


def _add_conditions(where: Where, wanted: AuditFilter) -> None:
    is_stack = """(
        root_stack_id = {0} OR root_stack_name = {0}
        OR (stack_id <> root_stack_id AND stack_id = {0}) OR (stack_id <> root_stack_id AND stack_name = {0})
    )"""
    for condition, text in (
        (is_stack, wanted.stack),
        ("username = {}", wanted.user),
        ("starts_with(action || '.', {} || '.')", wanted.action),
        ("outcome = {}", wanted.outcome),
    ):
        if text is not None:
            where.add(condition, _printable(text))
    for condition, seconds in (("at >= {}", wanted.since), ("at < {}", wanted.until)):
        if seconds is not None:
            where.add(condition, seconds)


def _printable(text: str) -> str:
    """Cut text to the limit, and replace each character that is not printable, such as a line break."""
    text = text[:MAX_TEXT_CHARACTERS]
    return text if text.isprintable() else "".join(c if c.isprintable() else "\ufffd" for c in text)


def _printable_items(items: Sequence[str]) -> list[str]:
    return [_printable(item) for item in items[:MAX_ITEMS]]


def _encode_details(details: Details) -> str:
    """Return the details as JSON, within the limits."""
    limited: dict[str, object] = {}
    for key, value in islice(details.items(), MAX_ITEMS):
        if isinstance(value, str):
            value = _printable(value)
        elif isinstance(value, Sequence):
            value = _printable_items(value)
        limited[_printable(key)] = value
    encoded = json.dumps(limited, ensure_ascii=False, allow_nan=False)
    return encoded if len(encoded) <= _MAX_DETAILS_CHARACTERS else '{"truncated": true}'
