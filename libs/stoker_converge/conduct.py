"""Starts, supersedes and ends the walks of one tree, and keeps its stacks' status true."""

from dataclasses import replace
from functools import cache

from stoker_converge import actions, bindings, containers, hooks, lifecycle, stories
from stoker_converge.groups import scaling
from stoker_converge.messages import SnapshotResult
from stoker_converge.operation import Operation
from stoker_converge.preview import fates
from stoker_converge.publish import republish
from stoker_converge.rows import Stack, Status
from stoker_converge.tree import Tree
from stoker_converge.walk import Walk

_CHORES = ("scale", "tidy")
TIDY_SECONDS = 6 * 3600
"""For a clean-up in the background, which nobody waits for and which is meant for slow deletes."""


class Conductor:
    """A tree has either one operation that a user asked for, or any number of chores."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.walks: list[Walk] = []
        self.update_follows = False
        """An accepted update is still to be read, and its client would take an UPDATE event for its own."""
        for stored in filter(None, (tree.progress.operation, *tree.progress.chores)):
            self._walk(Operation(**stored))

    @property
    def main(self) -> Walk | None:
        return self.walks[0] if self.walks and self.walks[0].operation.kind not in _CHORES else None

    @property
    def scalings(self) -> list[Walk]:
        return [walk for walk in self.walks if walk.operation.kind == "scale"]

    def _walk(self, operation: Operation) -> Walk:
        walk = Walk(self.tree, operation, foresee=cache(lambda: fates(self.tree, operation)))
        walk.loop.spawn(stories.tell(walk))
        self.walks.append(walk)
        self._store()
        return walk

    def _drop(self, walk: Walk) -> None:
        walk.loop.close()
        self.walks.remove(walk)
        if not self.walks:
            hooks.forget_pauses(self.tree)
        self._store()

    def _store(self) -> None:
        progress, main = self.tree.progress, self.main
        progress.operation = main.operation.to_json() if main else None
        progress.chores = [] if main else [walk.operation.to_json() for walk in self.walks]

    def attend(self, operation: Operation) -> None:
        """Events and tasks from here on belong to this operation."""
        self.tree.journal.operation, self.tree.journal.trace = operation.number, operation.trace

    def retell(self) -> None:
        """After rows have changed behind the stories' backs."""
        walks, self.walks = self.walks, []
        for walk in walks:
            walk.loop.close()
        for walk in walks:
            self._walk(walk.operation)

    def launch(self, operation: Operation) -> Walk:
        progress = self.tree.progress
        progress.traversal += 1
        operation.traversal, operation.deadline = (
            progress.traversal,
            self.tree.now + operation.timeout_seconds,
        )
        self.attend(operation)
        return self._walk(operation)

    def request(self, operation: Operation) -> None:
        """A new target for the root takes over at once. Anything else waits for work on another stack."""
        tree, main = self.tree, self.main
        stack = tree.stacks.get(operation.stack_id)
        if stack is None:
            return
        decides = operation.kind in ("converge", "delete")
        takes_over = decides and (stack is tree.root or (main and main.operation.stack_id == stack.id))
        if not takes_over and (main or self.scalings):
            tree.progress.queue = [*tree.progress.queue, operation.to_json()]
            self._set_status(stack, operation, "IN_PROGRESS", "Waiting for other work in the tree")
            return
        why = f"Superseded by {operation.action} (request {operation.number})"
        if stack is tree.root and decides:
            self.drop_queue(why)
            tree.progress.untidy = False
        for walk in list(self.walks):
            self._drop(walk)
            tree.progress.untidy |= walk.operation.kind == "tidy" and not (stack is tree.root and decides)
            # Two clients that wait for the same action cannot be told apart, so both get the later end.
            if walk is main and (walk.operation.action, walk.operation.stack_id) != (
                operation.action,
                stack.id,
            ):
                self._report(walk, "FAILED", why)
        self.start(operation)

    def drop_queue(self, why: str) -> None:
        queue, self.tree.progress.queue = self.tree.progress.queue, []
        for stored in queue:
            self._report(Walk(self.tree, Operation(**stored)), "FAILED", why)

    def start(self, operation: Operation) -> None:
        tree = self.tree
        operation.from_nothing = not tree.rows
        self.launch(operation)
        self._set_status(
            tree.stacks[operation.stack_id],
            operation,
            "IN_PROGRESS",
            containers.started_reason(operation.action),
        )
        if tree.running:
            tree.journal.effects.renewed_deadline = operation.deadline

    def _set_status(self, stack: Stack, operation: Operation, status: Status, reason: str) -> None:
        self.attend(operation)
        self.tree.set_stack_status(stack, operation.action, status, reason)

    def _report(self, walk: Walk, status: Status, reason: str) -> None:
        tree, operation = self.tree, walk.operation
        stack = tree.stacks.get(operation.stack_id)
        if stack is None:
            return
        if not (self.update_follows and operation.action == "UPDATE" and stack is tree.root):
            self._set_status(stack, operation, status, reason)
        tree.journal.effects.ends_operation |= stack is tree.root
        if operation.kind == "snapshot":
            resources = lifecycle.snapshot_of(walk, stack)
            result = SnapshotResult(
                operation.options["snapshot_id"], status, reason, stack.revision, resources
            )
            tree.journal.effects.snapshots.append(result)

    def conclude(self, walk: Walk) -> None:
        """Ends the walk if it is over."""
        if walk.gate.closed and not walk.batches:
            action = walk.operation.action
            self.fail(
                walk, containers.failed_reason(action, containers.failures(walk)), walk.operation.rollback
            )
        elif walk.finished:
            self._complete(walk)
        elif walk.operation.deadline <= self.tree.now:
            self._time_out(walk)

    def _time_out(self, walk: Walk) -> None:
        tree, operation = self.tree, walk.operation
        rows = [row for row in tree.running.values() if walk is self.main or row.acted == walk.traversal]
        for row in rows:
            actions.cancel(tree, row, "the operation timed out")
        waiting = [(row.path, "it was still waiting") for row in (*rows, *tree.paused.values())]
        reason = f"Timed out after {operation.timeout_seconds:g} s"
        if causes := containers.failures(walk) + waiting:
            reason = f"{reason}. {containers.failed_reason(operation.action, causes)}"
        self.fail(walk, reason, operation.rollback)

    def _complete(self, walk: Walk) -> None:
        tree, operation, was_main = self.tree, walk.operation, walk is self.main
        self._drop(walk)
        if was_main:
            containers.fail(walk, list(tree.opened.values()), "Its work was superseded")
            self._report(walk, "COMPLETE", containers.completed_reason(operation.action))
            if operation.kind == "converge" and operation.stack_id == tree.root.id:
                tree.progress.good_revision = operation.revision or 0
                tree.progress.untidy = bool(tree.retired)
        self._next()

    def fail(self, walk: Walk, reason: str, roll_back: bool = False) -> None:
        tree, operation, was_main = self.tree, walk.operation, walk is self.main
        self.attend(operation)
        self._drop(walk)
        stopped = f"Stopped: {reason}"[:1000]
        if group := tree.rows.get(operation.options.get("group", 0)):
            containers.fail(
                walk,
                [row for row in tree.opened.values() if row.acted == walk.traversal and row is not group],
                stopped,
            )
            containers.end_failed(walk, group, reason, "scaling")
            scaling.after_failure(tree, group)
        else:
            rows = [row for row in tree.opened.values() if was_main or row.acted == walk.traversal]
            containers.fail(walk, rows, stopped)
        if was_main:
            if operation.stack_id == tree.root.id and operation.kind == "converge":
                republish(tree, tree.root)
            self._report(walk, "FAILED", reason)
            if roll_back and operation.kind == "converge" and operation.stack_id in tree.stacks:
                self.start(self.rollback_of(operation))
        self._next()

    def rollback_of(self, operation: Operation) -> Operation:
        """Only the rollback of a create empties a stack: an update never costs what it found there."""
        tree, stack = self.tree, self.tree.stacks[operation.stack_id]
        revision: int | None = None if stack.depth else tree.progress.good_revision
        creates = operation.from_nothing or operation.action in ("CREATE", "ADOPT")
        if revision == 0 and not creates and stack.bindings:
            revision = bindings.oldest_revision(stack)
        options = {"abandon": True} if operation.action == "ADOPT" else {}
        return replace(
            operation, kind="converge", action="ROLLBACK", revision=revision, rollback=False, options=options
        )

    def _next(self) -> None:
        progress = self.tree.progress
        while progress.queue and not (self.main or self.scalings):
            stored, *progress.queue = progress.queue
            self.request(Operation(**stored))
        if progress.untidy and not self.main:
            progress.untidy, number = False, self.tree.journal.operation
            self.launch(Operation("tidy", "DELETE", self.tree.root.id, number, TIDY_SECONDS))
