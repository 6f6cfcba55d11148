"""A model of the tables of one tree. Every value is kept encoded, as it is inside a blob."""

from dataclasses import dataclass

from msgspec.msgpack import decode, encode

from stoker_converge.model.commands import Command
from stoker_converge.model.rows import Resource, RootState, Stack
from stoker_converge.model.tasks import Outcome, Task
from stoker_converge.state.tree import Tree
from stoker_store.formats.blob_columns import StoredCheckpoint
from stoker_store.formats.versions import CURRENT_FORMAT
from stoker_store.planner.steps import CANCEL_SECONDS
from stoker_store.tasks.model import Attempt
from stoker_store.tasks.orphans import sweep_id, sweep_task
from stoker_store.tasks.rows import from_stored, to_stored
from tests.proof.simulation.provider import CATALOG

ROOT = "00000000-0000-4000-8000-000000000001"
PROJECT = "simulation"


@dataclass(slots=True)
class AttemptRow:
    task_id: int
    task: bytes
    detached: bool
    deadline: float
    due_at: float
    lease: object = None
    number: int = 1
    checkpoint: bytes | None = None
    cancelled: bool = False
    counts: tuple = (False, 0, 0, 0)
    """`uncertain`, `failures`, `losses` and `kills`."""

    def read(self):
        uncertain, failures, losses, kills = self.counts
        return Attempt(
            root_id=ROOT,
            project=PROJECT,
            task=decode(self.task, type=Task),
            task_id=self.task_id,
            deadline=self.deadline,
            number=self.number,
            checkpoint=self.checkpoint and from_stored(decode(self.checkpoint, type=StoredCheckpoint)),
            cancelled=self.cancelled,
            uncertain=uncertain,
            failures=failures,
            losses=losses,
            kills=kills,
        )


class Store:
    def __init__(self, clock):
        self._clock = clock
        self.version = self.taken = self.last_operation = 0
        self.wake_at = None
        self.root_state = encode(RootState(root_id=ROOT, project=PROJECT))
        self.stacks = {ROOT: encode(Stack(id=ROOT, name="root", created_at=0))}
        self.resources, self.attempts, self.outcomes, self.kept_ids = {}, {}, {}, {}
        self.commands = []
        self.templates = {}
        self.needed_revisions = set()
        self.accepted_action = None

    def add_command(self, command):
        self.commands.append(encode(command))
        if command.action and command.stack_id == ROOT:
            self.last_operation, self.accepted_action = command.number, command.action

    @property
    def state(self):
        """Of the root, as the API shows it."""
        if self.last_operation > self.taken:
            return f"{self.accepted_action}_IN_PROGRESS"
        root = decode(self.stacks[ROOT])
        return f"{root['action']}_{root['status']}"

    def load(self):
        return Tree(
            decode(self.root_state, type=RootState),
            [decode(body, type=Stack) for body in self.stacks.values()],
            [decode(body, type=Resource) for body in self.resources.values()],
            templates={number: self.templates[number] for number in self.needed_revisions},
            catalog=CATALOG,
        )

    def inputs(self, taken, most):
        keys = sorted(self.outcomes)[:most]
        commands = [decode(body, type=Command) for body in self.commands[taken:]]
        return commands, keys, [decode(self.outcomes[key], type=Outcome) for key in keys]

    def commit(self, version, effects, read, revisions):
        state, now = effects.root_state, self._clock.now
        if version != self.version or (effects.ends_operation and self.last_operation > state.last_command):
            return False
        self.version += 1
        self.root_state, self.taken, self.wake_at = encode(state), state.last_command, state.wake_at
        self.needed_revisions = self.needed_revisions if revisions is None else revisions
        for stack in effects.stacks:
            self.stacks[stack.id] = encode(stack)
            if stack.deleted_at is not None and stack.depth:
                del self.stacks[stack.id]
        for row in effects.added:
            self.resources[row.id] = encode(row)
        for row in effects.changed:
            if row.id in self.resources:
                self.resources[row.id] = encode(row)
        for id in effects.removed:
            del self.resources[id]
        for key in read:
            del self.outcomes[key]
        for task in effects.tasks:
            due = task.not_before or now
            self.attempts[task.id] = AttemptRow(task.id, encode(task), task.detached, task.deadline, due)
        if effects.cancels or effects.renewed_deadline is not None:
            self._move_attempts(effects, now)
        return True

    def _move_attempts(self, effects, now):
        for row in self.attempts.values():
            if row.task_id in effects.cancels and not row.cancelled:
                row.cancelled, row.deadline, row.due_at = True, now + CANCEL_SECONDS, now
            elif effects.renewed_deadline is not None and not (row.cancelled or row.detached):
                row.deadline = effects.renewed_deadline

    def claim(self, lease, task_id):
        row = self.attempts.get(task_id)
        if row is None or row.lease is not None or row.due_at > self._clock.now or lease.ended:
            return None
        row.lease = lease
        return row.read()

    def _own(self, lease, attempt):
        row = self.attempts.get(attempt.task_id)
        return row if row is not None and row.lease is lease and row.number == attempt.number else None

    def save(self, lease, attempt, checkpoint):
        if row := self._own(lease, attempt):
            row.checkpoint = encode(to_stored(checkpoint))
        return row is not None

    def park(self, lease, attempt, checkpoint):
        if row := self._own(lease, attempt):
            now = self._clock.now
            row.lease, row.checkpoint = None, encode(to_stored(checkpoint))
            row.due_at = now if row.cancelled else min(now + checkpoint.delay, max(row.deadline + 2, now + 1))
        return row is not None

    def end(self, lease, ending):
        attempt, outcome, next = ending.attempt, ending.outcome, ending.next
        if (row := self._own(lease, attempt)) is None:
            return False
        if not row.detached:
            self.outcomes[row.task_id, row.number] = encode(outcome)
        if next is None:
            del self.attempts[row.task_id]
            if attempt.task.verb == "create" and (outcome.uncertain or attempt.number > 1):
                self.kept_ids[row.task_id] = outcome.physical_id
        else:
            row.number, row.lease = row.number + 1, None
            row.due_at = self._clock.now + (0 if row.cancelled else ending.delay)
            row.checkpoint = next.checkpoint and encode(to_stored(next.checkpoint))
            row.counts = (next.uncertain, next.failures, next.losses, next.kills)
        return True

    def held_by(self, lease):
        return [row for row in self.attempts.values() if row.lease is lease]

    def release(self, rows):
        for row in rows:
            row.number, row.lease, row.due_at = row.number + 1, None, self._clock.now
            row.counts = (row.counts[0] or row.checkpoint is None, *row.counts[1:])

    def queue_orphan_sweep(self, create):
        task, now = sweep_task(create), self._clock.now
        row = AttemptRow(
            sweep_id(create, CURRENT_FORMAT), encode(task), True, max(create.deadline, now) + 86_400, now + 2
        )
        self.attempts.setdefault(row.task_id, row)

    def kept(self, sweep):
        if sweep.task.id in self.attempts:
            return "create is running"
        if sweep.task.id not in self.kept_ids:
            return "create was certain"
        body = self.resources.get(sweep.task.resource_id)
        current = body and decode(body, type=Resource)
        if current and current.in_flight and current.in_flight.verb == "create":
            return "create is running"
        return [
            id for id in (self.kept_ids[sweep.task.id], current and current.physical_id) if id is not None
        ]
