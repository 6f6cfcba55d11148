"""Seals every blob again with the current key, so that older keys can be retired."""

from stoker_store.database import Database

_PAGES = 64
"""One transaction covers this many pages of a table."""


async def rekey(database: Database) -> int:
    """Returns the number of blobs changed. Every service must already have the new key first in its list.

    It goes round until a pass finds nothing, because a row that is updated meanwhile may move behind it.
    """
    async with database.connection() as connection:
        found = await connection.fetch(
            "SELECT quote_ident(table_name), quote_ident(column_name) FROM information_schema.columns"
            " WHERE table_schema = current_schema() AND data_type = 'bytea' ORDER BY 1, 2"
        )
    total = 0
    for table, column in found:
        while await _has_old(database, table, column):
            total += await _rekey_column(database, table, column)
    return total


async def _has_old(database: Database, table: str, column: str) -> bool:
    async with database.connection() as connection:
        query = f"SELECT EXISTS (SELECT FROM {table} WHERE {_old(column)})"
        return bool(await connection.fetchval(query, database.vault.prefix, timeout=3600))


async def _rekey_column(database: Database, table: str, column: str) -> int:
    async with database.connection() as connection:
        pages = await connection.fetchval(
            "SELECT pg_relation_size($1::text::regclass) / current_setting('block_size')::int", table
        )
    count = 0
    for page in range(0, pages, _PAGES):
        async with database.transaction() as connection:
            rows = await connection.fetch(
                f"SELECT ctid, {column} FROM {table} WHERE ctid >= $2 AND ctid < $3 AND {_old(column)}"
                " FOR NO KEY UPDATE SKIP LOCKED",
                database.vault.prefix,
                (page, 0),
                (page + _PAGES, 0),
            )
            await connection.executemany(
                f"UPDATE {table} SET {column} = $2 WHERE ctid = $1",
                [(place, database.vault.reseal(blob)) for place, blob in rows],
            )
        count += len(rows)
    return count


def _old(column: str) -> str:
    return f"substring({column} for length($1::bytea)) <> $1::bytea"
