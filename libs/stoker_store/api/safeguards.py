"""Stores a root stack's safeguards: its protection, and whether its changes need approval."""

from typing import Literal, TypeAlias

from stoker_store.core.database import Connection

Safeguard: TypeAlias = Literal["protected", "requires_approval"]


async def set_safeguard(connection: Connection, root_id: str, safeguard: Safeguard, is_on: bool) -> None:
    await connection.execute(f"UPDATE roots SET {safeguard} = $2 WHERE id = $1", root_id, is_on)
