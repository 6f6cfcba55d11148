"""Checks the deletion policies `Retain` and `Snapshot`."""

from collections import defaultdict

from tests.proof.guarantees import Guarantee, Violation
from tests.proof.simulation.tree_model import outside_groups


def _retained_names(tree):
    return {node.name for node in outside_groups(tree or ()) if node.deletion_policy == "Retain"}


class DeletionPolicyChecker:
    """Checks that no object is deleted against a policy, and that none is left without one."""

    def __init__(self, cluster, provider, history):
        self._cluster, self._provider, self._history = cluster, provider, history
        self._completed, self._requested = set(), set()
        """The names that the last completed change retains, and those that a later update has asked to."""
        self._changes = 0
        """How many changes have started since one completed."""
        self._protected = set()
        """The names that the delete of the stack must retain."""
        self._old_policies_apply = self._had_nested_update = False
        self._failed_ids = set()
        self._started_ids = set()
        """The resources on which the last change has started an action."""
        self._generations = defaultdict(set)
        """The ids of the resources that have had each name."""

    def on_change_started(self, action, request):
        if action == "DELETE":
            self._protected = self._requested | (self._completed if self._old_policies_apply else set())
        else:
            self._requested = set() if action == "ROLLBACK" else _retained_names(request.tree)
            self._old_policies_apply = False
            self._changes += 1
            self._started_ids = set()

    def on_change_completed(self, tree):
        self._completed = self._requested = _retained_names(tree)
        self._changes = 0

    def on_nested_update(self):
        self._had_nested_update = True

    def on_resource_event(self, event):
        self._generations[event.name].add(event.resource_id)
        if event.action == "DELETE" and not self._protected:  # With `delete_first`, its replacement is due.
            self._generations[event.name].add(None)
        if event.status == "IN_PROGRESS" and event.attempt == 1:
            self._started_ids.add(event.resource_id)
        if event.status != "FAILED":
            return
        self._failed_ids.add(event.physical_id)
        is_in_update = self._changes == 1 and self._history.kind_of(event) == "update"
        if is_in_update and event.action in ("CREATE", "UPDATE") and event.resource_id in self._started_ids:
            self._old_policies_apply = True

    def before_delete(self, obj):
        if not self._provider.is_managed(obj):
            raise Violation(Guarantee.DELETION_POLICIES, f"{obj} is deleted, though it was left behind")
        if obj.label in self._protected and not self._had_nested_update and self._was_never_replaced(obj):
            raise Violation(Guarantee.DELETION_POLICIES, f"{obj} is deleted, though its policy is Retain")
        needs_snapshot = self._history.always(obj.label, lambda node: node.deletion_policy == "Snapshot")
        if needs_snapshot and self._is_in_every_tree(obj) and obj.id not in self._failed_ids:
            if not obj.has_snapshot and obj.was_ready:
                raise Violation(Guarantee.DELETION_POLICIES, f"{obj} is deleted without a snapshot")
            self._cluster.count("state: a snapshot is taken before a delete")

    def _is_in_every_tree(self, obj):
        trees = self._history.trees
        return all(any(node.name == obj.label for node in outside_groups(tree)) for tree in trees)

    def _was_never_replaced(self, obj):
        """Return whether the object is current. A retired object keeps the policy that it had."""
        names = self._history.name_and_containers(obj.label)
        return self._is_in_every_tree(obj) and all(len(self._generations[name]) == 1 for name in names)

    def check_may_be_retained(self, obj):
        self._cluster.count("state: an object is retained")
        names = self._history.name_and_containers(obj.label)
        if not self._history.ever(names, lambda node: node.deletion_policy == "Retain"):
            raise Violation(Guarantee.DELETION_POLICIES, f"{obj} is left behind, though no policy retains it")
