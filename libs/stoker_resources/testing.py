"""Stand-ins for what an executor and a planner give a type, for tests that run its actions directly."""

import copy
from collections import defaultdict
from collections.abc import Callable, Collection

from stoker_hot.stack.evaluation import UnknownResolver
from stoker_hot.stack.identity import StackIdentity
from stoker_hot.stack.scope import Scope
from stoker_hot.stack.template_set import TemplateSet
from stoker_hot.template.bundle import Bundle
from stoker_hot.values import Json, JsonMap
from stoker_resources.contract import Call
from stoker_resources.registry import LazyCatalog


class SimulatedCrash(BaseException):
    """Raised inside a type's method, as if the executor had died there."""


class MemoryHost:
    """A `Host` that keeps records and signals in memory.

    Set `writes_left` to crash after that many writes.
    """

    def __init__(self) -> None:
        self.records: dict[tuple[str, str], JsonMap] = {}
        self.channels: dict[str, list[Json]] = defaultdict(list)
        self.writes_left: int | None = None
        self.gone_objects: set[str] = set()
        self.retained_tokens: set[str] = set()

    def signal_url(self, call: Call) -> str:
        return f"http://127.0.0.1:1/signal/{call.token}"

    def metadata_url(self, call: Call, server: str) -> str:
        return f"http://127.0.0.1:1/metadata/{server}"

    async def signals(self, call: Call, channel: str) -> list[Json]:
        return list(self.channels[channel])

    async def put_record(self, call: Call, kind: str, id: str, body: JsonMap, key: str = "") -> None:
        self._count_write()
        self.records[kind, id] = copy.deepcopy(body)

    async def get_record(self, call: Call, kind: str, id: str) -> JsonMap | None:
        return copy.deepcopy(self.records.get((kind, id)))

    async def update_record(
        self, call: Call, kind: str, id: str, change: Callable[[JsonMap | None], JsonMap], key: str = ""
    ) -> JsonMap:
        body = change(copy.deepcopy(self.records.get((kind, id))))
        await self.put_record(call, kind, id, body, key)
        return body

    async def object_is_gone(self, call: Call, physical_id: str) -> bool:
        return physical_id in self.gone_objects

    async def forgotten_tokens(self, call: Call, physical_id: str, tokens: Collection[str]) -> set[str]:
        return self.retained_tokens & set(tokens)

    async def delete_record(self, call: Call, kind: str, id: str) -> None:
        self._count_write()
        self.records.pop((kind, id), None)

    async def credentials(self, call: Call) -> JsonMap | None:
        return None

    def _count_write(self) -> None:
        if self.writes_left == 0:
            self.writes_left = None
            raise SimulatedCrash
        if self.writes_left:
            self.writes_left -= 1


def resolve_properties(type_name: str, properties: JsonMap) -> JsonMap:
    """Return properties as a type receives them: checked, coerced and with defaults."""
    snippet = {"type": type_name, "properties": properties}
    template = {"heat_template_version": "wallaby", "resources": {"it": snippet}}
    scope = Scope.for_root(
        TemplateSet(Bundle(template), LazyCatalog()), StackIdentity("id", "shop", "project")
    )
    return scope.resolve(scope.resources["it"], UnknownResolver()).properties
