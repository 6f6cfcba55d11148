"""The `OS::Heat::None` type."""

from stoker_hot.schema import TypeSchema
from stoker_resources.contract import Call, Done, ResourceType, Step


class NoneResource(ResourceType):
    """A resource that accepts any properties and does nothing."""

    schema = TypeSchema(
        "OS::Heat::None",
        "Does nothing. It takes any properties and every attribute is null, so mapping a type to it in "
        "the resource registry turns that type off.",
        any_properties=True,
        any_attributes=True,
        holds_data="none",
    )

    async def create(self, call: Call) -> Step:
        return Done(call.token)
