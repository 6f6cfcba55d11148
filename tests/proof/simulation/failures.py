"""Checks that each failure has a cause that the simulation made. The reason of a failure is never read."""

from collections import Counter
from dataclasses import dataclass

from stoker_store.tasks.model import RetryPolicy
from tests.proof.guarantees import Guarantee, Violation
from tests.proof.simulation.scenario import LONG_TIMEOUT
from tests.proof.simulation.tree_model import walk

_RETRY_POLICY = RetryPolicy()
_INTERRUPTING_KINDS = ("update", "restore", "rollback", "cancel", "delete")


@dataclass(slots=True)
class _Action:
    """The latest action on one resource."""

    started: int
    """The sequence number of its first event."""
    operation: "_Operation | None"
    refused: bool = False
    """Whether the provider has failed it, or it has used up its retries."""
    transient_errors: int = 0
    hung_object: object = None
    cancelled: bool = False
    timed_out: bool = False


@dataclass(slots=True)
class _Operation:
    """An operation or a scaling that has started."""

    started: int
    deadline: float
    timeout: float
    timed_out: bool = False


class FailureChecker:
    """Hears of each fault from the provider and the cluster, and matches each FAILED event with a cause."""

    def __init__(self, cluster, history):
        self._cluster, self._history = cluster, history
        self._actions, self._operations = {}, {}
        self._all_operations = []
        self._overdue_actions = []
        """The actions that have timed out during the last operation, which may have waited for them."""
        self._kills = Counter()
        self._failed_resources, self._prepared_resources = set(), set()
        self._last_operation = _Operation(0, 0, LONG_TIMEOUT)
        self._last_failed_action = 0
        """When the newest action that has failed with a cause of its own had started."""
        self.failures = []
        """The final event of each action that has failed since the last operation started."""

    # Causes

    def on_permanent_error(self, call):
        if action := self._actions.get(call.resource_id):
            action.refused = True

    def on_transient_error(self, call):
        if action := self._actions.get(call.resource_id):
            action.transient_errors += 1
            action.refused |= action.transient_errors > _RETRY_POLICY.failures

    def on_hang(self, call, obj):
        if action := self._actions.get(call.resource_id):
            action.hung_object = obj

    def on_suspect_killed(self, task):
        self._kills[task.id] += 1
        if self._kills[task.id] >= _RETRY_POLICY.kills:
            self.on_permanent_error(task)

    def on_task_cancelled(self, task):
        if action := self._actions.get(task.resource_id):
            action.cancelled = True

    # Resources

    def on_action_started(self, event):
        self._actions[event.resource_id] = _Action(event.sequence, self._operations.get(event.operation))

    def on_preparation_started(self, task, sequence):
        """Record a task that prepares a replacement, or undoes that. It has an event only if it fails."""
        operation = self._last_operation  # It may have timed out in the step that queued the task.
        if task.deadline <= self._cluster.clock.now:  # Its rollback may have started in that step too.
            operation = next((each for each in self._all_operations[-2:] if each.timed_out), operation)
        self._actions[task.resource_id] = _Action(sequence, operation, timed_out=operation.timed_out)
        if task.verb == "prepare_replace":
            self._prepared_resources.add(task.resource_id)
        else:
            self._prepared_resources.discard(task.resource_id)

    def on_action_completed(self, event):
        self._actions.pop(event.resource_id, None)

    def on_resource_failed(self, event):
        """Check a FAILED event of a resource that is not a container, after which no attempt follows."""
        action = self._actions.pop(event.resource_id, None)
        is_unhealthy = any(
            event.resource_id in ids for ids in (self._failed_resources, self._prepared_resources)
        )
        self._failed_resources.add(event.resource_id)
        self.failures.append(event)
        is_checked = event.action == "CHECK" and event.attempt is None
        if is_checked and (is_unhealthy or self._history.kind_of(event) == "mark"):
            self._last_failed_action = event.sequence
            return
        if action is None and self._scales_mixed_members(event):
            self._last_failed_action = event.sequence
            return
        if action and (action.refused or self._has_missed_deadline(action, event)):
            if not action.refused:
                self._overdue_actions.append(action)
            self._last_failed_action = max(self._last_failed_action, action.started)
            return
        if (
            action
            and action.cancelled
            and (action.timed_out or action.started < self._last_operation.started or self._is_removed(event))
        ):
            return
        raise Violation(
            Guarantee.NEVER_STUCK, f"{event.path} is {event.action}_FAILED for no cause: {event.reason}"
        )

    def _scales_mixed_members(self, event):
        """Return whether the event is a scaling's, and the last update changed the type of a group's members.

        If that update has not finished, no definition of a dependent can read both kinds of member.
        """
        if self._history.kind_of(event) not in ("up", "down") or len(self._history.trees) < 2:
            return False
        before, after = (
            {node.name: node.children[0].kind for node in walk(tree) if node.kind == "scaling"}
            for tree in self._history.trees[-2:]
        )
        return any(before.get(name, kind) != kind for name, kind in after.items())

    def _is_removed(self, event):
        """Return whether the running update removes the resource, which it may have refreshed before."""
        request = self._history.requests.get(event.operation)
        if request is None or request.kind != "update":
            return False
        ever = {node.name for tree in self._history.trees for node in walk(tree)}
        return not (ever - {node.name for node in walk(request.tree)}).isdisjoint(event.path.split("."))

    def _has_missed_deadline(self, action, event):
        """Return whether the action has outlasted the operation that started it, or one that took it over."""
        return any(
            operation.deadline <= event.at and (operation.timeout < LONG_TIMEOUT or action.hung_object)
            for operation in self._all_operations
            if operation is action.operation or operation.started > action.started
        )

    # Operations

    def on_operation_started(self, event):
        timeout = self._history.requests[event.operation].timeout
        if event.action == "ROLLBACK":  # A rollback may have the timeout of the operation that it stops.
            timeout = min(timeout, self._last_operation.timeout)
        self._last_operation = _Operation(event.sequence, event.at + timeout, timeout)
        self._operations[event.operation] = self._last_operation
        self._all_operations.append(self._last_operation)
        self.failures, self._overdue_actions = [], []

    def on_operation_failed(self, event, *, has_unfinished_work=False):
        """Check the FAILED event of an operation or a scaling, and return the kind of its cause."""
        requests, operation = self._history.requests, self._operations.get(event.operation)
        later_kinds = {request.kind for number, request in requests.items() if number > event.operation}
        if operation and operation.deadline <= event.at and self._may_time_out(operation, event):
            operation.timed_out = True
            for action in self._actions.values():
                action.timed_out = True
            return "times out"
        if later_kinds.intersection(_INTERRUPTING_KINDS) or (
            "nested" in later_kinds and requests[event.operation].kind == "nested"
        ):
            return "is superseded"
        if operation and self._last_failed_action >= operation.started:
            return "has a failed resource"
        if event.action == "CHECK" and has_unfinished_work:
            return "finds unfinished work"
        nodes = (node for tree in self._history.trees for node in walk(tree))
        if operation and operation.timeout < LONG_TIMEOUT and any(node.pause for node in nodes):
            return "has pauses that outlast its timeout"
        raise Violation(Guarantee.NEVER_STUCK, f"{event.action} failed for no cause: {event.reason}")

    def _may_time_out(self, operation, event):
        """Return whether the timeout is short, or the operation has to wait for an action that hangs."""
        return operation.timeout < LONG_TIMEOUT or any(
            action.hung_object and not self._must_be_cancelled(action, operation, event)
            for action in (*self._actions.values(), *self._overdue_actions)
        )

    def _must_be_cancelled(self, action, operation, event):
        """Return whether the action is an earlier create, whose resource the update replaces at once."""
        obj, tree = action.hung_object, self._history.requests[event.operation].tree
        return (
            event.action == "UPDATE"
            and self._history.kind_of(event) == "update"
            and action.started < operation.started
            and obj.state == "creating"
            and not action.cancelled
            and any(
                node.name == obj.label and node.image != obj.image and not node.dependencies for node in tree
            )
        )
