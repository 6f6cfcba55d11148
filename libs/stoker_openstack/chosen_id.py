"""The base class of the types whose id a template can choose."""

from typing import ClassVar

from stoker_openstack.identity import Identity, MarkInText
from stoker_openstack.rest_resource import RestResource
from stoker_openstack.stages import StageContext


class ChosenIdResource(RestResource):
    """An object whose replacement may have the same id. The token in the description tells the two apart."""

    identity: ClassVar[Identity] = MarkInText("description", filtered=False)

    async def delete_object(self, context: StageContext) -> None:
        """Delete the object, unless it has another generation's token."""
        actual = await context.cloud.get_or_none(self.collection, context.physical_id) or {}
        last_word = (actual.get("description") or "").rpartition(" ")[2]
        if last_word == context.token_mark or not last_word.startswith("stoker:"):
            await super().delete_object(context)
