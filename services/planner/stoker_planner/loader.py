"""Takes trees over and loads them. It runs beside the workers, so that a step never waits for a load."""

import asyncio
from collections.abc import Callable

from stoker_planner.cached_tree import LARGE_ROWS, CachedTree, PlannerContext, is_large
from stoker_planner.worker import TreeOwner
from stoker_store.core.database import Database
from stoker_store.core.outages import retry_while_unavailable
from stoker_store.core.rows import decrypt_root_state
from stoker_store.planner.trees import AcquiredRoot, TreeRows, acquire, load_rows, revision_blobs


class TreeLoader:
    """Loads the requested trees, and passes each to `on_loaded`."""

    def __init__(
        self,
        owner: TreeOwner,
        database: Database,
        context: PlannerContext,
        on_loaded: Callable[[CachedTree], None],
    ) -> None:
        self._owner, self._database, self._context, self._on_loaded = owner, database, context, on_loaded
        self._requested: dict[str, bool] = {}
        self._has_requests = asyncio.Event()
        self._loading: set[str] = set()
        self._small_loads, self._large_loads = asyncio.Semaphore(2), asyncio.Semaphore(1)

    def request(self, root_id: str, assigned: bool) -> None:
        """Ask for a tree. If a message has `assigned` it here, it is taken even from a live planner."""
        self._requested[root_id] = assigned or self._requested.get(root_id, False)
        self._has_requests.set()

    async def serve(self) -> None:
        async with asyncio.TaskGroup() as loads:
            while await self._has_requests.wait():
                self._has_requests.clear()
                requested, self._requested = self._requested, {}
                # A tree that is loading needs no second load: its first step reads all its inputs.
                requested = {id: assigned for id, assigned in requested.items() if id not in self._loading}
                for root_id in requested.keys() & self._owner.trees.keys():
                    del requested[root_id]
                    self._owner.schedule(self._owner.trees[root_id])
                for root in await self._acquire(requested) if requested else ():
                    self._loading.add(root.id)
                    loads.create_task(self._load(root))

    async def _acquire(self, requested: dict[str, bool]) -> list[AcquiredRoot]:
        async def call() -> list[AcquiredRoot]:
            async with self._database.connection() as connection:
                return await acquire(connection, self._owner.lease, requested)

        return await retry_while_unavailable("take trees over", call)

    async def _load(self, root: AcquiredRoot) -> None:
        try:
            self._on_loaded(await self._build(root))
        except Exception as error:
            self._owner.on_error(root.id, error)
        finally:
            self._loading.remove(root.id)

    async def _build(self, root: AcquiredRoot) -> CachedTree:
        vault = self._context.vault
        state = decrypt_root_state(vault, root.id, root.project, root.state_blob)

        async def read() -> tuple[TreeRows, dict[int, bytes]]:
            async with self._database.connection() as connection:
                rows = await load_rows(connection, vault, state)
                return rows, await revision_blobs(connection, root.id, root.revisions)

        async with self._large_loads if state.last_id > 10 * LARGE_ROWS else self._small_loads:
            rows, revisions = await retry_while_unavailable("load a tree", read)
            if is_large(vault, root.id, len(rows.resources), revisions):
                return await asyncio.to_thread(CachedTree, self._context, root, rows, revisions)
            return CachedTree(self._context, root, rows, revisions)
