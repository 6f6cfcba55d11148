"""API tokens. Only a digest is stored: a secret has 256 random bits, so a fast hash is enough."""

import hashlib
import re
import secrets
from typing import Final, NamedTuple

from stoker_store.codec import text
from stoker_store.database import Database

ROLES: Final = ("reader", "member", "admin")
"""Each may do all that those before it may."""

PREFIX: Final = "stk_"
_PROJECT = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
_COLUMNS = "id, project, role, name, created_at, expires_at, revoked_at"


class Token(NamedTuple):
    id: str
    project: str
    role: str
    name: str
    created_at: float
    expires_at: float | None
    revoked_at: float | None


class IssuedToken(NamedTuple):
    id: str
    secret: str


async def create_token(
    database: Database, project: str, role: str, name: str = "", lifetime_seconds: float | None = None
) -> IssuedToken:
    """Raises `ValueError` for a bad project or role. The secret cannot be read again."""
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
    """Oldest first, with the revoked and expired ones."""
    async with database.connection() as connection:
        rows = await connection.fetch(
            f"SELECT {_COLUMNS} FROM tokens WHERE $1::text IS NULL OR project = $1 ORDER BY created_at, id",
            project and text(project),
        )
    return [Token(*row) for row in rows]


async def revoke_token(database: Database, id: str) -> bool:
    """False if there is no such token. It takes effect with the next request."""
    async with database.connection() as connection:
        status = await connection.execute(
            "UPDATE tokens SET revoked_at = coalesce(revoked_at, epoch()) WHERE id = $1", text(id)
        )
    return status == "UPDATE 1"


async def identify(database: Database, secret: str) -> Token | None:
    """The token with this secret, if it is still good."""
    async with database.connection() as connection:
        row = await connection.fetchrow(
            f"SELECT {_COLUMNS} FROM tokens"
            " WHERE digest = $1 AND revoked_at IS NULL AND (expires_at IS NULL OR expires_at > epoch())",
            digest(secret),
        )
    return None if row is None else Token(*row)


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
