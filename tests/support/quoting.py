"""A plug-in for the chains of `tests.converge.secret_chains`, whose errors quote a piece of a value."""

from stoker_hot.schema import Attribute, Property, TypeSchema
from stoker_resources.contract import ActionFailed, Done, ResourceType


class Thing(ResourceType):
    schema = TypeSchema(
        "Thing",
        "Holds a value, from which it makes its id.",
        properties={
            "value": Property("any", on_change="in_place"),
            "fail": Property("boolean", on_change="in_place"),
        },
        attributes={"value": Attribute()},
    )

    async def create(self, call):
        value = call.properties.get("value")
        piece = str(value)[1:17]
        if call.properties.get("fail"):
            raise ActionFailed(f"it broke at {piece!r}")
        return Done(call.physical_id or f"{call.token}-{piece}", {"value": value})

    update = create


TYPES = [Thing]
