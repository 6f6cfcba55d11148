"""Migrations, the write format and key rotation, with older and newer releases on the same database."""

import asyncio

import asyncpg
import pytest

from stoker_hot.schema import TypeSchema
from stoker_store.core import leases, schema, write_format
from stoker_store.core.connect import open_database
from stoker_store.core.database import Database
from stoker_store.core.schema import Migration, SchemaError, migrate, migrations
from stoker_store.core.vault import Vault
from stoker_store.formats.versions import CURRENT_FORMAT
from stoker_store.maintenance.rekey import rekey
from stoker_store.tasks import orphans, records
from tests.support.waiting import eventually_async
from tests.support.work import StoredTree, task

KEYS = ["a" * 32]
OLD_LEASE = "INSERT INTO leases (service, host, pid, expires_at) VALUES ('api', '', 1, 0) RETURNING id"
"""As release a14ca22 opens a lease."""
OLD_SCHEMA_CHECK = "SELECT max(number) FROM migrations"
"""Release a14ca22 starts only if this gives 1."""


@pytest.fixture
async def upgraded(empty_database_url):
    """A database that release a14ca22 made, after today's `stoker migrate`."""
    connection = await asyncpg.connect(empty_database_url)
    await connection.execute(migrations()[0].sql)
    await connection.execute("CREATE TABLE migrations (number integer PRIMARY KEY)")
    await connection.execute("INSERT INTO migrations VALUES (1)")
    await connection.close()
    await migrate(empty_database_url)
    database = await open_database(empty_database_url, Vault(KEYS), name="test")
    yield database
    await database.close()


async def raise_format(database, quiet_seconds=0):
    async with database.transaction() as connection:
        return await write_format.raise_write_format(connection, quiet_seconds)


async def migrate_further(url, monkeypatch, oldest_compatible):
    """Apply the migration of a made-up next release."""
    known = migrations()
    later = Migration(known[-1].number + 1, oldest_compatible, "ALTER TABLE roots ADD COLUMN later text")
    with monkeypatch.context() as patch:
        patch.setattr(schema, "migrations", lambda: [*known, later])
        assert await migrate(url) == [later.number]


async def test_of_several_migrations_at_once_one_does_the_work(empty_database_url):
    with pytest.raises(SchemaError, match="run `stoker migrate`"):
        await open_database(empty_database_url, Vault(KEYS), name="test")

    applied = await asyncio.gather(*(migrate(empty_database_url) for _ in range(3)))

    assert sorted(applied) == [[], [], [migration.number for migration in migrations()]]


async def test_a_new_database_starts_in_the_current_format(database):
    assert database.vault.write_format == CURRENT_FORMAT


async def test_this_release_starts_on_a_newer_schema_that_names_it_compatible(database_url, monkeypatch):
    await migrate_further(database_url, monkeypatch, oldest_compatible=migrations()[-1].number)

    await (await open_database(database_url, Vault(KEYS), name="test")).close()
    assert await migrate(database_url) == []


async def test_an_incompatible_newer_schema_is_refused(database_url, monkeypatch):
    await migrate_further(database_url, monkeypatch, oldest_compatible=migrations()[-1].number + 1)

    with pytest.raises(SchemaError, match="upgrade Stoker"):
        await open_database(database_url, Vault(KEYS), name="test")
    with pytest.raises(SchemaError, match="upgrade Stoker"):
        await migrate(database_url)


async def test_a_newer_write_format_is_refused(database, database_url):
    await database.pool.execute("UPDATE storage SET write_format = write_format + 1")

    with pytest.raises(SchemaError, match=r"storage format \d+, but"):
        await open_database(database_url, Vault(KEYS), name="test")


async def test_the_format_rises_only_when_no_old_service_has_been_seen_for_a_while(upgraded):
    pool, vault = upgraded.pool, upgraded.vault
    old, new = await pool.fetchval(OLD_LEASE), await leases.open_lease(pool, "planner", 60)
    assert await raise_format(upgraded) == 1
    await leases.end_lease(pool, old)
    assert await raise_format(upgraded, quiet_seconds=600) == 1
    assert (vault.write_format, await pool.fetchval(OLD_SCHEMA_CHECK)) == (1, 1)

    assert await raise_format(upgraded) == CURRENT_FORMAT

    await leases.renew_lease(pool, vault, new, 60)
    assert vault.write_format == CURRENT_FORMAT
    assert await pool.fetchval(OLD_SCHEMA_CHECK) > 1
    with pytest.raises(asyncpg.RaiseError, match="upgrade Stoker"):
        await pool.fetchval(OLD_LEASE)


async def test_an_old_service_that_is_just_starting_keeps_the_format_down(upgraded):
    async def blocked():
        query = (
            "SELECT count(*) FROM pg_stat_activity"
            " WHERE datname = current_database() AND wait_event_type = 'Lock'"
        )
        return await upgraded.pool.fetchval(query)

    async with upgraded.transaction() as starting:
        await starting.fetchval(OLD_LEASE)
        raising = asyncio.create_task(raise_format(upgraded))
        await eventually_async(blocked)
    assert await raising == 1


async def test_a_service_with_a_versioned_type_waits_for_format_2(upgraded, caplog):
    await write_format.wait_until_types_can_be_stored(upgraded, [TypeSchema("Old")])
    waiting = asyncio.create_task(
        write_format.wait_until_types_can_be_stored(upgraded, [TypeSchema("Acme::Disk", version=2)])
    )
    await eventually_async(lambda: "Acme::Disk" in caplog.text)
    assert not waiting.done()

    await raise_format(upgraded)

    await waiting


async def test_a_rotation_also_brings_old_blobs_to_the_write_format(upgraded):
    root = await StoredTree(upgraded).add()
    await root.step(tasks=[task()])
    await orphans.queue_sweeps(root.pool, root.vault, await root.claim(await root.lease(), 1))
    await root.pool.execute("UPDATE attempts SET due_at = 0")
    root.vault.observe_format(await raise_format(upgraded))

    assert await rekey(upgraded) == 3

    sweep, create = await root.rows()
    assert sweep["task"][0] == create["task"][0] == CURRENT_FORMAT
    [claimed] = await root.claim(await root.lease(), sweep["task_id"])
    assert claimed.task.verb == "sweep_orphans"


async def test_after_a_rotation_the_old_key_is_not_needed(database, settings, root):
    await root.step(tasks=[task(id, properties={"pad": "x" * 900}) for id in range(1, 701)])
    await records.put_record(
        database.pool, database.vault, project="p", kind="config", id="c", body={"secret": 1}
    )
    both = Database(database.pool, Vault(["n" * 32, *settings.encryption_keys]))
    both.vault.observe_format(CURRENT_FORMAT)

    assert await rekey(both) == 702
    assert await rekey(both) == 0

    root.vault = Vault(["n" * 32])
    assert await records.get_record(database.pool, root.vault, "p", "config", "c") == {"secret": 1}
    assert len(await root.claim(await root.lease(), *range(1, 701))) == 700
