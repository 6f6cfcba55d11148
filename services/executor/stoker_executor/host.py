"""Implements `Host`, the services that the executor offers to resource types, on PostgreSQL."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from stoker_converge.model.identifiers import generation_tag
from stoker_hot.values import Json, JsonMap
from stoker_resources.contract import ActionFailed, Call, Gone, ResourceType
from stoker_runtime.settings import Settings
from stoker_runtime.signing import Grant, Purpose, signed_url
from stoker_store.core.credentials import load_credentials
from stoker_store.core.database import Connection, Database
from stoker_store.core.outages import retry_while_unavailable
from stoker_store.tasks import lookups, records, signals

T = TypeVar("T")


class StoreHost:
    """Gives resource types their signed URLs, signals, records and credentials.

    A query waits through a database outage. `check_lease` is called before each query and raises once the
    lease is lost, so that a fenced action cannot overwrite a record.
    """

    def __init__(
        self,
        settings: Settings,
        database: Database,
        types: Mapping[str, ResourceType],
        check_lease: Callable[[], None],
    ) -> None:
        self._settings, self._database, self._vault = settings, database, database.vault
        self._types, self._check_lease = types, check_lease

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
        await self._query(lambda connection: self._store_record(connection, call, kind, id, body, key=key))

    async def _store_record(
        self, connection: Connection, call: Call, kind: str, id: str, body: JsonMap, *, key: str
    ) -> None:
        await records.put_record(
            connection,
            self._vault,
            project=call.project,
            kind=kind,
            id=id,
            body=body,
            key=key,
            root_id=call.root_id,
        )

    async def get_record(self, call: Call, kind: str, id: str) -> JsonMap | None:
        return await self._query(
            lambda connection: records.get_record(connection, self._vault, call.project, kind, id)
        )

    async def update_record(
        self, call: Call, kind: str, id: str, change: Callable[[JsonMap | None], JsonMap], key: str = ""
    ) -> JsonMap:
        async def update(connection: Connection) -> JsonMap:
            body = change(
                await records.get_record(connection, self._vault, call.project, kind, id, lock=True)
            )
            await self._store_record(connection, call, kind, id, body, key=key)
            return body

        return await self._query(update, in_transaction=True)

    async def delete_record(self, call: Call, kind: str, id: str) -> None:
        await self._query(lambda connection: records.delete_record(connection, call.project, kind, id))

    async def object_is_gone(self, call: Call, physical_id: str) -> bool:
        resources = await self._query(
            lambda connection: lookups.resources_with_physical_id(
                connection, self._vault, call.root_id, physical_id
            )
        )
        for resource in resources:
            plugin = self._types.get(resource.resolved_type)
            if plugin is None or plugin.schema.version != resource.schema_version:
                continue
            read = replace(
                call,
                verb="read",
                token=resource.token(call.root_id),
                resource_id=resource.id,
                stack_id=resource.stack_id,
                name=resource.name,
                properties=resource.properties,
                previous=None,
                physical_id=physical_id,
                attributes=resource.attributes,
                data=resource.data,
                metadata=resource.metadata,
                asked=(),
            )
            try:
                with suppress(ActionFailed):  # A read that fails does not show that the object is gone.
                    await plugin.read(read)
            except Gone:
                return True
        return False

    async def forgotten_tokens(self, call: Call, physical_id: str, tokens: Collection[str]) -> set[str]:
        return await self._query(
            lambda connection: lookups.forgotten_tokens(
                connection, self._vault, call.root_id, physical_id, tokens
            )
        )

    async def credentials(self, call: Call) -> JsonMap | None:
        return await self._query(lambda connection: load_credentials(connection, self._vault, call.root_id))

    async def _query(self, query: Callable[[Connection], Awaitable[T]], *, in_transaction: bool = False) -> T:
        open_connection = self._database.transaction if in_transaction else self._database.connection

        async def run_once() -> T:
            async with open_connection() as connection:
                self._check_lease()
                return await query(connection)

        return await retry_while_unavailable("run a query for a resource type", run_once)
