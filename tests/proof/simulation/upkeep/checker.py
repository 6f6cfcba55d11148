"""Checks plans, protection and repair, by the events, the provider's calls and what each plan has shown."""

from tests.proof.guarantees import Guarantee, Violation
from tests.proof.simulation.checker import GuaranteeChecker
from tests.proof.simulation.provider import is_rebuild
from tests.proof.simulation.tree_model import walk

_SHOWN_VERDICTS = {
    "CREATE": {"added", "replaced", "may_replace", "deleted"},
    "UPDATE": {"updated", "replaced", "may_replace", "deleted"},
    "DELETE": {"deleted", "replaced", "may_replace"},
}
_MAX_ACTIONS = 3000


class _Unchecked:
    """Stands in for the checks of causes and of final objects, which assume that nothing drifts."""

    is_adopting = is_unfinished = False
    tree = failures = ()

    def __getattr__(self, _):
        return lambda *arguments, **options: None


def _protected_labels(tree):
    return {inner.name for node in walk(tree) if node.protect for inner in walk([node])}


class UpkeepChecker(GuaranteeChecker):
    """Adds the checks of plans, protection and repair to those that hold whatever drifts."""

    def __init__(self, cluster, provider, root_id):
        super().__init__(cluster, provider, root_id)
        self.failures = self.expected = _Unchecked()
        self.completed_tree = None
        """The root's template, if the last operation that changed it has completed."""
        self.has_had_surprise = self.has_failed_scaling = False
        self.actions = 0
        self.plans = {}
        """What each applied plan has shown, by the number of its command."""
        self._good_tree = ()
        self._protected = {}
        """By object id: the first request that drops the object's protection, or None."""
        self._paths, self._completed_ids = set(), set()
        self._started_by = {}
        """By resource id: the number of the command whose operation started the latest action."""

    def on_surprise(self, obj):
        self._cluster.count_and_log("provider: an update unexpectedly needs a replacement", obj.id)
        self.has_had_surprise = True

    def on_request_accepted(self, command, request):
        super().on_request_accepted(command, request)
        if request.has_template:
            self._note_dropped_protection(command.number, request.tree)

    def _note_dropped_protection(self, number, tree):
        """Protection outlasts the first request without it, unless that one says `protect: false`."""
        labels = _protected_labels(tree)
        lifted = {inner.name for node in walk(tree) if node.protect is False for inner in walk([node])}
        for id, dropped_by in list(self._protected.items()):
            label = self._provider.objects[id].label
            if label in lifted and label not in labels:
                del self._protected[id]
            elif dropped_by is None and not self._keeps_protection(label, tree):
                self._protected[id] = number

    def _keeps_protection(self, label, tree):
        """Return whether a node that protects the label in the last good template still does."""
        protectors = [
            {node.name for node in walk(each) if node.protect and any(n.name == label for n in walk([node]))}
            for each in (self._good_tree, tree)
        ]
        return protectors[0] <= protectors[1]

    # Events

    def _on_stack_event(self, event):
        self.last_stack_events[event.stack_id] = event
        if event.stack_id != self._root_id or event.action == "CHECK":
            return
        self.completed_tree = None
        if event.action == "ROLLBACK":
            self.plans.pop(event.operation, None)
        if event.status == "FAILED" and "plan does not show" in event.reason:
            self._cluster.count("ending: a plan stops before an action that it did not show")
            if not self.has_had_surprise:
                raise Violation(Guarantee.EXACT_PLANS, f"a plan stopped for no cause: {event.reason}")
        if event.status == "FAILED" and "is protected" in event.reason:
            self._cluster.count("ending: protection stops an operation")
        if event.status == "COMPLETE" and event.action != "DELETE":
            self._on_change_completed(event)

    def _on_change_completed(self, event):
        if event.action != "ROLLBACK":
            self._good_tree = self._history.requests[event.operation].tree
        if event.operation in self.plans:
            self._cluster.count("ending: a plan is applied")
        self.has_failed_scaling = False
        self.completed_tree, labels = self._good_tree, _protected_labels(self._good_tree)
        live = (obj for obj in self._provider.live_objects() if obj.id in self.reported_ids)
        self._protected = {obj.id: None for obj in live if obj.label in labels}
        for number, request in self._history.requests.items():
            if number > event.operation and request.has_template:
                self._note_dropped_protection(number, request.tree)

    def _on_resource_event(self, event, following):
        if event.kind in ("drift", "repair"):
            self._cluster.count(f"{event.kind}: {event.status}")
            return
        super()._on_resource_event(event, following)
        self.has_failed_scaling |= (event.kind, event.status) == ("scaling", "FAILED")
        if event.status == "IN_PROGRESS" and event.attempt == 1 and event.type.startswith("Sim::"):
            self._started_by[event.resource_id] = event.operation
            self.actions += 1
            if self.actions > _MAX_ACTIONS:
                raise Violation(
                    Guarantee.REPAIR_SETTLES, f"the actions have no end; the last is on {event.path}"
                )
            self._check_plan_has_shown(event)
            self._check_repair_may_create(event)
        self._paths.add(event.path)

    def _check_plan_has_shown(self, event):
        plan = self.plans.get(event.operation)
        if (
            plan is None
            or event.action not in _SHOWN_VERDICTS
            or (event.resource_id > plan.limits.last_id and event.action != "CREATE")
        ):
            return
        if any(event.path.startswith(f"{path}.") for path in plan.limits.open_paths):
            return
        verdicts = {change.verdict for change in plan.changes if change.path == event.path}
        if verdicts.isdisjoint(_SHOWN_VERDICTS[event.action]):
            raise Violation(
                Guarantee.EXACT_PLANS, f"{event.action} of {event.path}, which was shown as {verdicts}"
            )

    def _check_repair_may_create(self, event):
        if event.action == "CREATE" and self._history.kind_of(event) == "scan":
            if event.type == "Sim::Disk":
                raise Violation(Guarantee.SAFE_REPAIR, f"a repair creates the disk {event.path} again, empty")
            if event.path not in self._paths:
                raise Violation(Guarantee.SAFE_REPAIR, f"a repair adds {event.path}")

    # The provider's calls

    def before_update(self, obj, kind, call, uses, late):
        super().before_update(obj, kind, call, uses, late)
        if kind == "box" and is_rebuild(call.previous["value"], call.properties["value"]) and not late:
            self._check_may_lose_data(obj, call, "rebuilt")
            plan = self.plans.get(self._started_by.get(call.resource_id))
            path = self.last_resource_events[call.resource_id].path
            shown = [change for change in plan.changes if change.path == path] if plan else []
            if shown and call.resource_id <= plan.limits.last_id and not any(c.loses_data for c in shown):
                raise Violation(Guarantee.EXACT_PLANS, f"{obj} is rebuilt, and the plan showed no data loss")

    def before_delete(self, obj, kind, call):
        super().before_delete(obj, kind, call)
        if (
            obj.id in self.reported_ids
            and call.physical_id == self.last_resource_events[call.resource_id].physical_id
        ):
            self._check_may_lose_data(obj, call, "deleted")

    def _check_may_lose_data(self, obj, call, participle):
        number = self._started_by.get(call.resource_id, 0)
        if obj.id in self._protected and number <= (self._protected[obj.id] or number):
            raise Violation(Guarantee.PROTECTION, f"{obj} is {participle}, though it is protected")
        is_repair = number and self._history.requests[number].kind == "scan"
        if is_repair and obj.kind != "port" and obj.id in self._completed_ids:
            raise Violation(Guarantee.SAFE_REPAIR, f"{obj} is {participle} by a repair, though it holds data")

    def _check_used_ids(self, dependent, ids):
        objects = self._provider.objects
        super()._check_used_ids(
            dependent, [id for id in ids if not (id in objects and objects[id].changed_by_hand)]
        )

    def _check_provider_has_finished(self, event):
        if event.action == "CREATE":
            self._completed_ids.add(event.physical_id)
        obj = self._provider.objects.get(event.physical_id)
        if not (obj and obj.changed_by_hand):
            super()._check_provider_has_finished(event)
