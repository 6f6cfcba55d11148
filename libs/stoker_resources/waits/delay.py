"""The `OS::Heat::Delay` type."""

from stoker_hot.schema import Property, TypeSchema
from stoker_resources.contract import Call, Checkpoint, Done, ResourceType, Step


def _duration_property(description: str, default: float) -> Property:
    at_least_zero = [{"range": {"min": 0}}]
    return Property("number", description, default=default, on_change="in_place", constraints=at_least_zero)


class Delay(ResourceType):
    """A resource whose chosen actions take a set time."""

    schema = TypeSchema(
        "OS::Heat::Delay",
        "Takes a set time, plus a random extra, so that its dependents start later or spread out.",
        properties={
            "min_wait": _duration_property("The shortest wait, in seconds.", 0),
            "max_jitter": _duration_property("The longest random extra, in units of `jitter_multiplier`.", 0),
            "jitter_multiplier": _duration_property("The seconds in one unit of `max_jitter`.", 1.0),
            "actions": Property(
                "list",
                "The actions that wait.",
                default=["CREATE"],
                on_change="in_place",
                constraints=[{"allowed_values": ["CREATE", "DELETE", "SUSPEND", "RESUME"]}],
            ),
        },
        pure_wait=True,
        holds_data="none",
    )

    async def create(self, call: Call) -> Step:
        from random import random

        properties = call.properties
        seconds = (
            properties["min_wait"] + properties["max_jitter"] * properties["jitter_multiplier"] * random()
        )
        return _wait(call, call.now + seconds if call.verb.upper() in properties["actions"] else call.now)

    delete = suspend = resume = create

    async def poll(self, call: Call, at: Checkpoint) -> Step:
        from stoker_resources.checkpoints import DelayCheckpoint

        return _wait(call, DelayCheckpoint.from_checkpoint(at).deadline)


def _wait(call: Call, deadline: float) -> Step:
    """Finish the action if the deadline has passed, and otherwise park it.

    The channel never gets a signal; parking on it only frees the executor during a long wait.
    """
    from stoker_resources.checkpoints import DelayCheckpoint

    physical_id = call.physical_id or call.token
    if call.now >= deadline:
        return Done(physical_id)
    return Checkpoint(
        DelayCheckpoint(deadline).to_state(),
        physical_id=physical_id,
        delay=deadline - call.now,
        channel=call.token,
    )
