"""Limits the bytes of request bodies that the API holds for each project."""

import asyncio
from dataclasses import dataclass, field


@dataclass(slots=True)
class _ProjectBodies:
    """The bodies of one project's requests."""

    reserved_bytes: int = 0
    waiting: dict[asyncio.Future[None], int] = field(default_factory=dict)
    """The size of each waiting request's body, oldest first."""


class BodyBudget:
    """Admits each project's requests in order, as long as their bodies fit in `max_bytes`.

    A body that is larger than the whole budget is admitted alone.
    """

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._projects: dict[str, _ProjectBodies] = {}

    async def reserve(self, project: str, size: int) -> None:
        """Wait until the body fits. Call `release` when the request has ended."""
        bodies = self._projects.setdefault(project, _ProjectBodies())
        admitted: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        bodies.waiting[admitted] = size
        self._admit(project)
        try:
            await asyncio.shield(admitted)
        except asyncio.CancelledError:
            bodies.waiting.pop(admitted, None)
            self.release(project, size if admitted.done() else 0)
            raise

    def release(self, project: str, size: int) -> None:
        self._projects[project].reserved_bytes -= size
        self._admit(project)

    def _admit(self, project: str) -> None:
        bodies = self._projects[project]
        while bodies.waiting:
            admitted, size = next(iter(bodies.waiting.items()))
            if bodies.reserved_bytes and bodies.reserved_bytes + size > self._max_bytes:
                return
            bodies.reserved_bytes += bodies.waiting.pop(admitted)
            admitted.set_result(None)
        if not bodies.reserved_bytes:
            del self._projects[project]
