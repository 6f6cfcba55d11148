"""What the executor offers to resource types. A call outlasts an outage of the database."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from stoker_hot.values import Json, JsonMap
from stoker_resources.contract import Call
from stoker_runtime.settings import Settings
from stoker_runtime.signing import signed_url
from stoker_store import records, signals, trees
from stoker_store.database import Connection, Database
from stoker_store.outages import persist

T = TypeVar("T")


class StoreHost:
    """`check` raises once the lease is lost, so that a fenced action overwrites no record."""

    def __init__(self, settings: Settings, database: Database, check: Callable[[], None]) -> None:
        self._settings, self._database, self._vault = settings, database, database.vault
        self._check = check

    def signal_url(self, call: Call) -> str:
        self._settings.require("signing_keys")
        return signed_url(self._settings, "signal", call.root_id, call.resource_id)

    def metadata_url(self, call: Call, server: str) -> str:
        self._settings.require("signing_keys")
        return signed_url(self._settings, "metadata", call.root_id, call.resource_id, server)

    async def signals(self, call: Call, channel: str) -> list[Json]:
        return await self._ask(lambda c: signals.read_signals(c, self._vault, call.project, channel))

    async def put_record(self, call: Call, kind: str, id: str, body: JsonMap, key: str = "") -> None:
        await self._ask(
            lambda c: records.put_record(c, self._vault, call.project, kind, id, body, key, call.root_id)
        )

    async def get_record(self, call: Call, kind: str, id: str) -> JsonMap | None:
        return await self._ask(lambda c: records.get_record(c, self._vault, call.project, kind, id))

    async def delete_record(self, call: Call, kind: str, id: str) -> None:
        await self._ask(lambda c: records.delete_record(c, call.project, kind, id))

    async def credentials(self, call: Call) -> JsonMap | None:
        return await self._ask(lambda c: trees.load_credentials(c, self._vault, call.root_id))

    async def _ask(self, query: Callable[[Connection], Awaitable[T]]) -> T:
        async def ask() -> T:
            async with self._database.connection() as connection:
                self._check()
                return await query(connection)

        return await persist("serve a resource type", ask)
