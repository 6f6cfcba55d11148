"""Works out from the requests and the events which objects must exist, and checks the provider's objects."""

from collections import Counter
from itertools import product

from stoker_converge.model.commands import RestoreSnapshot
from tests.proof.guarantees import Guarantee, Violation
from tests.proof.simulation.policies import DeletionPolicyChecker
from tests.proof.simulation.rollback import RollbackChecker
from tests.proof.simulation.tree_model import expected_objects, node_at, outside_groups, walk

_DEFINING_ACTIONS = ("CREATE", "ADOPT", "UPDATE", "RESTORE", "ROLLBACK")


class ExpectedObjects:
    """Follows the operations on one root stack."""

    def __init__(self, cluster, provider, history):
        self._provider, self._history = provider, history
        self._rollback = RollbackChecker(cluster, provider, history)
        self._policies = DeletionPolicyChecker(cluster, provider, history)
        self.tree = None
        """The tree that is in place now according to the events, or None if the events do not say."""
        self.is_unfinished = False
        """Whether the last change of the definition has failed, or has undone the stack's create."""
        self._resource_ids = set()
        """The resources on which an action has started, and that have not been deleted."""
        self.is_adopting = False
        """Whether an adopt was accepted that no operation has finished or undone."""
        self._action = None
        self._undoes_create = False
        """Whether the last change is the rollback of a create or an adopt, or a retry of that rollback."""
        self._last_completed_tree = None
        self._sizes = {}
        """The sizes that each scaling group may have, where its template does not say."""
        self._sizes_are_known = True
        self._entries_by_request = {}
        self._snapshot_entries = {}
        """The entries of the restore that is unfinished."""
        self._restored_entries = {}
        """The entries of the restore that the last completed change has applied."""
        self._is_settled = False
        """Whether the running change began in a known state, with no other change since."""

    @property
    def can_be_exported(self):
        """Whether the stack is complete, and no group has scaled away from its desired capacity."""
        nodes = walk(self.tree or ())
        return bool(self.tree) and all(node.limits_only or node.name not in self._sizes for node in nodes)

    def on_request_accepted(self, command):
        self.is_adopting |= command.kind == "adopt"
        if isinstance(command.request, RestoreSnapshot):
            self._entries_by_request[command.number] = command.request.entries

    # The provider's calls

    def before_create(self, obj):
        if self.is_adopting:
            raise Violation(
                Guarantee.UNFINISHED_WORK, f"{obj} is created, though an object waits to be adopted"
            )

    def before_delete(self, obj):
        if self.is_adopting and self._action != "DELETE":
            raise Violation(Guarantee.UNFINISHED_WORK, f"{obj} is deleted during an unfinished adopt")
        self._policies.before_delete(obj)

    def on_replacement_needed(self, obj):
        self._rollback.allow_new_objects([obj.label])

    def on_one_way_change(self, obj):
        self._rollback.one_way_ids.add(obj.id)

    # Events

    def on_root_event(self, event, request):
        if event.action not in (*_DEFINING_ACTIONS, "DELETE"):
            if (event.action, event.status) == ("CHECK", "COMPLETE") and self.is_unfinished:
                raise Violation(Guarantee.UNFINISHED_WORK, "a check completes, though work is unfinished")
            if event.status == "FAILED":
                self.tree = None
        elif event.status == "IN_PROGRESS":
            self._on_change_started(event, request)
        elif event.status == "FAILED":
            self.is_unfinished = True
        else:
            self._on_change_completed(event, request)

    def _on_change_started(self, event, request):
        self._is_settled, self.tree, self._action = self.tree is not None, None, event.action
        self._rollback.on_change_started(None if event.action in ("ROLLBACK", "DELETE") else request.tree)
        self._undoes_create = event.action == "ROLLBACK" and (
            self._undoes_create or request.kind in ("create", "adopt")
        )
        self._policies.on_change_started(event.action, request)
        if event.action == "RESTORE":
            self._snapshot_entries = self._entries_by_request[event.operation]
        elif event.action == "ROLLBACK":
            self._snapshot_entries = {}

    def _on_change_completed(self, event, request):
        was_adopting = self.is_adopting
        was_never_complete = event.action == "ROLLBACK" and self._last_completed_tree is None
        self.is_unfinished, self.is_adopting = was_never_complete and not self._resource_ids, False
        if event.action != "ROLLBACK":
            self._restored_entries, self._snapshot_entries = self._snapshot_entries, {}
        if event.action == "DELETE" or self._undoes_create:
            self.tree, self._sizes = (), {}
        elif event.action == "ROLLBACK":  # The groups return to the sizes that they had scaled to.
            self.tree = self._last_completed_tree if self._sizes_are_known else None
            self._rollback.on_rollback_completed()
        else:
            self._sizes = self._sizes_after_update(request.tree, was_adopting)
            self.tree = self._last_completed_tree = request.tree
            self._sizes_are_known = True
        self._rollback.take_baseline(self._last_completed_tree)
        self._policies.on_change_completed(self._last_completed_tree)

    def _sizes_after_update(self, tree, was_adopting):
        """Return the sizes of the groups with no desired capacity: the old size, within the new limits."""
        earlier = {node.name: node for node in outside_groups(self._last_completed_tree or ())}
        is_known, sizes = self._is_settled and self._sizes_are_known and not was_adopting, {}
        for node in (node for node in walk(tree) if node.limits_only):
            old = earlier.get(node.name)
            if is_known and old and old.kind == "scaling":
                before = self._sizes.get(node.name, {old.size})
                sizes[node.name] = {min(max(size, node.size), node.size + 1) for size in before}
            else:
                sizes[node.name] = {node.size, node.size + 1}
        return sizes

    def on_nested_update(self):
        self.tree, self._snapshot_entries, self._restored_entries = None, {}, {}
        self._rollback.take_baseline(None)
        self._policies.on_nested_update()

    def on_scaling_event(self, event):
        self._sizes_are_known &= self.tree is not None and event.status != "FAILED"
        self._rollback.on_scaling_event(event, is_settled=self.tree is not None)
        if event.status == "FAILED":
            self.tree = None
            return
        # A rollback also finishes a scaling that the update had superseded, so the first event counts too.
        self._sizes[event.name] = {int(event.reason.split()[-1])}
        if not any(node.name == event.name for node in outside_groups(self.tree or ())):
            # Only one copy of a group inside a group has scaled, which `Node` cannot describe.
            self.tree, self._sizes_are_known = None, False

    def on_resource_event(self, event):
        if event.status == "IN_PROGRESS":
            self._resource_ids.add(event.resource_id)
        elif (event.action, event.status) == ("DELETE", "COMPLETE"):
            self._resource_ids.discard(event.resource_id)
        obj = self._provider.objects.get(event.physical_id)
        self._rollback.on_resource_event(event)
        self._policies.on_resource_event(event)
        if event.action == "DELETE" and event.type.endswith("AutoScalingGroup") and self.tree is None:
            self._forget_size(event.name)
        if event.status == "FAILED":
            self.tree = None
        elif obj and (event.action, event.status) == ("ADOPT", "COMPLETE"):
            self._provider.take_over(obj)
        elif obj and (event.action, event.status, event.attempt) == ("DELETE", "COMPLETE", None):
            is_abandoned = self._history.kind_of(event) == "abandon"
            if not (is_abandoned or (self.is_adopting and self._action == "ROLLBACK")):
                self._policies.check_may_be_retained(obj)
            self._provider.release(obj)

    def _forget_size(self, name):
        """Allow the template's size for a group whose delete has begun. A rollback creates it anew."""
        for node in walk(self._last_completed_tree or ()):
            if node.name == name and name in self._sizes:
                self._sizes[name] = self._sizes[name] | {node.size}

    # Checks

    def check_partial_rollback(self, failures):
        self._rollback.check_partial_rollback(failures)

    def check_idle_objects(self, live):
        """Check that the objects are those of the tree that is in place, if the events say which that is."""
        if self.tree is None:
            return
        objects, actual = self._provider.objects, Counter()
        for obj in live:
            if obj.state != "ready" or any(objects[id].state != "ready" for id in obj.uses):
                raise Violation(Guarantee.LAST_REQUEST_WINS, f"{obj} is {obj.state}, and uses {obj.uses}")
            used = tuple(sorted(objects[id].label for id in obj.uses))
            actual[obj.label, obj.kind, obj.image, obj.value, used] += 1
        for sizes in product(*map(sorted, self._sizes.values())):
            if actual == (
                expected := expected_objects(self.tree, dict(zip(self._sizes, sizes, strict=True)))
            ):
                break
        else:
            difference = f"too many {list(actual - expected)}, too few {list(expected - actual)}"
            raise Violation(
                Guarantee.LAST_REQUEST_WINS, f"the objects differ from a new create's: {difference}"
            )
        self._rollback.check_idle_objects(live)
        self._check_restored_disks(live)

    def _check_restored_disks(self, live):
        single_disks = [node for node in outside_groups(self.tree) if node.kind == "disk"]
        for path, entry in self._restored_entries.items():
            if (node := node_at(self.tree, path)) in single_disks:
                [obj] = (obj for obj in live if obj.label == node.name)
                if obj.source != entry.restore_properties["source"]:
                    raise Violation(Guarantee.UNFINISHED_WORK, f"{obj} does not have its snapshot's data")
