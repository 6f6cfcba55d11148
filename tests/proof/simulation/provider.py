"""The simulated provider, and the resource types that call it."""

from dataclasses import dataclass, field, replace

from stoker_converge.container_types.schemas import CONTAINER_SCHEMAS
from stoker_hot.schema import Attribute, Property, TypeSchema
from stoker_resources.contract import ActionFailed, Checkpoint, Done, Gone, NeedsReplacement, ResourceType
from stoker_resources.scaling import ScalingPolicy
from tests.proof.simulation.tree_model import LEAF_TYPES

_NEVER = float("inf")
_MAX_TRANSIENT_ERRORS_PER_SWEEP = 3
"""Fewer than the retries of an orphan sweep, so that the sweep can always succeed."""


@dataclass(slots=True, eq=False)
class ProviderObject:
    """An object at the provider."""

    id: str
    token: str
    label: str
    kind: str
    image: int
    value: int
    uses: list
    """The ids of the objects that this object uses."""
    base: list
    """Those of the ids that cannot change."""
    source: str | None
    """The snapshot that the object was created from."""
    serial_number: int
    created_late: bool
    """Whether the create request was slow, or arrived when its executor no longer renewed its lease."""
    state: str = "creating"
    was_ready: bool = False
    has_snapshot: bool = False
    changed_by_hand: bool = False
    """Whether its value was changed, or it was deleted, behind Stoker's back."""
    last_action_id: str = ""
    done_at: float = 0
    pending_changes: dict = field(default_factory=dict)
    """The fields that the running action sets at `done_at`. Empty if no action is running."""

    def __str__(self):
        return self.id


class SimulatedProvider:
    """Holds one project's objects, injects the provider's faults, and shows each change to the checker first.

    A request may take effect and still be answered with an error. An update is ignored if the object has
    already had that action or a later one.
    """

    def __init__(self, cluster):
        self._cluster = cluster
        self.checker = None
        """The checker of the project's newest tree."""
        self.objects = {}
        """Every object that was ever created, by id."""
        self.objects_by_token = {}
        self._live = {}
        self._sweep_errors_by_token = {}

    def live_objects(self):
        """Return the objects that exist, except those that Stoker has retained or abandoned."""
        return [obj for obj in list(self._live.values()) if self.refresh(obj).state != "deleted"]

    def refresh(self, obj):
        """Finish the object's running action if that is due, and return the object."""
        if obj.pending_changes and obj.done_at <= self._cluster.clock.now:
            for key, value in obj.pending_changes.items():
                setattr(obj, key, value)
            obj.pending_changes = {}
            obj.was_ready |= obj.state == "ready"
            if obj.state == "deleted":
                self._live.pop(obj.id, None)
        return obj

    def release(self, obj):
        """Record that Stoker no longer manages the object."""
        self._live.pop(obj.id, None)

    def take_over(self, obj):
        """Record that a new tree manages the object. That tree numbers its actions from the start."""
        self._live[obj.id], obj.last_action_id = obj, ""

    def change_by_hand(self, obj, *, delete):
        obj.changed_by_hand = True
        if delete:
            obj.state = "deleted"
            del self._live[obj.id]
        else:
            obj.value += 12  # A multiple of 3 and of 4, so that its correction has no special effect.

    def is_managed(self, obj):
        return obj.id in self._live

    def finish_hung_actions(self):
        for obj in self._live.values():
            if obj.done_at == _NEVER:
                obj.done_at = self._cluster.clock.now

    def handle_request(self, method, kind, call, late):
        """Call the named request method, with a possible transient error before or after it takes effect."""
        cluster = self._cluster
        error_timing = self._draw_transient_error(method, call)
        if error_timing:
            self.checker.failures.on_transient_error(call)
        if error_timing == "before":
            raise ActionFailed(_with_note("the provider is busy", call), retry=True)
        response = getattr(self, method)(kind, call, late)
        if (obj := self.objects.get(call.physical_id)) and obj.done_at == _NEVER:
            self.checker.failures.on_hang(call, obj)
        if error_timing == "after":
            cluster.count_and_log("provider: an answer is lost", method, call.physical_id or call.name)
            raise ActionFailed("the provider's answer was lost", retry=True)
        return response

    # Faults

    def _draw_transient_error(self, method, call):
        """Return whether the request fails "before" or "after" it takes effect, or None if it succeeds."""
        cluster = self._cluster
        if not cluster.chance(cluster.faults.transient_errors):
            return None
        if method == "find" or self._may_be_orphan(call.physical_id):
            errors = self._sweep_errors_by_token.get(call.token, 0) + 1
            self._sweep_errors_by_token[call.token] = errors
            if errors > _MAX_TRANSIENT_ERRORS_PER_SWEEP:
                return None
        if cluster.chance(0.5):
            cluster.count_and_log("provider: a transient error", method, call.physical_id or call.name)
            return "before"
        return "after"

    def _may_be_orphan(self, id):
        """Return whether no event has named the object.

        Faults must not defeat the delete of such an object, because no engine could then prevent a leak.
        """
        return id is not None and id not in self.checker.reported_ids

    def _maybe_refuse(self, call):
        cluster = self._cluster
        if cluster.chance(cluster.faults.permanent_errors / 2) and not self._may_be_orphan(call.physical_id):
            cluster.count_and_log("provider: a refusal", call.verb, call.physical_id or call.name)
            self._refuse(call, "the provider refuses")

    def _refuse(self, call, message):
        self.checker.failures.on_permanent_error(call)
        raise ActionFailed(_with_note(message, call))

    # Objects

    def _start_action(self, obj, call, state, changes):
        """Start an action that will apply the changes, unless a fault makes the action fail or hang."""
        cluster, faults = self._cluster, self._cluster.faults
        obj.state, obj.pending_changes = state, changes
        obj.last_action_id = max(obj.last_action_id, call.action_id)
        seconds = faults.action_seconds * cluster.random() if cluster.chance(0.6) else 0
        obj.done_at = cluster.clock.now + seconds
        cluster.log("{} {}, which uses {}", state, obj.id, obj.uses)
        if state != "deleting" and cluster.chance(faults.permanent_errors / 2):
            cluster.count_and_log("provider: an action fails", obj.id)
            obj.pending_changes = {"state": "error"}
            self.checker.failures.on_permanent_error(call)
        elif cluster.chance(faults.hangs) and not (state == "deleting" and self._may_be_orphan(obj.id)):
            cluster.count_and_log("provider: an action hangs", obj.id)
            self.checker.failures.on_hang(call, obj)
            obj.done_at = _NEVER
        return self._describe(obj)

    def _describe(self, obj):
        """Return the response that describes an object."""
        self.refresh(obj)
        return obj.id, obj.state, obj.done_at, obj.uses

    def _require_object(self, call):
        obj = self.objects.get(call.physical_id)
        if obj is None or self.refresh(obj).state == "deleted":
            raise Gone(f"there is no object {call.physical_id}")
        return obj

    def _live_with_token(self, token):
        return [obj for obj in self.objects_by_token.get(token, ()) if self.refresh(obj).state != "deleted"]

    # Request methods

    def create(self, kind, call, late):
        cluster, properties, same_token = self._cluster, call.properties, self._live_with_token(call.token)
        if same_token and not cluster.faults.ignores_tokens:
            return self._describe(same_token[0])
        if cluster.faults.quota and len(self.live_objects()) >= cluster.faults.quota:
            cluster.count_and_log("provider: over quota", call.name)
            self._refuse(call, "the provider's quota is used up")
        self._maybe_refuse(call)
        obj = ProviderObject(
            id=f"{properties['label']}#{len(self.objects) + 1}",
            token=call.token,
            label=properties["label"],
            kind=kind,
            image=properties["image"],
            value=properties["value"],
            uses=_used_ids(call),
            base=_flatten(properties["base"]),
            source=properties.get("source"),
            serial_number=len(self.objects) + 1,
            created_late=late,
        )
        self.checker.before_create(obj, call, same_token)
        self.objects[obj.id] = self._live[obj.id] = obj
        self.objects_by_token.setdefault(call.token, []).append(obj)
        return self._start_action(obj, call, "creating", {"state": "ready"})

    def update(self, kind, call, late):
        obj, uses = self._require_object(call), _used_ids(call)
        if call.action_id <= obj.last_action_id:
            return self._describe(obj)
        if kind == "disk" and (call.properties["value"] % 3 == 2 and call.previous["value"] % 3 != 2):
            self._cluster.count_and_log("state: an update needs a replacement", obj.id)
            self.checker.expected.on_replacement_needed(obj)
            raise NeedsReplacement(_with_note("the provider cannot do that in place", call))
        if kind == "disk" and self._cluster.faults.one_way_disks and call.properties["value"] < obj.value:
            self._cluster.count_and_log("provider: a change cannot be undone", obj.id)
            self.checker.expected.on_one_way_change(obj)
            self._refuse(call, "a disk cannot shrink")
        if kind == "port" and self._cluster.chance(self._cluster.faults.surprises):
            self.checker.on_surprise(obj)
            raise NeedsReplacement("the provider cannot do that in place today")
        self._maybe_refuse(call)
        self.checker.before_update(obj, kind, call, uses, late)
        obj.uses = obj.uses + uses  # Until the update succeeds, the object uses the old and the new ids.
        changes = {
            "state": "ready",
            "uses": uses,
            "value": call.properties["value"],
            "changed_by_hand": False,
        }
        return self._start_action(obj, call, "updating", changes)

    def delete(self, kind, call, late):
        obj = self._require_object(call)
        if obj.state == "deleting":
            return self._describe(obj)
        self._maybe_refuse(call)
        self.checker.before_delete(obj, kind, call)
        return self._start_action(obj, call, "deleting", {"state": "deleted"})

    def abort(self, kind, call, late):
        obj = self._require_object(call)
        if obj.state in ("creating", "updating") and obj.last_action_id == call.action_id:
            obj.state, obj.pending_changes = "error", {}

    def adopt(self, kind, call, late):
        self._maybe_refuse(call)
        return self.get(kind, call, late)

    def snapshot(self, kind, call, late):
        obj = self._require_object(call)
        self._maybe_refuse(call)
        obj.has_snapshot = True
        return f"snapshot of {obj.id}"

    def get(self, kind, call, late):
        return self._describe(self._require_object(call))

    def find(self, kind, call, late):
        ids = [obj.id for obj in self._live_with_token(call.token)]
        self.checker.after_find(call, ids)
        return ids


def _with_note(message, call):
    """Return an error message that quotes a part of the request's sensitive property, if it has one."""
    note = call.properties.get("note")
    return f"{message} (note: {note[:30]}...)" if note else message


def _used_ids(call):
    return _flatten([call.properties["uses"], call.properties["base"]])


def _flatten(value):
    return [id for item in value for id in _flatten(item)] if isinstance(value, list) else [value]


class SimulatedType(ResourceType):
    """A resource type that reaches the provider through its host."""

    def __init__(self, kind):
        self.kind = kind
        self.schema = replace(_BASE_SCHEMA, name=LEAF_TYPES[kind], **_SCHEMA_DIFFERENCES[kind])

    async def _request_step(self, method, call):
        """Send a request, and convert the object's state to `Done`, a checkpoint or a failure."""
        id, state, done_at, uses = await call.host.call_provider(method, self.kind, call)
        if state == "error" and call.verb in ("create", "update"):
            raise ActionFailed(_with_note(f"the provider failed {id}", call), physical_id=id)
        if call.verb == "read":
            return Done(id, {"uses": uses}, observed=call.host.cluster.observed(call.root_id, id))
        if state in ("deleted", "ready"):
            return Done(id, {"uses": uses})
        cluster = call.host.cluster
        if done_at == _NEVER:
            delay = max(call.now / 2, 1)  # Back off, so that polling until the timeout takes few calls.
        else:
            delay = max(done_at - cluster.clock.now, 0.1) * (0.7 + cluster.random())
        return Checkpoint({}, id, delay, "progress" if cluster.chance(cluster.faults.parks) else None)

    async def create(self, call):
        return await self._request_step("create", call)

    async def update(self, call):
        return await self._request_step("update", call)

    async def delete(self, call):
        return await self._request_step("delete", call)

    async def poll(self, call, at=None):
        return await self._request_step("get", call)

    recover = read = poll

    async def adopt(self, call):
        return await self._request_step("adopt", call)

    async def snapshot(self, call):
        source = await call.host.call_provider("snapshot", self.kind, call)
        return Done(observed={"source": source} if self.kind == "disk" else None)

    async def find(self, call):
        return await call.host.call_provider("find", self.kind, call)

    async def cancel(self, call, at):
        await call.host.call_provider("abort", self.kind, call)


def is_rebuild(old_value, new_value):
    """Return whether a change of a box's value erases the box's data."""
    return new_value % 4 == 3 and old_value % 4 != 3


def _box_effects(old, new):
    return {"value": "rebuild"} if is_rebuild(old.get("value", 0), new.get("value", 0)) else {}


_BASE_SCHEMA = TypeSchema(
    "",
    properties={
        "label": Property("string"),
        "image": Property("integer"),
        "base": Property("list"),
        "source": Property("string"),
        "note": Property("string", on_change="in_place", write_only=True),
        "value": Property("integer", on_change="in_place"),
        "uses": Property("list", on_change="in_place"),
    },
    attributes={"uses": Attribute("list")},
)
_SCHEMA_DIFFERENCES = {
    "box": {"holds_data": "ephemeral", "effects": _box_effects},
    "disk": {"repairs": True, "may_replace": ("value",)},
    "port": {"prepares_replacement": True, "holds_data": "none"},
}
RESOURCE_TYPES = {name: SimulatedType(kind) for kind, name in LEAF_TYPES.items()}
RESOURCE_TYPES[ScalingPolicy.schema.name] = ScalingPolicy()
CATALOG = {name: resource_type.schema for name, resource_type in RESOURCE_TYPES.items()} | CONTAINER_SCHEMAS
