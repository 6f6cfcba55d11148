import asyncio

import pytest

from stoker_store import records
from stoker_store.database import Database, open_database
from stoker_store.migrate import SchemaError, migrate, migrations
from stoker_store.rekey import rekey
from stoker_store.vault import Vault
from tests.support.work import task

VAULT = Vault(["a" * 32])


async def test_of_several_migrations_at_once_one_does_the_work(empty_database_url):
    with pytest.raises(SchemaError, match="run `stoker migrate`"):
        await open_database(empty_database_url, VAULT, name="test")

    applied = await asyncio.gather(*(migrate(empty_database_url) for _ in range(3)))

    assert sorted(applied) == [[], [], list(migrations())]


async def test_a_newer_schema_is_refused(database, database_url):
    await database.pool.execute("INSERT INTO migrations (number) VALUES (9999)")

    with pytest.raises(SchemaError, match="schema 9999"):
        await open_database(database_url, VAULT, name="test")
    with pytest.raises(SchemaError, match="upgrade Stoker"):
        await migrate(database_url)


async def test_after_a_rotation_the_old_key_is_not_needed(database, settings, root):
    await root.step(tasks=[task(id, properties={"pad": "x" * 900}) for id in range(1, 701)])
    await records.put_record(database.pool, database.vault, "p", "config", "c", {"secret": 1})
    both = Database(database.pool, Vault(["n" * 32, *settings.encryption_keys]))

    assert await rekey(both) == 702
    assert await rekey(both) == 0

    root.vault = Vault(["n" * 32])
    assert await records.get_record(database.pool, root.vault, "p", "config", "c") == {"secret": 1}
    assert len(await root.claim(await root.lease(), *range(1, 701))) == 700
