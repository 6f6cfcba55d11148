"""The base classes of the types that only change existing objects, such as a quota or a set of routes."""

from typing import ClassVar

from stoker_hot.values import Json, JsonMap
from stoker_openstack.errors import CloudObjectNotFound
from stoker_openstack.stages import OBSERVE, Plans, SaveProgress, Stage, StageContext, StagedResource
from stoker_resources.contract import ActionFailed

_RECORD_ID = Stage("record_id", stored_as="record_id")
_APPLY = Stage("apply_setting", stored_as="apply")

Member = tuple[str, ...]


class SettingResource(StagedResource):
    """A resource that can be applied any number of times, so that no create leaves a duplicate.

    Its physical id is stored before the first change, so a delete undoes even an interrupted create. It is
    cleared before a replacement, which may set the same thing; the data then holds `released`.
    """

    plans: ClassVar[Plans] = {
        "create": (_RECORD_ID, _APPLY),
        "update": (_APPLY,),
        "delete": (Stage("clear_setting", stored_as="clear"),),
        "read": (OBSERVE,),
        "prepare_replace": (Stage("release", stored_as="release"),),
        "undo_prepare": (_APPLY,),
    }

    async def apply(self, context: StageContext) -> None:
        """Make the changes that are missing."""
        raise NotImplementedError

    async def clear(self, context: StageContext) -> None:
        """Undo the changes. `CloudObjectNotFound` counts as a success."""
        raise NotImplementedError

    async def new_id(self, context: StageContext) -> str:
        """Return the physical id, or raise `ActionFailed` if the create must not begin."""
        return context.call.token

    async def record_id(self, context: StageContext) -> None:
        """Store the physical id in a checkpoint."""
        if not context.physical_id:
            context.physical_id = await self.new_id(context)
            raise SaveProgress

    async def apply_setting(self, context: StageContext) -> None:
        """Apply the setting, which is then no longer released."""
        await self.apply(context)
        context.data.pop("released", None)

    async def clear_setting(self, context: StageContext) -> None:
        """Clear the setting, unless a replacement has taken it over."""
        try:
            if not context.data.get("released"):
                await self.clear(context)
        except CloudObjectNotFound:
            return

    async def release(self, context: StageContext) -> None:
        """Clear the setting for a replacement."""
        await self.clear_setting(context)
        context.data["released"] = True

    async def attributes(self, context: StageContext) -> JsonMap:
        return {"show": None}


class MemberSet:
    """Keeps some members in a set of the cloud's, such as a user's roles, and leaves the other members alone.

    Each item of the list property `key` stands for one member, which is a tuple of ids. The resource's data
    lists under the same key the members that were added, because a name may later refer to something else.
    """

    key: str
    exclusive = False
    """A member that something else has added is an error."""

    def items(self, values: JsonMap) -> list[Json]:
        """Return the items in a resource's properties."""
        return list(values.get(self.key) or ())

    async def member(self, context: StageContext, values: JsonMap, item: Json) -> Member:
        """Return the member that an item stands for."""
        raise NotImplementedError

    async def is_present(self, context: StageContext, member: Member) -> bool:
        """Return whether the set has the member. `CloudObjectNotFound` means that it has not."""
        raise NotImplementedError

    async def add(self, context: StageContext, members: list[Member]) -> None:
        """Add members that are not present."""
        raise NotImplementedError

    async def remove(self, context: StageContext, members: list[Member]) -> None:
        """Remove members that are present."""
        raise NotImplementedError

    async def wanted(self, context: StageContext) -> list[Member]:
        """Return the desired members. A name that does not resolve is an error."""
        values = context.desired
        return list(dict.fromkeys([await self.member(context, values, each) for each in self.items(values)]))

    async def _resolvable(self, context: StageContext, values: JsonMap, item: Json) -> list[Member]:
        try:
            return [await self.member(context, values, item)]
        except CloudObjectNotFound:
            return []

    async def _present(self, context: StageContext, members: list[Member]) -> list[Member]:
        found = []
        for member in dict.fromkeys(members):
            try:
                found += [member] if await self.is_present(context, member) else []
            except CloudObjectNotFound:
                continue
        return found

    async def _owned(self, context: StageContext, values: JsonMap) -> list[Member]:
        """Return the members that the resource has added, or may have added in an action that failed."""
        owned = [tuple(each) for each in context.data.get(self.key, ())]
        if not (self.exclusive and self.key in context.data):
            for item in self.items(values):
                owned += await self._resolvable(context, values, item)
        return owned

    async def refuse_taken(self, context: StageContext) -> None:
        """Fail if the set is exclusive, and something else has added one of the desired members."""
        if not self.exclusive or context.notes.was_absent:
            return
        owned = await self._owned(context, context.previous)
        new = [each for each in await self.wanted(context) if each not in owned]
        if taken := await self._present(context, new):
            raise ActionFailed(
                f"{' '.join(taken[0])} is among the {self.key} already, and this resource did not add it."
            )
        context.notes.was_absent = True

    async def sync(self, context: StageContext) -> None:
        """Remove the members that the resource no longer lists, and add those that are missing."""
        if self.exclusive and not context.notes.was_absent:
            await self.refuse_taken(context)
            raise SaveProgress
        wanted = await self.wanted(context)
        dropped = [each for each in await self._owned(context, context.previous) if each not in wanted]
        if dropped := await self._present(context, dropped):
            await self.remove(context, dropped)
        present = await self._present(context, wanted)
        if missing := [each for each in wanted if each not in present]:
            await self.add(context, missing)
        context.data[self.key] = [list(each) for each in wanted]

    async def clear(self, context: StageContext) -> None:
        """Remove the resource's members."""
        if present := await self._present(context, await self._owned(context, context.desired)):
            await self.remove(context, present)

    async def observed(self, context: StageContext) -> JsonMap:
        """Return the property with only its items that are present, or nothing if all are."""
        items = self.items(context.desired)
        found = [
            item
            for item in items
            if await self._present(context, await self._resolvable(context, context.desired, item))
        ]
        return {} if found == items else {self.key: found}


class MemberSetResource(SettingResource):
    """A resource that is nothing but some members of a set."""

    members: ClassVar[MemberSet]

    async def new_id(self, context: StageContext) -> str:
        await self.members.refuse_taken(context)
        return context.call.token

    async def apply(self, context: StageContext) -> None:
        await self.members.sync(context)

    async def clear(self, context: StageContext) -> None:
        await self.members.clear(context)

    async def observe(self, context: StageContext) -> None:
        """Report the missing members as drift."""
        context.notes.observed = await self.members.observed(context)
