"""Checks that a rollback ends with the very objects that there were before the update."""

from tests.proof.guarantees import Guarantee, Violation
from tests.proof.simulation.tree_model import LEAF_TYPES, node_at, outside_groups, walk


def _missing(nodes, objects):
    """Return the names of the leaves that none of the objects matches."""
    existing = {(obj.label, obj.kind, obj.image, obj.value) for obj in objects}
    leaves = (node for node in nodes if node.kind in LEAF_TYPES)
    return [node.name for node in leaves if (node.name, node.kind, node.image, node.value) not in existing]


class RollbackChecker:
    """Remembers the last complete state, the baseline, and which of its objects a rollback cannot restore.

    An object is lost to a rollback if a policy has let it be deleted early, if the final clean-up has begun
    to delete it, if an action on it has failed, or if the provider cannot change it back in place.
    """

    def __init__(self, cluster, provider, history):
        self._cluster, self._provider, self._history = cluster, provider, history
        self.one_way_ids = set()
        """The objects that the provider has refused to change back."""
        self._baseline_tree = self._update_tree = None
        self._baseline_objects = 0
        """How many objects the provider had ever made at the baseline. A higher serial number is new."""
        self._lost_names = set()
        self._scaling_groups = set()
        """The groups with a scaling that has not become part of the baseline."""
        self._unexplained = set()
        """The new objects that existed when the last rollback completed. Only a clean-up may explain them."""

    def take_baseline(self, tree):
        self._baseline_tree, self._baseline_objects = tree, len(self._provider.objects)
        self._lost_names, self._scaling_groups, self._update_tree = set(), set(), None

    def allow_new_objects(self, names):
        self._lost_names.update(names)

    def on_change_started(self, tree):
        """Record the tree that an operation applies, which is None for a rollback or a delete."""
        self._update_tree, self._unexplained, self.one_way_ids = tree, set(), set()

    def on_scaling_event(self, event, is_settled):
        self._scaling_groups.add(event.name)
        if event.status == "COMPLETE" and is_settled:
            self._scaling_groups.remove(event.name)
            self._baseline_objects = len(self._provider.objects)

    def on_resource_event(self, event):
        is_delete = (event.action, event.status != "FAILED") == ("DELETE", True)
        if not (is_delete or event.status == "FAILED"):
            return
        node = node_at(self._baseline_tree or (), event.path)
        obj = self._provider.objects.get(event.physical_id)
        if node is None or (obj and obj.serial_number > self._baseline_objects):
            return
        if is_delete:
            is_lost = node.name not in self._lost_names and (
                self._history.may_be_deleted_early(node.name) or self._has_reached_clean_up()
            )
        else:
            is_lost = obj is not None or self._history.kind_of(event) == "mark"
        if is_lost:
            self.allow_new_objects(inner.name for inner in walk([node]))

    def _has_reached_clean_up(self):
        """Return whether an update is running, and each of its resources outside groups has its object."""
        complete = (obj for obj in self._provider.live_objects() if obj.was_ready)
        return self._update_tree is not None and not _missing(outside_groups(self._update_tree), complete)

    def on_rollback_completed(self):
        if self._baseline_tree is None:
            return
        self._cluster.count("state: a rollback is compared with the objects before it")
        objects = self._provider.objects
        for obj in self._provider.live_objects():
            is_explained = (
                obj.serial_number <= self._baseline_objects
                or obj.label in self._lost_names
                or any(objects[id].serial_number > self._baseline_objects for id in obj.base)
                or self._scaling_groups & self._history.affecting(obj.label)
            )
            if not is_explained:
                self._unexplained.add(obj)

    def check_idle_objects(self, live):
        for obj in live:
            if obj in self._unexplained:
                raise Violation(Guarantee.EXACT_ROLLBACK, f"{obj} is new, though the old object was not lost")

    def check_partial_rollback(self, failures):
        """Check a rollback in which only changes that cannot be undone have failed.

        Every other leaf of the root stack must be rolled back, unless it waits for a container.
        """
        if self._baseline_tree is None or any(
            event.physical_id not in self.one_way_ids for event in failures
        ):
            return
        self._cluster.count("state: a rollback continues past a change that cannot be undone")
        blocked = {node.name for node in self._baseline_tree if node.kind not in LEAF_TYPES}
        for node in self._baseline_tree:
            if node.dependencies & blocked:
                blocked.add(node.name)
        blocked.update(event.name for event in failures)
        ready = (obj for obj in self._provider.live_objects() if obj.state == "ready")
        if missing := _missing((node for node in self._baseline_tree if node.name not in blocked), ready):
            raise Violation(
                Guarantee.EXACT_ROLLBACK, f"a failure elsewhere stopped the rollback of {missing}"
            )
