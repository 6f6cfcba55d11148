"""OS::Heat::TestResource: a resource that is as slow, and fails as often, as a template tells it to."""

from stoker_hot.schema import Attribute, Property, ReplaceRule, TypeSchema
from stoker_resources.contract import ActionFailed, Call, Checkpoint, Done, ResourceType, Step
from stoker_resources.naming import physical_name

_LONGEST_SLEEP_SECONDS = 60.0


def _unused(kind: str) -> Property:
    description = "Accepted so that existing templates load; it has no effect."
    if kind == "number":
        return Property("number", description, default=0, on_change="in_place")
    return Property("string", description, default="", on_change="in_place")


class Simulated(ResourceType):
    schema = TypeSchema(
        "OS::Heat::TestResource",
        "Holds a string, and can be told to be slow, to fail or to be replaced. For trying things out.",
        properties={
            "value": Property("string", "The string to hold.", default="test_string", on_change="in_place"),
            "update_replace": Property(
                "boolean", "Whether a new `value` replaces the resource.", default=False, on_change="in_place"
            ),
            "update_replace_value": Property("string", "Any change to this replaces the resource."),
            "fail": Property(
                "boolean", "Whether creates and updates end in failure.", default=False, on_change="in_place"
            ),
            "wait_secs": Property(
                "number",
                "How long a create, a change of `value` and a delete take. A negative time never ends.",
                default=0,
                on_change="in_place",
            ),
            "action_wait_secs": Property(
                "map",
                "Times for single actions, in place of `wait_secs`.",
                on_change="in_place",
                fields={
                    verb: Property("number", f"How long the {verb} takes.", on_change="in_place")
                    for verb in ("create", "update", "delete")
                },
            ),
            "attr_wait_secs": _unused("number"),
            "constraint_prop_secs": _unused("number"),
            "client_name": _unused("string"),
            "entity_name": _unused("string"),
        },
        attributes={"output": Attribute("string", "The string that it holds.")},
        replace_rules=[ReplaceRule({"update_replace": True}, ("value",))],
    )

    async def create(self, call: Call) -> Step:
        return _begin(call)

    async def update(self, call: Call) -> Step:
        changed = call.properties.get("value") != (call.previous or {}).get("value")
        return _begin(call) if changed else _finish(call)

    async def delete(self, call: Call) -> Step:
        # As with a real provider, what was never made takes no time to delete.
        return _begin(call) if call.physical_id else Done()

    async def poll(self, call: Call, at: Checkpoint) -> Step:
        return _wait(call, at.state["until"])

    async def adopt(self, call: Call) -> Step:
        value = call.data.get("value", call.properties.get("value"))
        return Done(attributes={"output": value}, data={"value": value})


def _begin(call: Call) -> Step:
    seconds = (call.properties.get("action_wait_secs") or {}).get(call.verb)
    if seconds is None:
        seconds = call.properties.get("wait_secs", 0)
    return _wait(call, None if seconds < 0 else call.now + seconds)


def _wait(call: Call, until: float | None) -> Step:
    if until is not None and call.now >= until:
        return _finish(call)
    delay = _LONGEST_SLEEP_SECONDS if until is None else min(until - call.now, _LONGEST_SLEEP_SECONDS)
    made = call.verb == "create" and not call.properties.get("fail")
    return Checkpoint({"until": until}, physical_name(call) if made else None, delay)


def _finish(call: Call) -> Done:
    if call.verb == "delete":
        return Done()
    if call.properties.get("fail"):
        raise ActionFailed(f"Test Resource failed {call.name}")
    value = call.properties.get("value")
    return Done(call.physical_id or physical_name(call), {"output": value}, {"value": value})
