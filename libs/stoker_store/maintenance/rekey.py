"""Rewrites every blob under the current key and in the write format, so that older keys can be removed."""

from typing import Any

from stoker_store.core.database import Database
from stoker_store.formats.blob_columns import BLOB_COLUMNS, BlobColumn

_PAGES = 64
"""One transaction covers this many pages of a table."""


async def rekey(database: Database) -> int:
    """Return the number of blobs rewritten. Every service must already have the new key first in its list.

    It repeats until a pass finds nothing, because a row that is updated meanwhile may move behind the scan.
    """
    total = 0
    for column in BLOB_COLUMNS:
        while await _has_outdated(database, column):
            total += await _rewrite_column(database, column)
    return total


async def _has_outdated(database: Database, column: BlobColumn[Any]) -> bool:
    async with database.connection() as connection:
        query = f"SELECT EXISTS (SELECT FROM {column.table} WHERE {_is_outdated(column)})"
        return bool(await connection.fetchval(query, database.vault.prefix, timeout=3600))


async def _rewrite_column(database: Database, column: BlobColumn[Any]) -> int:
    vault = database.vault
    async with database.connection() as connection:
        pages = await connection.fetchval(
            "SELECT pg_relation_size($1::text::regclass) / current_setting('block_size')::int", column.table
        )
    count = 0
    for page in range(0, pages, _PAGES):
        async with database.transaction() as connection:
            rows = await connection.fetch(
                f"SELECT ctid, {column.name}, {', '.join(column.key)} FROM {column.table}"
                f" WHERE ctid >= $2 AND ctid < $3 AND {_is_outdated(column)} FOR NO KEY UPDATE SKIP LOCKED",
                vault.prefix,
                (page, 0),
                (page + _PAGES, 0),
            )
            await connection.executemany(
                f"UPDATE {column.table} SET {column.name} = $2 WHERE ctid = $1",
                [(ctid, vault.reencrypt(column, tuple(key), blob)) for ctid, blob, *key in rows],
            )
        count += len(rows)
    return count


def _is_outdated(column: BlobColumn[Any]) -> str:
    return f"substring({column.name} for length($1::bytea)) <> $1::bytea"
