"""The base class of the types that have no field for a create token, such as a link between two objects."""

from typing import ClassVar

from stoker_hot.values import JsonMap
from stoker_openstack.stages import (
    OBSERVE,
    NotReady,
    Plans,
    SaveProgress,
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
    """A resource that is recognised after a crash by having been absent before its create.

    The create first stores a checkpoint which says that the link did not exist. A link that exists after that
    checkpoint is taken to be this resource's.
    """

    plans: ClassVar[Plans] = {
        "create": (RECORD_ABSENCE, CREATE_LINK),
        "delete": (DELETE_LINK,),
        "read": (OBSERVE,),
    }

    async def find_link(self, context: StageContext) -> JsonMap | None:
        """Return the link as the cloud shows it, or None if it does not exist."""
        raise NotImplementedError

    async def create_link(self, context: StageContext) -> None:
        """Create the link unless it exists, and set the physical id once it is complete."""
        raise NotImplementedError

    async def delete_link(self, context: StageContext) -> None:
        """Delete the link if it exists."""
        raise NotImplementedError

    async def record_absence(self, context: StageContext) -> None:
        """Fail if the link exists, and otherwise store a checkpoint that says that it does not."""
        if context.notes.was_absent:
            return
        if await self.find_link(context):
            raise ActionFailed(
                f"This {self.schema.name} exists already, and this resource did not create it."
            )
        context.notes.was_absent = True
        raise SaveProgress

    async def cancel(self, call: Call, at: Checkpoint) -> None:
        """Delete a link that a cancelled create may have left, because `find` cannot locate one."""
        context = await build_context(call, at)
        if call.verb == "create" and context.notes.was_absent:
            try:
                await self.delete_link(context)
            except NotReady:
                return

    async def attributes(self, context: StageContext) -> JsonMap:
        return {"show": await self.find_link(context)}
