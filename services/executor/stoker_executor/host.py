"""Implements `Host`, the services that the executor offers to resource types, on PostgreSQL."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from stoker_converge.model.identifiers import generation_tag
from stoker_hot.values import Json, JsonMap
from stoker_resources.contract import Call
from stoker_runtime.settings import Settings
from stoker_runtime.signing import Grant, Purpose, signed_url
from stoker_store.core.credentials import load_credentials
from stoker_store.core.database import Connection, Database
from stoker_store.core.outages import retry_while_unavailable
from stoker_store.tasks import records, signals

T = TypeVar("T")


class StoreHost:
    """Gives resource types their signed URLs, signals, records and credentials.

    A query waits through a database outage. `check_lease` is called before each query and raises once the
    lease is lost, so that a fenced action cannot overwrite a record.
    """

    def __init__(self, settings: Settings, database: Database, check_lease: Callable[[], None]) -> None:
        self._settings, self._database, self._vault = settings, database, database.vault
        self._check_lease = check_lease

    def signal_url(self, call: Call) -> str:
        return self._signed_url(call, "signal")

    def metadata_url(self, call: Call, server: str) -> str:
        return self._signed_url(call, "metadata", server)

    def _signed_url(self, call: Call, purpose: Purpose, subject: str = "") -> str:
        self._settings.require("signing_keys")
        tag = generation_tag(call.root_id, call.resource_id, call.token)
        return signed_url(self._settings, Grant(purpose, call.root_id, call.resource_id, subject), tag)

    async def signals(self, call: Call, channel: str) -> list[Json]:
        return await self._query(
            lambda connection: signals.read_signals(connection, self._vault, call.project, channel)
        )

    async def put_record(self, call: Call, kind: str, id: str, body: JsonMap, key: str = "") -> None:
        await self._query(
            lambda connection: records.put_record(
                connection,
                self._vault,
                project=call.project,
                kind=kind,
                id=id,
                body=body,
                key=key,
                root_id=call.root_id,
            )
        )

    async def get_record(self, call: Call, kind: str, id: str) -> JsonMap | None:
        return await self._query(
            lambda connection: records.get_record(connection, self._vault, call.project, kind, id)
        )

    async def delete_record(self, call: Call, kind: str, id: str) -> None:
        await self._query(lambda connection: records.delete_record(connection, call.project, kind, id))

    async def credentials(self, call: Call) -> JsonMap | None:
        return await self._query(lambda connection: load_credentials(connection, self._vault, call.root_id))

    async def _query(self, query: Callable[[Connection], Awaitable[T]]) -> T:
        async def run_once() -> T:
            async with self._database.connection() as connection:
                self._check_lease()
                return await query(connection)

        return await retry_while_unavailable("run a query for a resource type", run_once)
