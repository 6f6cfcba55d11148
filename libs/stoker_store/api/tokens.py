"""Issues and checks API tokens. Only a digest is stored.

A secret has 256 random bits, so a fast hash is enough.
"""

import hashlib
import re
import secrets
from typing import Final, NamedTuple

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


async def create_token(
    database: Database, project: str, role: str, name: str = "", lifetime_seconds: float | None = None
) -> IssuedToken:
    """Issue a token. Raises `ValueError` for a bad project or role."""
    if not _PROJECT.fullmatch(project):
        raise ValueError(f"a project's name is 1 to 64 letters, digits, '.', '_' and '-', not {project!r}")
    if role not in ROLES:
        raise ValueError(f"a role is one of {', '.join(ROLES)}, not {role!r}")
    issued = IssuedToken(secrets.token_hex(6), PREFIX + secrets.token_urlsafe(32))
    async with database.connection() as connection:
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
    return issued


async def list_tokens(database: Database, project: str | None = None) -> list[Token]:
    """Return the tokens, oldest first, including the revoked and expired ones."""
    async with database.connection() as connection:
        rows = await connection.fetch(
            f"SELECT {_COLUMNS} FROM tokens WHERE $1::text IS NULL OR project = $1 ORDER BY created_at, id",
            project and text(project),
        )
    return [Token(*row) for row in rows]


async def revoke_token(database: Database, id: str) -> bool:
    """Revoke a token from the next request on. Return False if there is no such token."""
    async with database.connection() as connection:
        status = await connection.execute(
            "UPDATE tokens SET revoked_at = coalesce(revoked_at, epoch()) WHERE id = $1", text(id)
        )
    return status == "UPDATE 1"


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
