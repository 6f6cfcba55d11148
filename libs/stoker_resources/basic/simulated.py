"""The `OS::Heat::TestResource` type."""

from stoker_hot.schema import Attribute, Property, ReplaceRule, TypeSchema
from stoker_resources.contract import ActionFailed, Call, Checkpoint, Done, ResourceType, Step
from stoker_resources.naming import physical_name

_MAX_POLL_SECONDS = 60.0


def _ignored_property(kind: str) -> Property:
    description = "Accepted so that existing templates load; it has no effect."
    if kind == "number":
        return Property("number", description, default=0, on_change="in_place")
    return Property("string", description, default="", on_change="in_place")


class SimulatedResource(ResourceType):
    """A resource that takes as long as its properties say, and fails on request."""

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
            "attr_wait_secs": _ignored_property("number"),
            "constraint_prop_secs": _ignored_property("number"),
            "client_name": _ignored_property("string"),
            "entity_name": _ignored_property("string"),
        },
        attributes={"output": Attribute("string", "The string that it holds.")},
        replace_rules=[ReplaceRule({"update_replace": True}, ("value",))],
        holds_data="none",
    )

    async def create(self, call: Call) -> Step:
        return _begin(call)

    async def update(self, call: Call) -> Step:
        changed = call.properties.get("value") != (call.previous or {}).get("value")
        return _begin(call) if changed else _finish(call)

    async def delete(self, call: Call) -> Step:
        # As with a real provider, what was never created takes no time to delete.
        return _begin(call) if call.physical_id else Done()

    async def poll(self, call: Call, at: Checkpoint) -> Step:
        from stoker_resources.checkpoints import SimulatedCheckpoint

        return _wait(call, SimulatedCheckpoint.from_checkpoint(at).deadline)

    async def adopt(self, call: Call) -> Step:
        value = call.data.get("value", call.properties.get("value"))
        return Done(attributes={"output": value}, data={"value": value})


def _begin(call: Call) -> Step:
    """Start the wait that the properties set for this verb."""
    seconds = (call.properties.get("action_wait_secs") or {}).get(call.verb)
    if seconds is None:
        seconds = call.properties.get("wait_secs", 0)
    return _wait(call, None if seconds < 0 else call.now + seconds)


def _wait(call: Call, deadline: float | None) -> Step:
    """Finish the action if the deadline has passed, and otherwise return a checkpoint."""
    if deadline is not None and call.now >= deadline:
        return _finish(call)
    from stoker_resources.checkpoints import SimulatedCheckpoint

    delay = _MAX_POLL_SECONDS if deadline is None else min(deadline - call.now, _MAX_POLL_SECONDS)
    has_object = call.verb == "create" and not call.properties.get("fail")
    return Checkpoint(
        SimulatedCheckpoint(deadline).to_state(),
        physical_id=physical_name(call) if has_object else None,
        delay=delay,
    )


def _finish(call: Call) -> Done:
    if call.verb == "delete":
        return Done()
    if call.properties.get("fail"):
        raise ActionFailed(f"Test Resource failed {call.name}")
    value = call.properties.get("value")
    return Done(call.physical_id or physical_name(call), attributes={"output": value}, data={"value": value})
