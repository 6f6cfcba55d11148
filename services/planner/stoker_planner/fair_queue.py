"""A queue of trees that serves projects in turn, so a project with many trees cannot delay the others."""

import asyncio
from collections import OrderedDict


class FairQueue:
    """The ids of the trees that need a step. A tree that is already queued keeps its place."""

    def __init__(self) -> None:
        self._projects: OrderedDict[str, OrderedDict[str, None]] = OrderedDict()
        self._not_empty = asyncio.Event()

    def add(self, project: str, root_id: str) -> None:
        roots = self._projects.get(project) or self._projects.setdefault(project, OrderedDict())
        roots[root_id] = None
        self._not_empty.set()

    async def take(self, limit: int) -> list[str]:
        """Wait for a tree, and then take up to `limit` trees, one from each project in turn."""
        await self._not_empty.wait()
        taken: list[str] = []
        while self._projects and len(taken) < limit:
            project, roots = self._projects.popitem(last=False)
            taken.append(roots.popitem(last=False)[0])
            if roots:
                self._projects[project] = roots
        if not self._projects:
            self._not_empty.clear()
        return taken
