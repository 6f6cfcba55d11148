"""Reads the encrypted values of a database, and edits their times so that work can be finished years later.

Edits go through this checkout's storage code, so capture a release with the tests of that same release.
"""

import time

from msgspec.structs import replace

from stoker_store.core.vault import Vault
from stoker_store.formats.blob_columns import BLOB_COLUMNS, CHECKPOINT, OUTCOME, ROOT_STATE, TASK
from tests.compatibility.templates import NINETEEN_YEARS_IN_SECONDS
from tests.support.servers import sql

_HOST = "captured-host"


class Blobs:
    """The encrypted values of one database."""

    def __init__(self, database_url, key):
        self.url = database_url
        self.vault = Vault([key])

    def rows(self, column, where="true"):
        """Return the row key and the blob of each value in a column."""
        query = f"SELECT {column.name}, {', '.join(column.key)} FROM {column.table}"
        rows = sql(self.url, f"{query} WHERE {column.name} IS NOT NULL AND {where}")
        return [(tuple(key), blob) for blob, *key in rows]

    def by_column(self):
        """Return all decrypted values, by "TABLE.COLUMN"."""
        return {
            f"{column.table}.{column.name}": [self.vault.decrypt(column, *row) for row in self.rows(column)]
            for column in BLOB_COLUMNS
        }

    def edit(self, column, change, where="true"):
        """Replace each value of a column with `change(value)`."""
        for key, blob in self.rows(column, where):
            edited = self.vault.encrypt(column, key, change(self.vault.decrypt(column, key, blob)))
            sql(
                self.url,
                f"UPDATE {column.table} SET {column.name} = $1 WHERE {column.name} = $2",
                edited,
                blob,
            )


def make_timeless(blobs):
    """Move short deadlines far ahead, let running timers end, and remove the host's name."""
    now = time.time()
    soon, far = now + 86_400, now + NINETEEN_YEARS_IN_SECONDS

    def extend_deadline(record):
        return replace(record, deadline=far) if record.deadline < soon else record

    def extend_background_operations(state):
        return replace(state, background_operations=list(map(extend_deadline, state.background_operations)))

    def set_state(types, **values):
        blobs.edit(CHECKPOINT, lambda old: replace(old, state=old.state | values), f"type IN ({types})")

    blobs.edit(ROOT_STATE, extend_background_operations)
    blobs.edit(TASK, extend_deadline)
    blobs.edit(OUTCOME, lambda outcome: replace(outcome, executor=f"{_HOST}:1/1"))
    set_state("'OS::Heat::WaitCondition'", until=far)
    set_state("'OS::Heat::TestResource', 'OS::Heat::Delay'", until=now)
    set_state("'Stoker::Local::Process'", ready_since=now - 3600)
    sql(blobs.url, "UPDATE attempts SET deadline = $2 WHERE deadline < $1", soon, far)
    sql(blobs.url, "UPDATE attempts SET due_at = $1 WHERE type = 'OS::Heat::WaitCondition'", far)
    sql(
        blobs.url,
        "UPDATE attempts SET due_at = $1, resend_at = NULL WHERE due_at BETWEEN $1 AND $2",
        now,
        soon,
    )
    sql(blobs.url, "UPDATE leases SET host = $1", _HOST)
