"""The checks that every type must pass, and the prerequisites that they share."""

import asyncio
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

from stoker_hot.values import Json, JsonMap, same
from stoker_openstack.conformance.example import AttributeOf, Example, Prerequisite
from stoker_openstack.conformance.runner import Generation, record_response
from stoker_openstack.identity import NewMatch
from stoker_openstack.rest_resource import RestResource
from stoker_openstack.session import sdk_for, session_for
from stoker_openstack.stages import build_context
from stoker_resources.contract import ActionFailed, Gone, Host
from stoker_resources.testing import MemoryHost, resolve_properties

_LIST_DELAY_SECONDS = 20
"""How long a cloud's list may lag behind a change."""


class Suite:
    """Checks examples with the credentials that `OS_CLOUD` names. Use it as a context manager.

    It creates and deletes real objects. `timeout` is the longest that one action may take, in seconds.
    """

    def __init__(self, *, timeout: float = 300, host: Host | None = None) -> None:
        self._timeout = timeout
        self._host = host or MemoryHost()
        self._unique = uuid.uuid4().hex[:10]
        self._prerequisites: dict[Prerequisite, Generation] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def check(self, example: Example) -> None:
        """Run every check on one example, and raise `AssertionError` for the first that fails."""
        problems = list(example.problems())
        _expect(not problems, f"The example of {example.type} is not complete: {'; '.join(problems)}")
        asyncio.run(self._check(example))

    def close(self) -> None:
        """Delete the prerequisites."""
        while self._prerequisites:
            asyncio.run(self._prerequisites.popitem()[1].run("delete"))

    async def _check(self, example: Example) -> None:
        await self._resolve(list(example.after))
        properties, updates = await self._resolve([example.properties, example.all_updates()])
        check = _Check(example, lambda: self._generation(example.type, properties))
        hooks = (await session_for(check.resource.call)).session.hooks["response"]
        if record_response not in hooks:
            hooks.append(record_response)
        try:
            await check.run(properties, updates)
        except BaseException:
            with suppress(ActionFailed, TimeoutError):
                await check.resource.run("delete")
            raise

    def _generation(self, type_name: str, properties: JsonMap) -> Generation:
        return Generation(type_name, properties, self._host, self._timeout)

    async def _resolve(self, value: Any) -> Json:
        """Return a value with its prerequisites created and replaced by their ids or attributes."""
        if isinstance(value, Prerequisite):
            return (await self._provide(value)).call.physical_id
        if isinstance(value, AttributeOf):
            found: Json = (await self._provide(value.resource)).call.attributes
            for key in value.path:
                found = found[key]
            return found
        if isinstance(value, dict):
            return {key: await self._resolve(item) for key, item in value.items()}
        if isinstance(value, list):
            return [await self._resolve(item) for item in value]
        return value.replace("{unique}", self._unique) if isinstance(value, str) else value

    async def _provide(self, needed: Prerequisite) -> Generation:
        if needed not in self._prerequisites:
            await self._resolve(list(needed.after))
            generation = self._generation(needed.type, await self._resolve(needed.properties))
            try:
                await generation.run("create")
            except ActionFailed:
                await generation.run("delete")
                raise
            self._prerequisites[needed] = generation
        return self._prerequisites[needed]


class _Check:
    """The checks of one example. `resource` is the generation that exists at the moment."""

    def __init__(self, example: Example, new_generation: Callable[[], Generation]) -> None:
        self.example, self._new_generation = example, new_generation
        self.resource = new_generation()
        self.schema = self.resource.type.schema
        self._answers = ""

    @contextmanager
    def _checking(self, what: str) -> Iterator[None]:
        """Name the check in any failure, with the requests of its last action."""
        try:
            yield
        except Exception as error:
            requests = "".join(f"\n  {line}" for line in self.resource.traffic.requests[-20:])
            reason = f"{type(error).__name__}: {error}".removeprefix("AssertionError: ")
            raise AssertionError(f"{self.schema.name}, {what}: {reason}{requests}") from error

    async def run(self, properties: JsonMap, updates: list[JsonMap]) -> None:
        """Check one generation whose executors are killed, and then the whole life of a second."""
        before = await self._list()
        with self._checking("a create that is killed after each change"):
            added = await self._create(before, kills=True)
        with self._checking("a delete that is killed after each change"):
            await self.resource.run("delete", kills=True)
            await self._expect_nothing_left(before)

        self.resource = self._new_generation()
        with self._checking("create"):
            _expect(await self._create(before) == added, "the create that was killed made more, or less")
        with self._checking("a move to another stack"):
            found = await self.resource.find()
            self.resource.move()
            _expect(await self.resource.find() == found, "`find` no longer gives it")
            drifted = await self._drift(self.resource.call.properties, background=True)
            _expect(not drifted, f"a background read then reports the drift {drifted}")
        with self._checking("an update with no change"):
            await self._update(self.resource.call.properties)
            _expect(not self.resource.traffic.changes, "it changed the cloud")
        with self._checking("adopt"):
            await self._adopt()
        if updates:
            await self._update_and_roll_back(properties, updates)
        if self.schema.prepares_replacement:
            with self._checking("the rollback of a replacement"):
                await self.resource.run("prepare_replace", kills=True)
                await self.resource.run("undo_prepare", kills=True)
                await self._expect_no_drift()
        with self._checking("delete, twice"):
            for _ in range(2):
                await self.resource.run("delete", keep=False)
            await self._expect_nothing_left(before)

    async def _create(self, before: list[Json], *, kills: bool = False) -> int:
        """Create the resource, check it, and return the number of entries that it added to the list."""
        call = self.resource.call
        await self.resource.run("create", kills=kills)
        _expect(self.resource.traffic.changes, "it sent no change on the session of `session_for`")
        _expect(call.physical_id, "it gave no physical id")
        self._answers += self.resource.traffic.answers
        missing = self.schema.attributes.keys() - call.attributes.keys()
        _expect(not missing, f"it gave no value for the attributes {sorted(missing)}")
        added = await self._wait_for_list(before, lambda added: bool(added))
        _expect(added, "the cloud's list does not show it")
        _expect(self.example.listed or added == [call.physical_id], f"the cloud now lists {added}")

        found = await self.resource.find()
        identity = getattr(self.resource.type, "identity", None)
        may_find_nothing = identity is None or isinstance(identity, NewMatch)
        _expect(found == [call.physical_id] or (may_find_nothing and not found), f"`find` gave {found}")
        _expect(not await self.resource.find(token=str(uuid.uuid4())), "`find` took it for another token's")
        await self._expect_no_drift()
        return len(added)

    async def _adopt(self) -> None:
        done = await self.resource.run("adopt", keep=False, token=str(uuid.uuid4()), attributes={}, data={})
        drifted = _differences(self.resource.call.properties, done.observed)
        _expect(not drifted, f"it reports the drift {drifted}")
        _expect(not self.resource.traffic.changes, "it changed the cloud")

    async def _update_and_roll_back(self, original: JsonMap, updates: list[JsonMap]) -> None:
        example, values = self.example, dict(original)
        for changes in updates:
            with self._checking(f"an update of {', '.join(changes)}"):
                values |= changes
                await self._update(resolve_properties(example.type, values))
                is_local = changes.keys() <= set(example.local)
                _expect(
                    bool(self.resource.traffic.changes) != is_local, "it must change the cloud, unless local"
                )
                await self._expect_no_drift()

        updated = self.resource.call.properties
        with self._checking("a rollback that is killed after each change"):
            kept = {key: values[key] for key in example.one_way}
            await self._update(resolve_properties(example.type, original | kept), kills=True)
            await self._expect_no_drift()

        # The object now differs from the updated properties, as if someone else had changed it.
        with self._checking("drift"):
            restored, drifted = self.resource.call.properties, await self._drift(updated)
            expected = {
                key
                for key, value in updated.items()
                if not (same(value, restored.get(key)) or self.schema.properties[key].write_only)
            }
            unseen = expected - drifted.keys() - {*example.unobserved, *example.local}
            _expect(not unseen, f"a read sees none in {sorted(unseen)}, or the rollback left them")
        with self._checking("the repair of drift"):
            self.resource.call.properties = updated | {key: restored.get(key) for key in expected} | drifted
            self.resource.call.properties = {
                key: value for key, value in self.resource.call.properties.items() if value is not None
            }
            await self._update(updated)
            await self._expect_no_drift()

    async def _update(self, properties: JsonMap, *, kills: bool = False) -> None:
        await self.resource.run(
            "update", kills=kills, previous=self.resource.call.properties, properties=properties
        )

    async def _drift(self, properties: JsonMap, *, background: bool = False) -> JsonMap:
        done = await self.resource.run("read", keep=False, properties=properties, background=background)
        _expect(not self.resource.traffic.changes, "a read changed the cloud")
        return _differences(properties, done.observed)

    async def _expect_no_drift(self) -> None:
        drifted = await self._drift(self.resource.call.properties)
        _expect(not drifted, f"a read then reports the drift {drifted}")

    async def _expect_nothing_left(self, before: list[Json]) -> None:
        left = await self._wait_for_list(before, lambda added: not added)
        _expect(not left, f"the cloud still lists {left}")
        _expect(not await self.resource.find(), "`find` still gives it")
        with suppress(Gone):
            _expect(await self._drift(self.resource.call.properties), "a read notices nothing")

    async def _list(self) -> list[Json]:
        call, plugin = self.resource.call, self.resource.type()
        if listed := self.example.listed:
            sdk = await sdk_for(call)
            return await asyncio.to_thread(lambda: list(listed(sdk, call.properties)))
        if not isinstance(plugin, RestResource):
            raise AssertionError(f'The example of {self.schema.name} needs "listed"')
        context = await build_context(call)
        objects = await context.cloud.list(await plugin.locate(context))
        return [plugin.collection.id_of(each) for each in objects if not plugin.status.is_deleted(each)]

    async def _wait_for_list(self, before: list[Json], condition: Callable[[list[Json]], bool]) -> list[Json]:
        """Return the list's new entries, once they meet the condition or the time is over."""
        deadline = time.monotonic() + _LIST_DELAY_SECONDS
        while True:
            added = [entry for entry in await self._list() if entry not in before]
            if not self.example.listed:  # Others may use the cloud too.
                added = [
                    each for each in added if each in self._answers or each == self.resource.call.physical_id
                ]
            if condition(added) or time.monotonic() > deadline:
                return added
            await asyncio.sleep(0.5)


def _differences(properties: JsonMap, observed: JsonMap | None) -> JsonMap:
    return {key: value for key, value in (observed or {}).items() if not same(value, properties.get(key))}


def _expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise AssertionError(otherwise)
