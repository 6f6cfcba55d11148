"""The cloud credentials with which a tree's resources act."""

from stoker_hot.values import JsonMap
from stoker_store.core.database import Connection
from stoker_store.core.vault import Vault
from stoker_store.formats.blob_columns import CREDENTIALS


async def load_credentials(connection: Connection, vault: Vault, root_id: str) -> JsonMap | None:
    blob = await connection.fetchval("SELECT credentials FROM roots WHERE id = $1", root_id)
    return None if blob is None else vault.decrypt(CREDENTIALS, (root_id,), blob)


async def store_credentials(connection: Connection, vault: Vault, root_id: str, credentials: JsonMap) -> None:
    blob = vault.encrypt(CREDENTIALS, (root_id,), credentials)
    await connection.execute("UPDATE roots SET credentials = $2 WHERE id = $1", root_id, blob)
