"""A tree in a planner's memory, and the work on it that needs no I/O, so that a thread can do it."""

import asyncio
import logging
import time
import traceback
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from stoker_bus.messages import TasksQueued
from stoker_bus.tasks import task_messages
from stoker_converge.engine import Engine
from stoker_converge.messages import Command, Event, Outcome
from stoker_hot.diagnostics.limits import Limits
from stoker_hot.schema import Catalog
from stoker_hot.stack.template_set import TemplateSet
from stoker_hot.template.bundle import Bundle
from stoker_runtime.logs import log_context
from stoker_runtime.tracing import span
from stoker_store.planning import Inputs
from stoker_store.steps import SealedStep, seal_step
from stoker_store.trees import Tree
from stoker_store.vault import Vault, VaultError

log = logging.getLogger(__name__)

LARGE_ROWS = 3000
LARGE_REVISION_BYTES = 256_000
"""Uncompressed, since megabytes of a repetitive template seal to almost nothing."""
COSTLY_STEP_WORK = 8 * 2**20
"""A small tree whose templates take this much evaluation in one step counts as large from then on."""


@dataclass(frozen=True, slots=True)
class Tools:
    vault: Vault
    catalog: Catalog
    limits: Limits
    sweep_seconds: float


@dataclass(slots=True)
class Decision:
    """A step that is ready to store, and what to do once it is."""

    step: SealedStep
    messages: list[TasksQueued]
    has_events: bool
    more: bool
    milestones: list[Event]
    """The root stack's own events: its operations' starts and ends."""


def is_large(vault: Vault, rows: int, revisions: Mapping[int, bytes]) -> bool:
    """Whether one step might hold the event loop for long."""
    return rows > LARGE_ROWS or any(
        vault.holds_more_than(it, LARGE_REVISION_BYTES) for it in revisions.values()
    )


def log_fault(root_id: str, error: Exception) -> None:
    """An error's message may quote a hidden value, so only the vault's own are logged."""
    what = f"{type(error).__name__}: {error}" if isinstance(error, VaultError) else type(error).__name__
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("cannot plan a stack: %s\n%s", what, frames, extra={"root_id": root_id})


class Held:
    def __init__(self, tools: Tools, tree: Tree, revisions: Mapping[int, bytes], version: int) -> None:
        progress = tree.progress
        self.id, self.project = progress.root_id, progress.project
        self.version, self.taken, self.wake_at = version, progress.taken, progress.wake_at
        self.rows = self.most_rows = len(tree.resources)
        self.large = is_large(tools.vault, self.rows, revisions)
        self.deleted = tree.stacks[0].deleted_at is not None
        self.must_step = True
        """Even with no input."""
        self.announced = False
        """A message has come for it, so the tree is ours to take back if another planner has it."""
        self.busy = False
        self.used_at = time.monotonic()
        self.timer: asyncio.TimerHandle | None = None
        self._tools = tools
        self._libraries: dict[int, TemplateSet] = {}
        self._add_libraries(revisions)
        self._engine = Engine(
            progress,
            tree.stacks,
            tree.resources,
            self._libraries,
            tools.catalog,
            sweep_delay=tools.sweep_seconds,
        )
        self.idle = self._engine.idle

    def reconsider_size(self, inputs: Inputs) -> None:
        with suppress(VaultError):  # The step meets it too, and fails only this tree.
            self.large = self.large or is_large(self._tools.vault, self.rows, inputs.revisions)

    def needs_step(self, inputs: Inputs) -> bool:
        due = self.wake_at is not None and self.wake_at <= time.time()
        return bool(inputs.commands or inputs.outcomes or self.must_step or due)

    def step(self, inputs: Inputs, budget: int) -> Decision:
        """From here on the tree is ahead of its rows: if the decision is not stored, drop the tree."""
        vault = self._tools.vault
        commands = [Command(**vault.open(body)) for body in inputs.commands]
        outcomes = [Outcome(**vault.open(body)) for body in inputs.outcomes]
        self._add_libraries(inputs.revisions)
        work = self._work()
        with log_context(root_id=self.id), span("plan", commands[-1].trace if commands else None):
            effects = self._engine.step(time.time(), commands, outcomes, budget)
            for fault in effects.faults:
                log_fault(self.id, fault)
        self.large |= self._work() - work > COSTLY_STEP_WORK
        self.taken, self.wake_at = effects.progress.taken, effects.progress.wake_at
        self.rows += len(effects.added) - len(effects.removed)
        self.most_rows = max(self.most_rows, self.rows)
        self.deleted |= any(stack.id == self.id and stack.deleted_at for stack in effects.stacks)
        was_idle, self.idle = self.idle, self._engine.idle and not effects.more
        # Finding the revisions in use may walk every stack, so it waits for a step that can change them.
        revisions = self._keep_revisions() if commands or (self.idle and not was_idle) else None
        step = seal_step(
            vault,
            effects,
            version=self.version,
            working=not self.idle,
            read=inputs.outcome_keys,
            revisions=revisions,
        )
        due = ((self.id, t.id, self.project, t.type, t.pool) for t in effects.tasks if t.not_before is None)
        milestones = [e for e in effects.events if e.kind == "stack" and e.stack_id == self.id]
        return Decision(step, task_messages(due), bool(effects.events), effects.more, milestones)

    def _work(self) -> int:
        return sum(library.work for library in self._libraries.values())

    def _add_libraries(self, revisions: Mapping[int, bytes]) -> None:
        tools = self._tools
        for number in revisions.keys() - self._libraries.keys():
            bundle = Bundle.from_json(tools.vault.open(revisions[number]))
            self._libraries[number] = TemplateSet(bundle, tools.catalog, tools.limits)

    def _keep_revisions(self) -> set[int]:
        needed = self._engine.revisions()
        for number in self._libraries.keys() - needed:
            del self._libraries[number]
        return needed
