"""OS::Heat::Delay."""

from stoker_hot.schema import Property, TypeSchema
from stoker_resources.contract import Call, Checkpoint, Done, ResourceType, Step


def _amount(description: str, default: float) -> Property:
    at_least_zero = [{"range": {"min": 0}}]
    return Property("number", description, default=default, on_change="in_place", constraints=at_least_zero)


class Delay(ResourceType):
    schema = TypeSchema(
        "OS::Heat::Delay",
        "Takes a set time, plus a random extra, so that its dependents start later or spread out.",
        properties={
            "min_wait": _amount("The shortest wait, in seconds.", 0),
            "max_jitter": _amount("The longest random extra, in units of `jitter_multiplier`.", 0),
            "jitter_multiplier": _amount("The seconds in one unit of `max_jitter`.", 1.0),
            "actions": Property(
                "list",
                "The actions that wait.",
                default=["CREATE"],
                on_change="in_place",
                constraints=[{"allowed_values": ["CREATE", "DELETE", "SUSPEND", "RESUME"]}],
            ),
        },
        pure_wait=True,
    )

    async def create(self, call: Call) -> Step:
        from random import random

        wanted = call.properties
        seconds = wanted["min_wait"] + wanted["max_jitter"] * wanted["jitter_multiplier"] * random()
        return _wait(call, call.now + seconds if call.verb.upper() in wanted["actions"] else call.now)

    delete = suspend = resume = create

    async def poll(self, call: Call, at: Checkpoint) -> Step:
        return _wait(call, at.state["until"])


def _wait(call: Call, until: float) -> Step:
    """It parks on a channel that nothing signals, so that a long wait holds no executor."""
    physical_id = call.physical_id or call.token
    if call.now >= until:
        return Done(physical_id)
    return Checkpoint({"until": until}, physical_id, until - call.now, channel=call.token)
