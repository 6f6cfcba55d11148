"""Checks the guarantees from outside: by the requests, the provider's calls and the events, never by rows."""

import re
from hashlib import sha256

from tests.proof.guarantees import Guarantee, Violation
from tests.proof.simulation.expected import ExpectedObjects
from tests.proof.simulation.failures import FailureChecker
from tests.proof.simulation.history import RequestHistory
from tests.proof.simulation.tree_model import PASSWORD, node_at

_SECRETS = (PASSWORD, sha256(PASSWORD.encode()).hexdigest())
_SECRET_PIECES = re.compile(
    "|".join(secret[start : start + 8] for secret in _SECRETS for start in range(0, len(secret) - 7, 4))
)
_HOOK_EVENT = re.compile(r"(?:\w+ (?P<paused>paused) until )?Hook (?P<hook>\S+) is cleared")
_TYPES_WITH_ACTIONS = ("Sim::", "OS::Heat::ScalingPolicy")


class GuaranteeChecker:
    """Observes one tree, and raises `Violation` as soon as a guarantee does not hold."""

    def __init__(self, cluster, provider, root_id):
        self._cluster, self._provider, self._root_id = cluster, provider, root_id
        self._history = RequestHistory()
        self.failures = FailureChecker(cluster, self._history)
        self.expected = ExpectedObjects(cluster, provider, self._history)
        self.reported_ids = set(provider.objects)
        """The ids of the objects that an event has named. Any other object may be an orphan."""
        self.last_resource_events, self.last_stack_events = {}, {}
        self.on_pause = None
        """Called with the resource's id and the hook whenever a resource pauses."""
        self._sequence = 0
        self._last_accepted_operation = 0
        self._abandoned_ids = set()
        """The objects whose action has failed for Stoker, though the provider may still be running it."""
        self._empty_finds = set()
        """The create token and the attempt number of each `find` that returned nothing."""
        self._cleared_hooks = set()
        """The resource's id and the hook of each pause that has ended."""

    # Requests

    def on_request_accepted(self, command, request):
        self._history.add(command.number, request, command.stack_id)
        self.expected.on_request_accepted(command)
        if command.action and command.stack_id == self._root_id:
            self._last_accepted_operation = command.number

    def _depend_on_each_other(self, obj, dependent):
        """Return whether successive templates have reversed a dependency between the two objects' nodes."""
        history = self._history
        one, other = history.name_and_containers(obj.label), history.name_and_containers(dependent.label)
        one, other = one - other, other - one
        return bool(
            history.transitive_dependencies(one) & other and history.transitive_dependencies(other) & one
        )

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
        self.expected.before_create(obj)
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
        if obj.id in self.reported_ids:  # An object that was left behind unnamed would leak.
            self.expected.before_delete(obj)
        for dependent in self._provider.live_objects():
            if obj.id not in dependent.uses or self._is_orphan(dependent):
                continue
            if self._history.may_be_deleted_first(obj.label):
                self._cluster.count("state: delete_first takes what is in use")
            elif self._depend_on_each_other(obj, dependent):
                self._cluster.count("state: a delete breaks a cycle of old and new edges")
            else:
                raise Violation(Guarantee.ONE_GRAPH, f"{obj} is deleted while {dependent} uses it")

    def _is_orphan(self, obj):
        """Return whether Stoker cannot know of the object until an orphan sweep finds it."""
        same_token = self._provider.objects_by_token[obj.token]
        return obj.id not in self.reported_ids and (obj.created_late or len(same_token) > 1)

    def _check_stored_definition(self, obj, kind, properties):
        if (kind, properties["label"], properties["image"]) != (obj.kind, obj.label, obj.image):
            raise Violation(Guarantee.STORED_DEFINITIONS, f"{obj} is handled as a {kind} with {properties}")

    def _check_used_ids(self, dependent, ids):
        """Check that each id which a dependent is given names an object that was ready and still exists."""
        provider = self._provider
        for id in ids:
            obj = provider.objects.get(id)
            if obj is None or not provider.refresh(obj).was_ready:
                raise Violation(
                    Guarantee.ONLY_COMPLETE_MEMBERS, f"{dependent} is given {id}, which was never complete"
                )
            if obj.state in ("deleting", "deleted") and not self._history.may_be_deleted_first(obj.label):
                raise Violation(Guarantee.ONE_GRAPH, f"{dependent} is given {id}, which is {obj.state}")

    # Events

    def on_events(self, events):
        """Check the events of one stored step, and update what is expected of the provider's objects."""
        for event, following in zip(events, (*events[1:], None), strict=False):
            self._sequence += 1
            if event.sequence != self._sequence:
                raise Violation(
                    Guarantee.DURABLE_REQUESTS, f"event {event.sequence} follows event {self._sequence - 1}"
                )
            if _SECRET_PIECES.search(text := f"{event.reason} {event.physical_id}"):
                raise Violation(
                    Guarantee.HIDDEN_VALUES, f"an event of {event.path or 'the root'} has: {text}"
                )
            if "******" in event.reason:
                self._cluster.count("state: a reason is masked")
            if event.kind == "stack":
                self._on_stack_event(event)
            elif hook_event := _HOOK_EVENT.fullmatch(event.reason):
                self._on_hook_event(event, hook_event["hook"], is_pause=bool(hook_event["paused"]))
            elif event.reason.startswith("Restored"):
                self._cluster.count("state: a replaced resource is taken back")
            elif event.action != "SIGNAL":
                self._on_resource_event(event, following)

    def _on_stack_event(self, event):
        self.last_stack_events[event.stack_id] = event
        request, is_root = self._history.requests.get(event.operation), event.stack_id == self._root_id
        if not is_root and self._history.stack_ids.get(event.operation) != event.stack_id:
            return
        cause = None
        if event.status == "IN_PROGRESS":
            self.failures.on_operation_started(event)
        elif event.status == "FAILED":
            cause = self.failures.on_operation_failed(event, has_unfinished_work=self.expected.is_unfinished)
            self._cluster.count(f"state: an operation {cause}")
        if not is_root:
            self.expected.on_nested_update()
            return
        if event.status != "IN_PROGRESS":
            self._cluster.count(f"ending: {event.action}_{event.status}")
        if event.action == "ROLLBACK" and cause == "has a failed resource":
            self.expected.check_partial_rollback(self.failures.failures)
        self.expected.on_root_event(event, request)

    def _on_hook_event(self, event, hook, is_pause):
        if is_pause:
            self._cluster.count(f"hook: {hook}")
            self.on_pause(event.resource_id, hook)
        else:
            self._cleared_hooks.add((event.resource_id, hook))

    def _on_resource_event(self, event, following):
        self.last_resource_events[event.resource_id] = event
        if event.physical_id:
            self.reported_ids.add(event.physical_id)
        is_retried = (
            event.status == "FAILED"
            and following is not None
            and (following.resource_id, following.status, following.attempt)
            == (event.resource_id, "IN_PROGRESS", (event.attempt or 0) + 1)
            and event.attempt is not None
        )
        if event.kind == "executor_lost":
            self._check_loss(event, is_retried)
        elif event.kind == "scaling":
            self._on_scaling_event(event)
        elif is_retried:
            self._abandoned_ids.add(event.physical_id)
        else:
            if event.type.startswith(_TYPES_WITH_ACTIONS):
                self._on_action_event(event)
            self.expected.on_resource_event(event)

    def _check_loss(self, event, is_retried):
        self._cluster.count(f"state: an executor is lost in a {event.action}")
        if not is_retried:
            raise Violation(Guarantee.RESUME_NOT_REDO, f"the lost attempt of {event.path} has no successor")
        if "executor-" not in event.reason:
            raise Violation(Guarantee.RESUME_NOT_REDO, f"no executor is named in: {event.reason}")

    def _on_action_event(self, event):
        """Check an event of a resource that executors act on, as opposed to a container."""
        if event.status == "FAILED":
            self._abandoned_ids.add(event.physical_id)
            self.failures.on_resource_failed(event)
        elif event.status == "COMPLETE":
            self.failures.on_action_completed(event)
            if event.reason in ("Created", "Updated in place", "Deleted") and event.type.startswith("Sim::"):
                self._check_provider_has_finished(event)
        elif event.attempt == 1:
            self.failures.on_action_started(event)
            self._check_hook_was_cleared(event)

    def _check_hook_was_cleared(self, event):
        """Check that an action of a stack's create or delete has waited for its hook."""
        kind, trees = self._history.kind_of(event), self._history.trees
        if kind != event.action.lower() or kind not in ("create", "delete"):
            return
        nodes, hook = (
            [node_at(tree, event.path) for tree in (trees[:1] if kind == "create" else trees)],
            f"pre-{kind}",
        )
        if (
            all(node and hook in node.hooks for node in nodes)
            and (event.resource_id, hook) not in self._cleared_hooks
        ):
            raise Violation(Guarantee.HOOKS, f"{event.path} has not waited at its hook {hook}")

    def _on_scaling_event(self, event):
        if event.status == "IN_PROGRESS":
            self.failures.on_operation_started(event)
        elif event.status == "COMPLETE":
            self._cluster.count("ending: a scaling completes")
        else:
            self._cluster.count("ending: a scaling fails")
            self.failures.on_operation_failed(event)
        self.expected.on_scaling_event(event)

    def _check_provider_has_finished(self, event):
        """Check that an action is reported as complete only after the provider has completed it."""
        provider = self._provider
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
        root, operation = self.last_stack_events.get(self._root_id), self._last_accepted_operation
        if root is None or root.operation < operation:
            raise Violation(Guarantee.DURABLE_REQUESTS, f"request {operation} was accepted, and never ended")
        for event in (*self.last_stack_events.values(), *self.last_resource_events.values()):
            if event.status == "IN_PROGRESS":
                raise Violation(
                    Guarantee.NEVER_STUCK, f"{event.path or 'the root'} stays {event.action}_IN_PROGRESS"
                )
        live = self._provider.live_objects()
        for obj in live:
            if obj.id not in self.reported_ids:
                raise Violation(Guarantee.RESUME_NOT_REDO, f"{obj} has leaked: no event names it")
        self.expected.check_idle_objects(live)

    def check_root_status(self, status):
        """Check that the operation which was sent after the faults stopped has reached this status."""
        root = self.last_stack_events[self._root_id]
        if f"{root.action}_{root.status}" != status or self.expected.tree is None:
            raise Violation(
                Guarantee.ALWAYS_UPDATABLE, f"with no fault left, the root is not {status}: {root.reason}"
            )
