"""The trees that need a step, in an order that gives each project its turn."""

import asyncio
from collections import OrderedDict


class Turns:
    def __init__(self) -> None:
        self._projects: OrderedDict[str, OrderedDict[str, None]] = OrderedDict()
        self._some = asyncio.Event()

    def add(self, project: str, root_id: str) -> None:
        roots = self._projects.get(project) or self._projects.setdefault(project, OrderedDict())
        roots[root_id] = None
        self._some.set()

    async def take(self, most: int) -> list[str]:
        """Waits for one, then takes one from each project in turn."""
        await self._some.wait()
        taken: list[str] = []
        while self._projects and len(taken) < most:
            project, roots = self._projects.popitem(last=False)
            taken.append(roots.popitem(last=False)[0])
            if roots:
                self._projects[project] = roots
        if not self._projects:
            self._some.clear()
        return taken
