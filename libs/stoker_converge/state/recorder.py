"""Collects what one step changes, so that each row is written once however often it changed."""

from stoker_converge.model.effects import Effects
from stoker_converge.model.events import Event, EventKind
from stoker_converge.model.rows import Resource, RootState, Stack
from stoker_converge.model.terms import Action, Status

MAX_REASON_CHARS = 8000


class EffectsRecorder:
    """Builds the `Effects` of the current step."""

    def __init__(self, root_state: RootState) -> None:
        self.root_state = root_state
        self.now = 0.0
        self.operation = 0
        """The operation number that new events carry."""
        self.trace: str | None = None
        """The trace context that new events and tasks carry."""
        self._reset()

    def _reset(self) -> None:
        self.effects = Effects(self.root_state)
        self._stacks: dict[str, Stack] = {}
        self._added: dict[int, Resource] = {}
        self._changed: dict[int, Resource] = {}
        self._moved: set[int] = set()

    def add(self, row: Resource) -> None:
        self._added[row.id] = row

    def save(self, row: Resource) -> None:
        if row.id not in self._added:
            self._changed[row.id] = row

    def save_moved(self, row: Resource) -> None:
        self.save(row)
        self._moved.add(row.id)

    def remove(self, row: Resource) -> None:
        if self._added.pop(row.id, None) is None:
            self._changed.pop(row.id, None)
            self.effects.removed.append(row.id)

    def save_stack(self, stack: Stack) -> None:
        self._stacks[stack.id] = stack

    def add_event(
        self,
        stack: Stack,
        row: Resource | None,
        *,
        kind: EventKind,
        action: Action,
        status: Status,
        reason: str,
        attempt: int | None = None,
    ) -> None:
        """Record an event about the row or, if `row` is None, about the stack itself."""
        self.root_state.last_event += 1
        event = Event(
            sequence=self.root_state.last_event,
            at=self.now,
            kind=kind,
            stack_id=stack.id,
            stack_name=stack.name,
            name=stack.name,
            path=stack.path,
            action=action,
            status=status,
            reason=reason[:MAX_REASON_CHARS],
            physical_id=stack.id,
            attempt=attempt,
            operation=self.operation,
            trace=self.trace,
        )
        if row is not None:
            event.name, event.path, event.type = row.name, row.path, row.type
            event.resource_id, event.physical_id = row.id, row.public_physical_id
        self.effects.events.append(event)

    def finish_step(self) -> Effects:
        """Return all that was recorded, and start an empty record for the next step."""
        effects = self.effects
        effects.stacks = list(self._stacks.values())
        effects.added = list(self._added.values())
        effects.moved = [self._changed.pop(id) for id in sorted(self._moved) if id in self._changed]
        effects.changed = list(self._changed.values())
        self._reset()
        return effects
