"""Finds other resources of a tree, for a resource type that must know what became of them."""

from collections.abc import Collection

from stoker_converge.model.rows import Resource
from stoker_store.core.columns import text
from stoker_store.core.database import Connection
from stoker_store.core.rows import decrypt_resource
from stoker_store.core.vault import Vault

_PAGE_ROWS = 200


async def resources_with_physical_id(
    connection: Connection, vault: Vault, root_id: str, physical_id: str
) -> list[Resource]:
    rows = await connection.fetch(
        """
        SELECT root_id, id, body FROM (
            SELECT * FROM resources WHERE hashtext(physical_id) = hashtext($2) AND physical_id = $2 OFFSET 0
        ) r WHERE root_id = $1
        """,
        root_id,
        text(physical_id),
    )
    return [decrypt_resource(vault, row) for row in rows]


async def forgotten_tokens(
    connection: Connection, vault: Vault, root_id: str, physical_id: str, tokens: Collection[str]
) -> set[str]:
    """Return the create tokens that belong to no row of the tree.

    Their rows usually have this physical id. The whole tree is read only for a token that is not among those.
    """
    usual = await resources_with_physical_id(connection, vault, root_id, physical_id)
    missing, after = set(tokens) - {resource.token(root_id) for resource in usual}, -1
    query = "SELECT root_id, id, body FROM resources WHERE root_id = $1 AND id > $2 ORDER BY id LIMIT $3"
    while missing and (rows := await connection.fetch(query, root_id, after, _PAGE_ROWS)):
        missing -= {decrypt_resource(vault, row).token(root_id) for row in rows}
        after = rows[-1]["id"]
    return missing
