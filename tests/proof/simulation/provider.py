"""The model provider, and the resource types that call it. It shows each request to the judge first."""

from dataclasses import dataclass, field, replace
from itertools import count

from stoker_converge.container_types.schemas import CONTAINER_SCHEMAS
from stoker_hot.schema import Attribute, Property, TypeSchema
from stoker_resources.contract import ActionFailed, Checkpoint, Done, Gone, NeedsReplacement, ResourceType
from stoker_resources.scaling import ScalingPolicy
from tests.proof.simulation.model import TYPES

FOREVER = float("inf")
_PASSING_ERRORS_FOR_A_SWEEP = 3


@dataclass(slots=True, eq=False)
class Thing:
    id: str
    token: str
    label: str
    kind: str
    image: int
    value: int
    uses: list
    late: bool
    """Its request was held up, by the network or in a frozen executor."""
    state: str = "creating"
    was_ready: bool = False
    action: str = ""
    due: float = 0
    result: dict = field(default_factory=dict)

    def __str__(self):
        return self.id


class Provider:
    """Like a real one, it may take effect and then answer with an error. It ignores an update that it has
    had already, or that is older than one which it has."""

    def __init__(self, world):
        self.world = world
        self.things = {}
        self.by_token = {}
        self._live = {}
        self._ids = count(1)
        self._sweep_errors = {}

    def live(self):
        return [thing for thing in list(self._live.values()) if self.settled(thing).state != "deleted"]

    def settled(self, thing):
        if thing.result and thing.due <= self.world.clock.now:
            for key, value in thing.result.items():
                setattr(thing, key, value)
            thing.result = {}
            thing.was_ready |= thing.state == "ready"
            if thing.state == "deleted":
                del self._live[thing.id]
        return thing

    def heal(self):
        for thing in self._live.values():
            if thing.due == FOREVER:
                thing.due = self.world.clock.now

    def serve(self, method, kind, call, late):
        world = self.world
        passing = world.weather.passing_errors and self._passing_error(method, call)
        if passing == "before":
            raise ActionFailed("the provider is busy", retry=True)
        answer = getattr(self, method)(kind, call, late)
        if passing:
            world.note("provider: an answer is lost", method, call.physical_id or call.name)
            raise ActionFailed("the provider's answer was lost", retry=True)
        return answer

    def _passing_error(self, method, call):
        if not self.world.chance(self.world.weather.passing_errors):
            return None
        if method == "find" or self._may_be_swept(call.physical_id):
            errors = self._sweep_errors[call.token] = self._sweep_errors.get(call.token, 0) + 1
            if errors > _PASSING_ERRORS_FOR_A_SWEEP:
                return None
        if self.world.chance(0.5):
            self.world.note("provider: a passing error", method, call.physical_id or call.name)
            return "before"
        return "after"

    def _may_be_swept(self, id):
        """A provider that will not delete a twin leaves it there: no engine could help that."""
        return id is not None and id not in self.world.judge.announced

    def _refuse_sometimes(self, call):
        if self.world.chance(self.world.weather.lasting_errors / 2) and not self._may_be_swept(
            call.physical_id
        ):
            self.world.note("provider: a refusal", call.verb, call.physical_id or call.name)
            raise ActionFailed("the provider refuses")

    def _begin(self, thing, call, state, result):
        world, weather = self.world, self.world.weather
        thing.state, thing.action, thing.result = state, max(thing.action, call.action_id), result
        thing.due = world.clock.now + (weather.action_seconds * world.random() if world.chance(0.6) else 0)
        world.tell(f"{state} {{}}, which uses {{}}", thing.id, thing.uses)
        if state != "deleting" and world.chance(weather.lasting_errors / 2):
            world.note("provider: an action fails", thing.id)
            thing.result = {"state": "error"}
        elif world.chance(weather.hangs) and not (state == "deleting" and self._may_be_swept(thing.id)):
            world.note("provider: an action hangs", thing.id)
            thing.due = FOREVER
        return self._shown(thing)

    def _shown(self, thing):
        self.settled(thing)
        return thing.id, thing.state, thing.due, thing.uses

    def _found(self, call):
        thing = self.things.get(call.physical_id)
        if thing is None or self.settled(thing).state == "deleted":
            raise Gone(f"there is no object {call.physical_id}")
        return thing

    def _with_token(self, token):
        return [thing for thing in self.by_token.get(token, ()) if self.settled(thing).state != "deleted"]

    def create(self, kind, call, late):
        world, wanted, earlier = self.world, call.properties, self._with_token(call.token)
        if earlier and not world.weather.ignores_tokens:
            return self._shown(earlier[0])
        if world.weather.quota and len(self.live()) >= world.weather.quota:
            world.note("provider: over quota", call.name)
            raise ActionFailed("the provider's quota is used up")
        self._refuse_sometimes(call)
        id = f"{wanted['label']}#{next(self._ids)}"
        thing = Thing(
            id, call.token, wanted["label"], kind, wanted["image"], wanted["value"], _uses(call), late
        )
        world.judge.creating(thing, call, earlier)
        self.things[id] = self._live[id] = thing
        self.by_token.setdefault(call.token, []).append(thing)
        return self._begin(thing, call, "creating", {"state": "ready"})

    def update(self, kind, call, late):
        thing, uses = self._found(call), _uses(call)
        if call.action_id <= thing.action:
            return self._shown(thing)
        if kind == "disk" and (call.properties["value"] % 3 == 2 and call.previous["value"] % 3 != 2):
            self.world.note("state: an update needs a replacement", thing.id)
            raise NeedsReplacement("the provider cannot do that in place")
        self._refuse_sometimes(call)
        self.world.judge.updating(thing, kind, call, uses, late)
        thing.uses = thing.uses + uses
        result = {"state": "ready", "uses": uses, "value": call.properties["value"]}
        return self._begin(thing, call, "updating", result)

    def delete(self, kind, call, late):
        thing = self._found(call)
        if thing.state == "deleting":
            return self._shown(thing)
        self._refuse_sometimes(call)
        self.world.judge.deleting(thing, kind, call)
        return self._begin(thing, call, "deleting", {"state": "deleted"})

    def abort(self, kind, call, late):
        thing = self._found(call)
        if thing.state in ("creating", "updating") and thing.action == call.action_id:
            thing.state, thing.result = "error", {}

    def get(self, kind, call, late):
        return self._shown(self._found(call))

    def find(self, kind, call, late):
        found = [thing.id for thing in self._with_token(call.token)]
        self.world.judge.looked(call, found)
        return found


def _uses(call):
    return _flat([call.properties["uses"], call.properties["base"]])


def _flat(value):
    return [id for item in value for id in _flat(item)] if isinstance(value, list) else [value]


class Plugin(ResourceType):
    """Its host is the simulated executor, which carries each request over a network that may be slow."""

    def __init__(self, kind):
        self.kind = kind
        self.schema = replace(_SCHEMA, name=TYPES[kind], **_TRAITS[kind])

    async def _ask(self, method, call):
        id, state, due, uses = await call.host.request(method, self.kind, call)
        if state == "error" and call.verb in ("create", "update"):
            raise ActionFailed(f"the provider failed {id}", physical_id=id)
        if state in ("deleted", "ready") or call.verb == "read":
            return Done(id, {"uses": uses})
        world = call.host.world
        delay = (
            max(call.now / 2, 1)
            if due == FOREVER
            else max(due - world.clock.now, 0.1) * (0.7 + world.random())
        )
        return Checkpoint({}, id, delay, "progress" if world.chance(world.weather.parks) else None)

    async def create(self, call):
        return await self._ask("create", call)

    async def update(self, call):
        return await self._ask("update", call)

    async def delete(self, call):
        return await self._ask("delete", call)

    async def poll(self, call, at=None):
        return await self._ask("get", call)

    recover = read = poll

    async def find(self, call):
        return await call.host.request("find", self.kind, call)

    async def cancel(self, call, at):
        await call.host.request("abort", self.kind, call)


_SCHEMA = TypeSchema(
    "",
    properties={
        "label": Property("string"),
        "image": Property("integer"),
        "base": Property("list"),
        "value": Property("integer", on_change="in_place"),
        "uses": Property("list", on_change="in_place"),
    },
    attributes={"uses": Attribute("list")},
)
_TRAITS = {
    "box": {},
    "disk": {"repairs": True, "may_replace": ("value",)},
    "port": {"prepares_replacement": True},
}
PLUGINS = {name: Plugin(kind) for kind, name in TYPES.items()} | {ScalingPolicy.schema.name: ScalingPolicy()}
CATALOG = {name: plugin.schema for name, plugin in PLUGINS.items()} | CONTAINER_SCHEMAS
