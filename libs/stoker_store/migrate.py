"""Applies the numbered files of `migrations/`, and checks that a database matches them."""

from importlib import resources

import asyncpg

from stoker_store.database import Connection

_LOCK = 0x73746F6B6572  # "stoker"


class SchemaError(Exception):
    """The database's schema is not the one that this version works with."""


def migrations() -> dict[int, str]:
    files = resources.files("stoker_store").joinpath("migrations").iterdir()
    return dict(
        sorted((int(file.name[:4]), file.read_text()) for file in files if file.name.endswith(".sql"))
    )


async def migrate(url: str) -> list[int]:
    """Returns the numbers that it applied. It is one transaction, and any number may run at once."""
    known = migrations()
    connection = await asyncpg.connect(url)
    try:
        async with connection.transaction():
            await connection.execute("SELECT pg_advisory_xact_lock($1)", _LOCK)
            await connection.execute(
                "CREATE TABLE IF NOT EXISTS migrations"
                " (number integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())"
            )
            current = await schema_version(connection)
            _refuse_newer(current, max(known))
            missing = [number for number in known if number > current]
            for number in missing:
                await connection.execute(known[number])
                await connection.execute("INSERT INTO migrations (number) VALUES ($1)", number)
            return missing
    finally:
        await connection.close()


async def schema_version(connection: Connection) -> int:
    try:
        return int(await connection.fetchval("SELECT coalesce(max(number), 0) FROM migrations"))
    except asyncpg.UndefinedTableError:
        return 0


async def check_schema(connection: Connection) -> None:
    current, latest = await schema_version(connection), max(migrations())
    _refuse_newer(current, latest)
    if current < latest:
        raise SchemaError(f"the database has schema {current}, and {latest} is needed: run `stoker migrate`")


def _refuse_newer(current: int, latest: int) -> None:
    if current > latest:
        raise SchemaError(
            f"the database has schema {current}, but this Stoker knows only {latest}: upgrade Stoker"
        )
