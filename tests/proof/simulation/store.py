"""An in-memory model of one tree's tables. Values are kept encoded, so a reload sees only what was stored."""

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


@dataclass(slots=True)
class AttemptRow:
    """A row of the table `attempts`. `Attempt` describes the fields."""

    root_id: str
    project: str
    task_id: int
    task: bytes
    detached: bool
    deadline: float
    due_at: float
    executor: object = None
    """The executor whose lease has claimed the attempt."""
    number: int = 1
    checkpoint: bytes | None = None
    cancelled: bool = False
    uncertain: bool = False
    failures: int = 0
    losses: int = 0
    kills: int = 0

    def to_attempt(self):
        return Attempt(
            root_id=self.root_id,
            project=self.project,
            task=decode(self.task, type=Task),
            task_id=self.task_id,
            deadline=self.deadline,
            number=self.number,
            checkpoint=self.checkpoint and from_stored(decode(self.checkpoint, type=StoredCheckpoint)),
            cancelled=self.cancelled,
            uncertain=self.uncertain,
            failures=self.failures,
            losses=self.losses,
            kills=self.kills,
        )


class SimulatedStore:
    """The tables, and the transactions of `stoker_store`. A fenced write returns whether it was stored."""

    def __init__(self, clock, root_id, project):
        self._clock, self.root_id, self.project = clock, root_id, project
        self.version = 0
        """Raised by each takeover and each step. A step is refused unless its planner has this version."""
        self.wake_at = None
        self.commands = []
        self.templates = {}
        """The template set of each revision."""
        self.attempts, self.outcomes = {}, {}
        self.snapshots = []
        self._root_state = encode(RootState(root_id=root_id, project=project))
        self._stacks = {root_id: encode(Stack(id=root_id, name="root", created_at=0))}
        self._resources = {}
        self._kept_ids = {}
        """The physical id that each uncertain or retried create ended with, by task id."""
        self._revisions_in_use = set()
        self._last_read_command = 0
        self._last_accepted_operation, self._last_accepted_action = 0, None

    # The API

    def add_command(self, command):
        self.commands.append(encode(command))
        if command.action and command.stack_id == self.root_id:
            self._last_accepted_operation, self._last_accepted_action = command.number, command.action

    @property
    def root_status(self):
        """The root stack's status as the API shows it, such as `UPDATE_IN_PROGRESS`."""
        if self._last_accepted_operation > self._last_read_command:
            return f"{self._last_accepted_action}_IN_PROGRESS"
        root = decode(self._stacks[self.root_id])
        return f"{root['action']}_{root['status']}"

    # The planner

    @property
    def has_unread_commands(self):
        return self._last_read_command < len(self.commands)

    def load_tree(self):
        return Tree(
            decode(self._root_state, type=RootState),
            [decode(body, type=Stack) for body in self._stacks.values()],
            [decode(body, type=Resource) for body in self._resources.values()],
            templates={number: self.templates[number] for number in self._revisions_in_use},
            catalog=CATALOG,
        )

    def read_inputs(self, last_command, max_outcomes):
        """Return the commands after `last_command`, the keys of some outcomes, and those outcomes."""
        keys = sorted(self.outcomes)[:max_outcomes]
        commands = [decode(body, type=Command) for body in self.commands[last_command:]]
        return commands, keys, [decode(self.outcomes[key], type=Outcome) for key in keys]

    def commit_step(self, version, effects, outcome_keys, revisions):
        """Store a step, unless its planner has lost the tree or it ends an operation that is superseded."""
        state, now = effects.root_state, self._clock.now
        superseded = effects.ends_operation and self._last_accepted_operation > state.last_command
        if version != self.version or superseded:
            return False
        self.version += 1
        self._root_state = encode(state)
        self._last_read_command, self.wake_at = state.last_command, state.wake_at
        if revisions is not None:
            self._revisions_in_use = revisions
        for stack in effects.stacks:
            self._stacks[stack.id] = encode(stack)
            if stack.deleted_at is not None and stack.depth:
                del self._stacks[stack.id]
        for row in effects.added:
            self._resources[row.id] = encode(row)
        for row in effects.changed:
            if row.id in self._resources:
                self._resources[row.id] = encode(row)
        for id in effects.removed:
            del self._resources[id]
        self.snapshots += effects.snapshots
        for key in outcome_keys:
            del self.outcomes[key]
        for task in effects.tasks:
            due_at = task.not_before or now
            self.attempts[task.id] = AttemptRow(
                self.root_id, self.project, task.id, encode(task), task.detached, task.deadline, due_at
            )
        if effects.cancels or effects.renewed_deadline is not None:
            self._cancel_or_renew_attempts(effects, now)
        return True

    def _cancel_or_renew_attempts(self, effects, now):
        for row in self.attempts.values():
            if row.task_id in effects.cancels and not row.cancelled:
                row.cancelled, row.deadline, row.due_at = True, now + CANCEL_SECONDS, now
            elif effects.renewed_deadline is not None and not (row.cancelled or row.detached):
                row.deadline = effects.renewed_deadline

    # Executors and the reaper

    def claim(self, executor, task_id):
        """Give the task's attempt to the executor and return it, or return None if it cannot be claimed."""
        row = self.attempts.get(task_id)
        if row is None or row.executor is not None or row.due_at > self._clock.now or executor.lease_ended:
            return None
        row.executor = executor
        return row.to_attempt()

    def claimed_by(self, executor):
        return [row for row in self.attempts.values() if row.executor is executor]

    def _fenced_row(self, executor, attempt, finishes=False):
        """Return the attempt's row, or None if the executor no longer has that attempt.

        With no executor, the only write that is allowed is the one that finishes the task.
        """
        row = self.attempts.get(attempt.task_id) if executor is not None or finishes else None
        return row if row is not None and row.executor is executor and row.number == attempt.number else None

    def save_checkpoint(self, executor, attempt, checkpoint):
        if row := self._fenced_row(executor, attempt):
            row.checkpoint = encode(to_stored(checkpoint))
        return row is not None

    def park(self, executor, attempt, checkpoint):
        if row := self._fenced_row(executor, attempt):
            now = self._clock.now
            row.executor, row.checkpoint = None, encode(to_stored(checkpoint))
            row.due_at = now if row.cancelled else min(now + checkpoint.delay, max(row.deadline + 2, now + 1))
        return row is not None

    def end(self, executor, ending):
        """Store an attempt's outcome, and either finish the task or queue the next attempt."""
        attempt, outcome, successor = ending.attempt, ending.outcome, ending.next
        if (row := self._fenced_row(executor, attempt, finishes=successor is None)) is None:
            return False
        if not row.detached:
            self.outcomes[row.task_id, row.number] = encode(outcome)
        if successor is None:
            del self.attempts[row.task_id]
            if attempt.task.verb == "create" and (outcome.uncertain or attempt.number > 1):
                self._kept_ids[row.task_id] = outcome.physical_id
        else:
            row.number, row.executor = row.number + 1, None
            row.due_at = self._clock.now + (0 if row.cancelled else ending.delay)
            row.checkpoint = successor.checkpoint and encode(to_stored(successor.checkpoint))
            row.uncertain, row.failures = successor.uncertain, successor.failures
            row.losses, row.kills = successor.losses, successor.kills
        return True

    def release(self, rows):
        """Queue the next attempt for each row of an executor that drains."""
        for row in rows:
            row.number, row.executor, row.due_at = row.number + 1, None, self._clock.now
            row.uncertain = row.uncertain or row.checkpoint is None

    def queue_orphan_sweep(self, create):
        now = self._clock.now
        row = AttemptRow(
            root_id=self.root_id,
            project=self.project,
            task_id=sweep_id(create, CURRENT_FORMAT),
            task=encode(sweep_task(create)),
            detached=True,
            deadline=max(create.deadline, now) + 86_400,
            due_at=now + 2,
        )
        self.attempts.setdefault(row.task_id, row)

    def kept_objects(self, sweep):
        """Return the ids that an orphan sweep must keep, as `stoker_store.tasks.orphans` does."""
        if sweep.task.id in self.attempts:
            return "create is running"
        if sweep.task.id not in self._kept_ids:
            return "create was certain"
        body = self._resources.get(sweep.task.resource_id)
        resource = body and decode(body, type=Resource)
        if resource and resource.in_flight and resource.in_flight.verb == "create":
            return "create is running"
        ids = (self._kept_ids[sweep.task.id], resource and resource.physical_id)
        return [id for id in ids if id is not None]
