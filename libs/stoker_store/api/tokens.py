"""Issues and checks API tokens. Only a digest is stored.

A secret has 256 random bits, so a fast hash is enough.
"""

import hashlib
import re
import secrets
from typing import Final, NamedTuple

from stoker_runtime.audit import Actor, AuditEntry, RequestSource
from stoker_store.api.audit import add_record
from stoker_store.core.columns import text
from stoker_store.core.database import Database

ROLES: Final = ("reader", "member", "admin")
"""Each role may do all that the roles before it may."""

PREFIX: Final = "stk_"
_PROJECT = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
_COLUMNS = "id, project, role, name, created_at, expires_at, revoked_at"


class Token(NamedTuple):
    """What is stored about a token."""

    id: str
    project: str
    role: str
    name: str
    created_at: float
    expires_at: float | None
    revoked_at: float | None


class IssuedToken(NamedTuple):
    """A new token. Its secret cannot be read again."""

    id: str
    secret: str


class Operator(NamedTuple):
    """The account and the machine of a person who manages tokens in the database, for the audit trail."""

    user: str
    host: str

    def entry(self, project: str, action: str, **details: str) -> AuditEntry:
        return AuditEntry(
            project=project,
            action=action,
            actor=Actor(user=self.user, project="", authentication="database"),
            source=RequestSource(address=self.host),
            details=details,
        )


async def create_token(
    database: Database,
    project: str,
    role: str,
    name: str = "",
    lifetime_seconds: float | None = None,
    *,
    operator: Operator | None = None,
) -> IssuedToken:
    """Issue a token. Raises `ValueError` for a bad project or role."""
    if not _PROJECT.fullmatch(project):
        raise ValueError(f"a project's name is 1 to 64 letters, digits, '.', '_' and '-', not {project!r}")
    if role not in ROLES:
        raise ValueError(f"a role is one of {', '.join(ROLES)}, not {role!r}")
    issued = IssuedToken(secrets.token_hex(6), PREFIX + secrets.token_urlsafe(32))
    async with database.transaction() as connection:
        await connection.execute(
            "INSERT INTO tokens (id, digest, project, role, name, expires_at)"
            " VALUES ($1, $2, $3, $4, $5, epoch() + $6)",
            issued.id,
            digest(issued.secret),
            project,
            role,
            text(name),
            lifetime_seconds,
        )
        if operator is not None:
            entry = operator.entry(project, "token.create", token_id=issued.id, role=role, name=name)
            await add_record(connection, entry)
    return issued


async def list_tokens(database: Database, project: str | None = None) -> list[Token]:
    """Return the tokens, oldest first, including the revoked and expired ones."""
    async with database.connection() as connection:
        rows = await connection.fetch(
            f"SELECT {_COLUMNS} FROM tokens WHERE $1::text IS NULL OR project = $1 ORDER BY created_at, id",
            project and text(project),
        )
    return [Token(*row) for row in rows]


async def revoke_token(database: Database, id: str, *, operator: Operator | None = None) -> bool:
    """Revoke a token from the next request on. Return False if there is no such token."""
    async with database.transaction() as connection:
        project = await connection.fetchval(
            "UPDATE tokens SET revoked_at = coalesce(revoked_at, epoch()) WHERE id = $1 RETURNING project",
            text(id),
        )
        if project is not None and operator is not None:
            await add_record(connection, operator.entry(project, "token.revoke", token_id=id))
    return project is not None


async def identify(database: Database, secret: str) -> Token | None:
    """Return the token with this secret, unless it is revoked or expired."""
    async with database.connection() as connection:
        row = await connection.fetchrow(
            f"SELECT {_COLUMNS} FROM tokens"
            " WHERE digest = $1 AND revoked_at IS NULL AND (expires_at IS NULL OR expires_at > epoch())",
            digest(secret),
        )
    return None if row is None else Token(*row)


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
