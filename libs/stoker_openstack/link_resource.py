"""The shared part of the types that only join two objects, and so have no field for a token."""

from typing import ClassVar

from stoker_hot.values import JsonMap
from stoker_openstack.stages import (
    OBSERVE,
    NotReady,
    Plans,
    Stage,
    StageContext,
    StagedResource,
    build_context,
)
from stoker_resources.contract import ActionFailed, Call, Checkpoint

RECORD_ABSENCE = Stage("record_absence", stored_as="note_absence")
CREATE_LINK = Stage("create_link", stored_as="join")
DELETE_LINK = Stage("delete_link", stored_as="part")


class LinkResource(StagedResource):
    """A checkpoint first records that the link was absent. One that exists after that is ours."""

    plans: ClassVar[Plans] = {
        "create": (RECORD_ABSENCE, CREATE_LINK),
        "delete": (DELETE_LINK,),
        "read": (OBSERVE,),
    }

    async def find_link(self, context: StageContext) -> JsonMap | None:
        raise NotImplementedError

    async def create_link(self, context: StageContext) -> None:
        """Makes the link unless it exists, and sets the id once it is whole."""
        raise NotImplementedError

    async def delete_link(self, context: StageContext) -> None:
        raise NotImplementedError

    async def record_absence(self, context: StageContext) -> None:
        if context.notes.was_absent:
            return
        if await self.find_link(context):
            raise ActionFailed(
                f"This {self.schema.name} exists already, and this resource did not create it."
            )
        context.notes.was_absent = True
        raise NotReady

    async def cancel(self, call: Call, at: Checkpoint) -> None:
        context = await build_context(call, at)
        if call.verb == "create" and context.notes.was_absent:
            try:
                await self.delete_link(context)
            except NotReady:
                return

    async def attributes(self, context: StageContext) -> JsonMap:
        return {"show": await self.find_link(context)}
