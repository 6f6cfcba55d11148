"""Starts, supersedes and ends the operations of one tree, and sets the status of the stacks they act on."""

from functools import cache

from stoker_converge.apply import draining, one_way
from stoker_converge.apply.groups import scaling
from stoker_converge.model.effects import SnapshotResult
from stoker_converge.model.operations import (
    ActOnEach,
    CleanUp,
    Converge,
    Destroy,
    Operation,
    Repair,
    Scale,
    UndoCreate,
)
from stoker_converge.model.rows import Stack
from stoker_converge.model.terms import Status
from stoker_converge.model.transitions import StackTrigger
from stoker_converge.operations import repairs, snapshots, unfinished
from stoker_converge.plan.dry_run import DryRun
from stoker_converge.runtime import containers, dispatch, hooks, reasons
from stoker_converge.runtime.traversal import Failure, Traversal
from stoker_converge.state import bindings
from stoker_converge.state.publish import republish
from stoker_converge.state.tree import Tree
from stoker_converge.workflows import run_operation

BACKGROUND_CLEANUP_TIMEOUT_SECONDS = 6 * 3600
"""Long, because nobody waits for a background clean-up, and its purpose is slow deletes."""


class OperationManager:
    """Owns a tree's traversals: either one foreground operation, or any number of background operations.

    Constructing it resumes the operations that the tree has stored.
    """

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.traversals: list[Traversal] = []
        self.later_update_accepted = False
        """The API has accepted an update that this step has yet to read. That update's client would take
        a final UPDATE event of the root for its own, so none is emitted meanwhile."""
        state = tree.root_state
        for operation in filter(None, (state.operation, *state.background_operations)):
            self._add_traversal(operation)

    @property
    def foreground(self) -> Traversal | None:
        """The traversal of the operation that a user requested, if one is running."""
        return (
            self.traversals[0] if self.traversals and not self.traversals[0].operation.is_background else None
        )

    @property
    def scaling_group_ids(self) -> list[int]:
        """The ids of the groups that are being scaled."""
        goals = (traversal.operation.goal for traversal in self.traversals)
        return [goal.group_id for goal in goals if isinstance(goal, Scale)]

    @property
    def is_changing_in_background(self) -> bool:
        """Whether a scaling or a repair is running."""
        return any(isinstance(traversal.operation.goal, Scale | Repair) for traversal in self.traversals)

    def _add_traversal(self, operation: Operation) -> Traversal:
        planned_deletions = cache(lambda: DryRun(self.tree, operation).planned_deletions())
        traversal = Traversal(self.tree, operation, planned_deletions=planned_deletions)
        traversal.scheduler.spawn(run_operation(traversal))
        self.traversals.append(traversal)
        self._store_operations()
        return traversal

    def _remove_traversal(self, traversal: Traversal, failure: str | None = None) -> None:
        traversal.scheduler.close()
        self.traversals.remove(traversal)
        if self.tree.root.plan:
            self.tree.root.plan = None
            self.tree.recorder.save_stack(self.tree.root)
        if isinstance(traversal.operation.goal, Repair):
            self._end_repair(traversal, traversal.operation.goal, failure)
        if not traversal.finished:
            unfinished.keep_template(self.tree, traversal.operation)
            draining.cancel_waits(traversal)
            unfinished.finish_abandoning(self.tree, traversal.operation)
        if not self.traversals:
            hooks.forget_pauses(self.tree)
        self._store_operations()

    def _end_repair(self, traversal: Traversal, goal: Repair, failure: str | None) -> None:
        """Record the end of a repair. One that was stopped also closes the containers that it had opened."""
        self.set_current_operation(traversal.operation)
        opened = [row for row in self.tree.open_containers.values() if traversal.acted_on(row)]
        containers.fail_open(traversal, opened, "Its repair was stopped")
        repairs.note_end(self.tree, goal, failure)

    def stop_repair(self) -> None:
        """Stop a running repair. Its tasks in flight continue, and a later repair finishes its work."""
        for traversal in [each for each in self.traversals if each.operation.is_repair]:
            self._remove_traversal(traversal)
            self._start_next()

    def _store_operations(self) -> None:
        state, foreground = self.tree.root_state, self.foreground
        state.operation = foreground.operation if foreground else None
        state.background_operations = [] if foreground else [each.operation for each in self.traversals]

    def set_current_operation(self, operation: Operation) -> None:
        """Attribute the events and tasks that follow to this operation."""
        self.tree.recorder.operation, self.tree.recorder.trace = operation.number, operation.trace

    def restart_traversals(self) -> None:
        """Restart every running traversal from the current rows.

        Call this after a command removes rows, because suspended coroutines still refer to those rows.
        """
        traversals, self.traversals = self.traversals, []
        for traversal in traversals:
            traversal.scheduler.close()
        for traversal in traversals:
            self._add_traversal(traversal.operation)

    # Starting operations

    def launch(self, operation: Operation) -> Traversal:
        """Give the operation its traversal number and deadline, and start its workflow."""
        state = self.tree.root_state
        state.last_traversal += 1
        state.serial += operation.action not in ("CHECK", "SNAPSHOT")
        operation.traversal = state.last_traversal
        operation.deadline = self.tree.now + operation.timeout_seconds
        self.set_current_operation(operation)
        return self._add_traversal(operation)

    def request(self, operation: Operation) -> None:
        """Start a foreground operation, or queue it if other work in the tree must end first.

        An update, a rollback or a delete supersedes all work if it is sent to the root, and supersedes the
        running operation of its own stack.
        """
        tree, running = self.tree, self.foreground
        stack = tree.stacks.get(operation.stack_id)
        if stack is None:
            return
        sets_target = operation.changes_definition or isinstance(operation.goal, Destroy)
        if not sets_target:
            unfinished.note_failed_action(tree, stack)
        retargets_root = sets_target and stack is tree.root
        supersedes = retargets_root or (sets_target and running and running.operation.stack_id == stack.id)
        if not supersedes and (running or self.is_changing_in_background):
            tree.root_state.queue = [*tree.root_state.queue, operation]
            self._set_status(stack, operation, StackTrigger.QUEUED, "Waiting for other work in the tree")
            return
        reason = f"Superseded by {operation.action} (request {operation.number})"
        if retargets_root:
            self.fail_queued(reason)
            tree.root_state.cleanup_pending = False  # The new operation cleans up too.
        for traversal in list(self.traversals):
            old = traversal.operation
            self._remove_traversal(traversal)
            tree.root_state.cleanup_pending |= isinstance(old.goal, CleanUp) and not retargets_root
            # Two clients that wait for the same action cannot be told apart, so both get the later result.
            if traversal is running and (old.action, old.stack_id) != (operation.action, stack.id):
                self._report(old, StackTrigger.FAILED, reason)
        self._start(operation)

    def fail_queued(self, reason: str, only: Operation | None = None) -> None:
        """Fail every queued operation, or only the given one."""
        state = self.tree.root_state
        failing = [operation for operation in state.queue if only is None or operation is only]
        state.queue = [operation for operation in state.queue if operation not in failing]
        for operation in failing:
            self._report(operation, StackTrigger.FAILED, reason)

    def _start(self, operation: Operation) -> None:
        tree = self.tree
        operation.began_empty = not tree.rows
        unfinished.take_over_inputs(tree, operation)
        self.launch(operation)
        stack = tree.stacks[operation.stack_id]
        unfinished.note_start(stack, operation)
        if operation.action == "ROLLBACK":
            unfinished.release_adopted(tree, stack)
            revision = (
                bindings.oldest_revision(stack) if stack.depth and stack.bindings else operation.revision
            )
            if revision:
                tree.recorder.effects.rollbacks[stack.id] = revision
        self._set_status(stack, operation, StackTrigger.STARTED, reasons.started(operation.action))
        if tree.in_flight:  # The new operation inherits the tasks of the one that it supersedes.
            tree.recorder.effects.renewed_deadline = operation.deadline

    def _start_next(self) -> None:
        """Start the next queued operation or, if there is none, a pending background clean-up."""
        state = self.tree.root_state
        while state.queue and not (self.foreground or self.is_changing_in_background):
            operation, *state.queue = state.queue
            self.request(operation)
        if state.cleanup_pending and not self.foreground:
            state.cleanup_pending = False
            cleanup = Operation(
                goal=CleanUp(),
                action="DELETE",
                stack_id=self.tree.root.id,
                number=self.tree.recorder.operation,
                timeout_seconds=BACKGROUND_CLEANUP_TIMEOUT_SECONDS,
            )
            self.launch(cleanup)

    def rollback_of(self, failed: Operation) -> Operation:
        """Return the operation that undoes a failed one.

        Only the rollback of a create removes every resource. An update of a stack that was never complete
        returns to the oldest revision that the stack's resources still use.
        """
        tree, stack = self.tree, self.tree.stacks[failed.stack_id]
        undoes_create = failed.action in ("CREATE", "ADOPT") or (
            failed.action == "ROLLBACK" and stack.undoes_create
        )
        goal: Converge | UndoCreate
        if stack.depth:
            goal = Converge(revision=None)
        elif tree.root_state.good_revision:
            goal = Converge(revision=tree.root_state.good_revision)
        elif failed.began_empty or undoes_create or not stack.bindings:
            goal = UndoCreate(abandon=failed.action == "ADOPT" or stack.to_adopt is not None)
        else:
            goal = Converge(revision=bindings.oldest_revision(stack))
        return Operation(
            goal=goal,
            action="ROLLBACK",
            stack_id=stack.id,
            number=failed.number,
            timeout_seconds=failed.timeout_seconds,
            trace=failed.trace,
        )

    # Ending operations

    def finish_if_done(self, traversal: Traversal) -> None:
        """End the traversal's operation if it has failed, completed or passed its deadline."""
        operation = traversal.operation
        if traversal.cancel_scope.cancelled and not traversal.open_batches:
            reason = reasons.failed(operation.action, reasons.failures_of(traversal))
            self.fail(traversal, reason, roll_back=operation.rollback_on_failure)
        elif traversal.finished:
            self._complete(traversal)
        elif operation.deadline <= self.tree.now:
            self._time_out(traversal)

    def _time_out(self, traversal: Traversal) -> None:
        tree, operation, is_foreground = self.tree, traversal.operation, traversal is self.foreground
        rows = [row for row in tree.in_flight.values() if is_foreground or traversal.acted_on(row)]
        for row in rows:
            dispatch.cancel(tree, row, "the operation timed out")
        waiting = [Failure(row.path, "it was still waiting") for row in (*rows, *tree.paused.values())]
        reason = f"Timed out after {operation.timeout_seconds:g} s"
        if failures := reasons.failures_of(traversal) + waiting:
            reason = f"{reason}. {reasons.failed(operation.action, failures)}"
        self.fail(traversal, reason, roll_back=operation.rollback_on_failure)

    def _complete(self, traversal: Traversal) -> None:
        tree, operation = self.tree, traversal.operation
        self._remove_traversal(traversal)
        if isinstance(operation.goal, Scale) and (group := tree.rows.get(operation.goal.group_id)):
            repairs.set_warning(tree.root_state, f"scaling {group.path}", None)
        if not operation.is_background:
            containers.fail_open(traversal, list(tree.open_containers.values()), "Its work was superseded")
            self._report_completion(operation)
            if operation.changes_definition and operation.stack_id == tree.root.id:
                tree.root_state.good_revision = operation.revision or 0
                tree.root_state.cleanup_pending = bool(tree.retired)
                tree.root_state.warnings, tree.root_state.repair = {}, None
        self._start_next()

    def fail(self, traversal: Traversal, reason: str, *, roll_back: bool = False) -> None:
        """End the traversal's operation as FAILED, with its open containers. Tasks in flight continue."""
        tree, operation = self.tree, traversal.operation
        self.set_current_operation(operation)
        self._remove_traversal(traversal, reason)
        group = tree.rows.get(operation.goal.group_id) if isinstance(operation.goal, Scale) else None
        stopped = [
            row
            for row in tree.open_containers.values()
            if row is not group and (not operation.is_background or traversal.acted_on(row))
        ]
        containers.fail_open(traversal, stopped, f"Stopped: {reason}"[: reasons.MAX_CAUSE_CHARS])
        if group:
            containers.fail(traversal, group, reason, "scaling")
            scaling.keep_reached_size(tree, group)
            repairs.set_warning(
                tree.root_state, f"scaling {group.path}", f"Scaling {group.path} failed. {reason}"
            )
        if not operation.is_background:
            if operation.changes_definition and operation.stack_id == tree.root.id:
                republish(tree, tree.root)
            self._report(operation, StackTrigger.FAILED, reason)
            if roll_back and operation.changes_definition and operation.stack_id in tree.stacks:
                self._start(self.rollback_of(operation))
        self._start_next()

    # Reporting

    def _set_status(self, stack: Stack, operation: Operation, trigger: StackTrigger, reason: str) -> None:
        self.set_current_operation(operation)
        self.tree.set_stack_status(stack, trigger, operation.action, _STATUS_AFTER[trigger], reason)

    def _report_completion(self, operation: Operation) -> None:
        """Report an operation whose workflow has finished. A check fails if earlier work is unfinished."""
        stack, reason = self.tree.stacks.get(operation.stack_id), reasons.completed(operation.action)
        trigger = StackTrigger.SUCCEEDED
        if stack and operation.changes_definition:
            unfinished.forget(self.tree, stack)
            if operation.action == "ROLLBACK":
                reason = one_way.with_kept_changes(reason, self.tree, stack)
        elif stack and stack.unfinished and isinstance(operation.goal, ActOnEach):
            note = f"The stack's last {stack.unfinished} did not finish; retry it"
            if operation.action == "CHECK":
                trigger, reason = StackTrigger.FAILED, note
            else:
                reason = f"{reason}. {note}"
        self._report(operation, trigger, reason)

    def _report(self, operation: Operation, trigger: StackTrigger, reason: str) -> None:
        """Give the operation's stack its final status, and record the result of a snapshot."""
        tree, goal = self.tree, operation.goal
        stack = tree.stacks.get(operation.stack_id)
        if stack is None:
            return
        if not (self.later_update_accepted and operation.action == "UPDATE" and stack is tree.root):
            self._set_status(stack, operation, trigger, reason)
        tree.recorder.effects.ends_operation |= stack is tree.root
        if isinstance(goal, ActOnEach) and goal.snapshot_id is not None:
            result = SnapshotResult(
                id=goal.snapshot_id,
                status=_STATUS_AFTER[trigger],
                reason=reason,
                revision=stack.revision,
                entries=snapshots.collect_entries(tree, stack, operation.traversal),
            )
            tree.recorder.effects.snapshots.append(result)


_STATUS_AFTER: dict[StackTrigger, Status] = {
    StackTrigger.QUEUED: "IN_PROGRESS",
    StackTrigger.STARTED: "IN_PROGRESS",
    StackTrigger.SUCCEEDED: "COMPLETE",
    StackTrigger.FAILED: "FAILED",
}
