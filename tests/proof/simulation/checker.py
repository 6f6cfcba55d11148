"""Checks the guarantees from outside: by the requests, the provider's calls and the events, never by rows."""

import re
from collections import Counter

from tests.proof.guarantees import Guarantee, Violation
from tests.proof.simulation.provider import HUNG_ACTION_CASE
from tests.proof.simulation.scenario import LONG_TIMEOUT
from tests.proof.simulation.store import ROOT_ID
from tests.proof.simulation.tree_model import GROUP_KINDS, expected_objects, walk

_ALLOWED_FAILURE_REASONS = re.compile(
    "provider|Superseded by|Cancelled by a user|running alone|not complete|marked it|pauses between"
)


class GuaranteeChecker:
    """Observes one run, and raises `Violation` as soon as a guarantee does not hold."""

    def __init__(self, cluster):
        self._cluster = cluster
        self.reported_ids = set()
        """The ids of the objects that an event has named. Any other object may be an orphan."""
        self.last_resource_events, self.last_stack_events = {}, {}
        self.expected_tree = None
        """The tree that is in place now according to the events, or None if the events do not say."""
        self._scaled_sizes = {}
        """The size of each group that has scaled since the last create or update completed."""
        self._sizes_are_known = True
        self._last_completed_tree = None
        self._sequence = 0
        self._requests = {}
        self._last_accepted_operation = 0
        self._had_short_timeout = False
        self._pending_loss = None
        """The previous event, if it reported a lost executor. The next event must start the next attempt."""
        self._abandoned_ids = set()
        """The objects whose action has failed for Stoker, though the provider may still be running it."""
        self._empty_finds = set()
        """The create token and the attempt number of each `find` that returned nothing."""
        self._delete_first_names = set()
        self._dependencies = {}
        """The names that each node has depended on, in any accepted template."""

    # Requests

    def on_request_accepted(self, number, request, starts_operation):
        self._requests[number] = request
        if starts_operation:
            self._last_accepted_operation = number
        self._had_short_timeout |= request.timeout != LONG_TIMEOUT
        for node in walk(request.tree):
            if node.cleanup == "delete_first":
                self._delete_first_names.add(node.name)
            self._dependencies.setdefault(node.name, set()).update(node.dependencies)

    def _name_and_ancestors(self, name):
        """Return the node's name and the names of its containers, in any accepted template."""
        nodes = {node for request in self._requests.values() for node in walk(request.tree)}
        return {node.name for node in nodes if any(inner.name == name for inner in walk([node]))}

    def _transitive_dependencies(self, names):
        seen, to_visit = set(), [dependency for name in names for dependency in self._dependencies[name]]
        while to_visit:
            if (name := to_visit.pop()) not in seen:
                seen.add(name)
                to_visit += self._dependencies[name]
        return seen

    def _may_be_deleted_first(self, obj):
        """Return whether the object's node, or a container of that node, has ever had `delete_first`."""
        names = self._delete_first_names
        return bool(names and names & self._name_and_ancestors(obj.label))

    def _depend_on_each_other(self, obj, dependent):
        """Return whether successive templates have reversed a dependency between the two objects' nodes."""
        one, other = self._name_and_ancestors(obj.label), self._name_and_ancestors(dependent.label)
        one, other = one - other, other - one
        return bool(self._transitive_dependencies(one) & other and self._transitive_dependencies(other) & one)

    # The provider's calls

    def after_find(self, call, found_ids):
        if not found_ids:
            self._empty_finds.add((call.token, call.attempt))
        elif call.verb == "create":
            self._cluster.count("state: a retry finds its object")

    def before_create(self, obj, call, same_token):
        """Check that a retry makes a duplicate only after an empty `find`, and that its ids are usable."""
        if same_token:
            self._cluster.count_and_log("state: a duplicate is made", obj.id)
            if call.attempt > 1 and (call.token, call.attempt) not in self._empty_finds:
                raise Violation(
                    Guarantee.RESUME_NOT_REDO, f"{obj} is created without calling find for {same_token[0]}"
                )
        if not obj.created_late:
            self._check_used_ids(obj, obj.uses)

    def before_update(self, obj, kind, call, uses, late):
        """Check the update's stored definition and ids, and that it overlaps no action that Stoker awaits."""
        self._check_stored_definition(obj, kind, call.previous)
        if obj.pending_changes and obj.id not in self._abandoned_ids:
            raise Violation(Guarantee.ONE_ACTION_AT_A_TIME, f"{obj} is updated while it is {obj.state}")
        self._abandoned_ids.discard(obj.id)
        if late and self.last_resource_events[call.resource_id].status != "IN_PROGRESS":
            self._abandoned_ids.add(obj.id)
        elif not late:
            self._check_used_ids(obj, uses)

    def before_delete(self, obj, kind, call):
        """Check the delete's stored definition, and that the object is unused, within documented limits."""
        self._check_stored_definition(obj, kind, call.properties)
        for dependent in self._cluster.provider.live_objects():
            if obj.id not in dependent.uses or self._is_orphan(dependent):
                continue
            if self._may_be_deleted_first(obj):
                self._cluster.count("state: delete_first takes what is in use")
            elif self._depend_on_each_other(obj, dependent):
                self._cluster.count("state: a delete breaks a cycle of old and new edges")
            else:
                raise Violation(Guarantee.ONE_GRAPH, f"{obj} is deleted while {dependent} uses it")

    def _is_orphan(self, obj):
        """Return whether Stoker cannot know of the object until an orphan sweep finds it."""
        same_token = self._cluster.provider.objects_by_token[obj.token]
        return obj.id not in self.reported_ids and (obj.created_late or len(same_token) > 1)

    def _check_stored_definition(self, obj, kind, properties):
        if (kind, properties["label"], properties["image"]) != (obj.kind, obj.label, obj.image):
            raise Violation(Guarantee.STORED_DEFINITIONS, f"{obj} is handled as a {kind} with {properties}")

    def _check_used_ids(self, dependent, ids):
        """Check that each id which a dependent is given names an object that was ready and still exists."""
        provider = self._cluster.provider
        for id in ids:
            obj = provider.objects.get(id)
            if obj is None or not provider.refresh(obj).was_ready:
                raise Violation(
                    Guarantee.ONLY_COMPLETE_MEMBERS, f"{dependent} is given {id}, which was never complete"
                )
            if obj.state in ("deleting", "deleted") and not self._may_be_deleted_first(obj):
                raise Violation(Guarantee.ONE_GRAPH, f"{dependent} is given {id}, which is {obj.state}")

    # Events

    def on_event(self, event):
        """Check a stored event, and update what the checker expects of the provider's objects."""
        self._sequence += 1
        if event.sequence != self._sequence:
            raise Violation(
                Guarantee.DURABLE_REQUESTS, f"event {event.sequence} follows event {self._sequence - 1}"
            )
        if self._pending_loss is not None:
            loss, self._pending_loss = self._pending_loss, None
            next_attempt = (loss.resource_id, "IN_PROGRESS", loss.attempt + 1)
            if (event.resource_id, event.status, event.attempt) != next_attempt:
                raise Violation(
                    Guarantee.RESUME_NOT_REDO, f"the lost attempt of {loss.path} has no successor"
                )
        if event.kind == "stack":
            self.last_stack_events[event.stack_id] = event
            if event.stack_id == ROOT_ID:
                self._on_root_event(event)
            elif event.operation and self._requests[event.operation].kind == "nested":
                self.expected_tree = None
        elif event.action != "SIGNAL":
            self._on_resource_event(event)

    def _on_root_event(self, event):
        request, status = self._requests[event.operation], f"{event.action}_{event.status}"
        if status in ("CREATE_COMPLETE", "UPDATE_COMPLETE"):
            self._last_completed_tree = request.tree
            self._expect(request.tree)
        elif status == "ROLLBACK_COMPLETE" and request.kind == "create":
            self._expect(())
        elif status == "ROLLBACK_COMPLETE":  # The groups return to the sizes that they had scaled to.
            self.expected_tree = self._last_completed_tree if self._sizes_are_known else None
        elif status == "DELETE_COMPLETE":
            self._expect(())
        elif event.status == "FAILED" or event.action not in ("CHECK", "SUSPEND", "RESUME"):
            self.expected_tree = None
        if event.status != "IN_PROGRESS":
            self._cluster.count(f"ending: {status}")
        if event.status == "FAILED":
            self._check_failure_reason(event)

    def _expect(self, tree):
        self.expected_tree, self._scaled_sizes = tree, {}
        self._sizes_are_known = True

    def _check_failure_reason(self, event):
        """Check that the provider or a request caused the failure, and not a crash or a lost message."""
        may_time_out = self._had_short_timeout or HUNG_ACTION_CASE in self._cluster.coverage
        timed_out = "timed out" in event.reason.lower()
        if timed_out and may_time_out:
            self._cluster.count("state: an operation times out")
        elif "Superseded by" in event.reason:
            self._cluster.count("state: an operation is superseded")
        elif not (_ALLOWED_FAILURE_REASONS.search(event.reason) or event.action == "CHECK") or timed_out:
            raise Violation(Guarantee.NEVER_STUCK, f"{event.action} failed unexpectedly: {event.reason}")

    def _on_resource_event(self, event):
        self.last_resource_events[event.resource_id] = event
        if event.physical_id:
            self.reported_ids.add(event.physical_id)
        if event.kind == "executor_lost":
            self._cluster.count(f"state: an executor is lost in a {event.action}")
            self._pending_loss = event
            if "executor-" not in event.reason:
                raise Violation(Guarantee.RESUME_NOT_REDO, f"no executor is named in: {event.reason}")
        elif event.kind == "scaling":
            self._on_scaling_event(event)
        elif event.status == "FAILED":
            self._abandoned_ids.add(event.physical_id)
            self.expected_tree = None
        elif event.reason in ("Created", "Updated in place", "Deleted") and event.type.startswith("Sim::"):
            self._check_provider_has_finished(event)
        elif event.reason.startswith("Restored"):
            self._cluster.count("state: a replaced resource is taken back")

    def _on_scaling_event(self, event):
        self._sizes_are_known &= self.expected_tree is not None and event.status != "FAILED"
        if event.status == "COMPLETE":
            self._cluster.count("ending: a scaling completes")
        if event.status != "FAILED":  # A rollback also finishes a scaling that the update had superseded.
            self._scaled_sizes[event.name] = int(event.reason.split()[-1])
            groups = [node for node in walk(self.expected_tree or ()) if node.kind in GROUP_KINDS]
            if any(inner.name == event.name for group in groups for inner in walk(group.children)):
                # Only one copy of a group inside a group has scaled, which `Node` cannot describe.
                self.expected_tree, self._sizes_are_known = None, False
        elif event.status == "FAILED":
            self._cluster.count("ending: a scaling fails")
            self.expected_tree = None
            self._check_failure_reason(event)

    def _check_provider_has_finished(self, event):
        """Check that an action is reported as complete only after the provider has completed it."""
        provider = self._cluster.provider
        obj = provider.objects.get(event.physical_id)
        state = obj and provider.refresh(obj).state
        allowed = {"CREATE": ("ready",), "UPDATE": ("ready",), "DELETE": ("deleted", None)}.get(event.action)
        if allowed and state not in allowed:
            raise Violation(
                Guarantee.RESUME_NOT_REDO, f"{event.path} is {event.action}_COMPLETE, but {obj} is {state}"
            )

    # When all work has ended

    def check_idle_tree(self):
        """Check that every operation has ended, that no object has leaked, and that the objects are right."""
        root, operation = self.last_stack_events.get(ROOT_ID), self._last_accepted_operation
        if root is None or root.operation < operation:
            raise Violation(Guarantee.DURABLE_REQUESTS, f"request {operation} was accepted, and never ended")
        for event in (*self.last_stack_events.values(), *self.last_resource_events.values()):
            if event.status == "IN_PROGRESS":
                raise Violation(
                    Guarantee.NEVER_STUCK, f"{event.path or 'the root'} stays {event.action}_IN_PROGRESS"
                )
        live = self._cluster.provider.live_objects()
        for obj in live:
            if obj.id not in self.reported_ids:
                raise Violation(Guarantee.RESUME_NOT_REDO, f"{obj} has leaked: no event names it")
        if self.expected_tree is not None:
            self._check_objects_match_expected_tree(live)

    def _check_objects_match_expected_tree(self, live):
        objects, actual = self._cluster.provider.objects, Counter()
        for obj in live:
            if obj.state != "ready" or any(objects[id].state != "ready" for id in obj.uses):
                raise Violation(Guarantee.LAST_REQUEST_WINS, f"{obj} is {obj.state}, and uses {obj.uses}")
            used = tuple(sorted(objects[id].label for id in obj.uses))
            actual[obj.label, obj.kind, obj.image, obj.value, used] += 1
        expected = expected_objects(self.expected_tree, self._scaled_sizes)
        if actual != expected:
            difference = f"too many {list(actual - expected)}, too few {list(expected - actual)}"
            raise Violation(
                Guarantee.LAST_REQUEST_WINS, f"the objects differ from a new create's: {difference}"
            )

    def check_root_status(self, status):
        """Check that the operation which was sent after the faults stopped has reached this status."""
        root = self.last_stack_events[ROOT_ID]
        if f"{root.action}_{root.status}" != status or self.expected_tree is None:
            raise Violation(
                Guarantee.ALWAYS_UPDATABLE, f"with no fault left, the root is not {status}: {root.reason}"
            )
