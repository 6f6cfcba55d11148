"""Edits the stored times of a captured database, so that its work can be finished years later.

Only the capture uses this module. It knows the layout of the captured release's tables and blobs, and
changes values only: every key stays as the release wrote it.
"""

import hmac
import json
import os
import time
import zlib

import msgspec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from tests.compatibility.templates import NINETEEN_YEARS_IN_SECONDS
from tests.support.servers import sql

_JSON, _COMPRESSED = 1, 2
_HOST = "captured-host"


class Blobs:
    """The encrypted values of one database."""

    def __init__(self, database_url, key):
        self.url = database_url
        self._cipher = AESGCM(hmac.digest(key.encode(), b"stoker.vault.blobs", "sha256"))

    def by_column(self):
        """Return all decrypted values, by "TABLE.COLUMN"."""
        columns = sql(
            self.url,
            "SELECT table_name, column_name FROM information_schema.columns"
            " WHERE table_schema = 'public' AND data_type = 'bytea'",
        )
        return {
            f"{table}.{column}": [
                self._decrypt(row[0])
                for row in sql(self.url, f"SELECT {column} FROM {table} WHERE {column} IS NOT NULL")
            ]
            for table, column in columns
        }

    def edit(self, table, column, change, where="true"):
        """Call `change` on each value of a column, and store the values that it has changed."""
        for (blob,) in sql(self.url, f"SELECT {column} FROM {table} WHERE {column} IS NOT NULL AND {where}"):
            change(value := self._decrypt(blob))
            if value != self._decrypt(blob):
                header, nonce = blob[:5] + b"\0", os.urandom(12)
                edited = header + nonce + self._cipher.encrypt(nonce, msgspec.msgpack.encode(value), header)
                sql(self.url, f"UPDATE {table} SET {column} = $1 WHERE {column} = $2", edited, blob)

    def _decrypt(self, blob):
        plain = self._cipher.decrypt(blob[6:18], blob[18:], blob[:6])
        if blob[5] & _COMPRESSED:
            plain = zlib.decompress(plain)
        return json.loads(plain) if blob[5] & _JSON else msgspec.msgpack.decode(plain)


def make_timeless(blobs):
    """Move short deadlines far ahead, let running timers end, and remove the host's name."""
    now = time.time()
    soon, far = now + 86_400, now + NINETEEN_YEARS_IN_SECONDS

    def extend_deadline(record):
        if record["deadline"] < soon:
            record["deadline"] = far

    def extend_background_work(progress):
        for operation in progress["chores"]:
            extend_deadline(operation)

    def set_state(types, **values):
        blobs.edit("attempts", "checkpoint", lambda at: at["state"].update(values), f"type IN ({types})")

    blobs.edit("roots", "progress", extend_background_work)
    blobs.edit("attempts", "task", extend_deadline)
    blobs.edit("outcomes", "body", lambda outcome: outcome.update(executor=f"{_HOST}:1/1"))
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
