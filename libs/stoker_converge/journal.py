"""Collects what one step changes, so that each row is written once however often it changed."""

from typing import Literal

from stoker_converge.messages import Effects, Event
from stoker_converge.rows import Action, Progress, Resource, Stack, Status

MAX_REASON_CHARS = 8000
EventKind = Literal["stack", "resource", "signal", "scaling", "executor_lost"]


class Journal:
    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.now = 0.0
        self.operation = 0
        self.trace: str | None = None
        self._begin()

    def _begin(self) -> None:
        self.effects = Effects(self.progress)
        self._stacks: dict[str, Stack] = {}
        self._added: dict[int, Resource] = {}
        self._changed: dict[int, Resource] = {}

    def add(self, row: Resource) -> None:
        self._added[row.id] = row

    def save(self, row: Resource) -> None:
        if row.id not in self._added:
            self._changed[row.id] = row

    def remove(self, row: Resource) -> None:
        if self._added.pop(row.id, None) is None:
            self._changed.pop(row.id, None)
            self.effects.removed.append(row.id)

    def save_stack(self, stack: Stack) -> None:
        self._stacks[stack.id] = stack

    def event(
        self,
        kind: EventKind,
        stack: Stack,
        row: Resource | None,
        state: tuple[Action, Status],
        reason: str,
        attempt: int | None = None,
    ) -> None:
        """About a resource of the stack or, with no row, the stack itself."""
        self.progress.sequence += 1
        event = Event(
            self.progress.sequence, self.now, kind, stack.id, stack.name, stack.name, stack.path, *state,
            reason[:MAX_REASON_CHARS], physical_id=stack.id, attempt=attempt, operation=self.operation,
            trace=self.trace,
        )  # fmt: skip
        if row is not None:
            event.name, event.path, event.type = row.name, row.path, row.type
            event.resource_id, event.physical_id = row.id, row.physical_id
        self.effects.events.append(event)

    def take(self) -> Effects:
        effects = self.effects
        effects.stacks = list(self._stacks.values())
        effects.added = list(self._added.values())
        effects.changed = list(self._changed.values())
        self._begin()
        return effects
