"""Takes trees over and builds them from their rows, beside the lanes, which never wait for it."""

import asyncio
from collections.abc import Callable

from asyncpg import Record

from stoker_planner.held import LARGE_ROWS, Held, Tools, is_large
from stoker_planner.lane import Owner
from stoker_store import planning
from stoker_store.codec import progress_from
from stoker_store.database import Database
from stoker_store.outages import persist
from stoker_store.trees import Tree, load_rows


class Loader:
    def __init__(
        self, owner: Owner, database: Database, tools: Tools, loaded: Callable[[Held], None]
    ) -> None:
        self._owner, self._database, self._tools, self._loaded = owner, database, tools, loaded
        self._wanted: dict[str, bool] = {}
        self._some = asyncio.Event()
        self._loading: set[str] = set()
        self._slots = {False: asyncio.Semaphore(2), True: asyncio.Semaphore(1)}

    def want(self, root_id: str, announced: bool) -> None:
        """`announced`: a message came for it, so it is taken even from a live planner."""
        self._wanted[root_id] = announced or self._wanted.get(root_id, False)
        self._some.set()

    async def serve(self) -> None:
        async with asyncio.TaskGroup() as loads:
            while await self._some.wait():
                self._some.clear()
                wanted, self._wanted = self._wanted, {}
                # A tree's first step after its load reads all its inputs, so these need nothing more.
                wanted = {id: flag for id, flag in wanted.items() if id not in self._loading}
                for root_id in wanted.keys() & self._owner.trees.keys():
                    del wanted[root_id]
                    self._owner.schedule(self._owner.trees[root_id])
                for root in await self._acquire(wanted) if wanted else ():
                    self._loading.add(root["id"])
                    loads.create_task(self._load(root))

    async def _acquire(self, wanted: dict[str, bool]) -> list[Record]:
        async def acquire() -> list[Record]:
            async with self._database.connection() as connection:
                return await planning.acquire(connection, self._owner.lease, wanted)

        return await persist("take trees over", acquire)

    async def _load(self, root: Record) -> None:
        try:
            self._loaded(await self._build(root))
        except Exception as error:
            self._owner.failed(root["id"], error)
        finally:
            self._loading.remove(root["id"])

    async def _build(self, root: Record) -> Held:
        vault = self._tools.vault
        progress = progress_from(vault, root)

        async def read() -> tuple[Tree, dict[int, bytes]]:
            async with self._database.connection() as connection:
                tree, numbers = await load_rows(connection, vault, progress), root["revisions"]
                return tree, await planning.sealed_revisions(
                    connection, root["id"], numbers
                ) if numbers else {}

        async with self._slots[progress.last_id > 10 * LARGE_ROWS]:
            tree, revisions = await persist("load a tree", read)
            if is_large(vault, len(tree.resources), revisions):
                return await asyncio.to_thread(Held, self._tools, tree, revisions, root["version"])
            return Held(self._tools, tree, revisions, root["version"])
