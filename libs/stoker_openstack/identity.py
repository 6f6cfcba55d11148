"""The ways in which an object is found after a crash between its create request and the next checkpoint."""

import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Protocol

from stoker_hot.values import Json, JsonMap
from stoker_openstack.errors import CloudObjectNotFound
from stoker_openstack.service import Collection
from stoker_openstack.stages import SaveProgress, StageContext
from stoker_resources.contract import ActionFailed
from stoker_resources.naming import is_generated_name

_MARK_PREFIXES = ("stoker:", "stoker-of:")
_TRAILING_MARKS = re.compile(r"(?:(?:^| )stoker(?:-of)?:[0-9a-f-]+){1,2}$")
_CLAIM = "cloud-object"
"""The kind of the records that say which create token an unmarked object belongs to."""


def has_token_mark(text: str | None) -> bool:
    """Return whether a text ends with the create token of any resource."""
    return _TRAILING_MARKS.search(text or "") is not None


class Creator(Protocol):
    """What an identity needs of a resource type."""

    async def locate(self, context: StageContext) -> Collection:
        """Return the object's collection."""

    async def create_body(self, context: StageContext) -> JsonMap:
        """Return the fields of the create request, without any mark."""


class Identity:
    """How a type tells its own object from all others."""

    async def find(self, creator: Creator, context: StageContext) -> list[str]:
        """Return the ids of the objects that were created for this generation."""
        raise NotImplementedError

    async def before_create(self, creator: Creator, context: StageContext) -> None:
        """Store what `find` will need."""

    async def claim(self, context: StageContext, identifier: str) -> bool:
        """Return whether this generation may keep an object that it has just created or found."""
        return True

    async def abandoned(self, creator: Creator, context: StageContext) -> list[str]:
        """Return the ids of the objects of a cancelled create that a later delete could not find."""
        return []

    async def after_delete(self, context: StageContext) -> None:
        """Remove what was stored for the object."""

    def mark(self, context: StageContext, body: JsonMap, *, creating: bool) -> JsonMap:
        """Return a request's fields with the mark: always in a create, and otherwise if it would be lost."""
        return body

    def unmark(self, context: StageContext, actual: JsonMap) -> JsonMap:
        """Return an object without its marks."""
        return actual


@dataclass(frozen=True)
class MarkInText(Identity):
    """The create token is at the end of a text field. The service is asked for the field's exact value."""

    field: str = "description"
    _: KW_ONLY
    max_length: int = 255
    """A longer text is cut to make room for the mark."""
    filtered: bool = True
    """False if the service cannot filter by the field, so that the whole collection must be listed."""
    lineage: bool = False
    """The mark that all generations share comes before the token."""

    def _requested(self, context: StageContext) -> Json:
        return context.desired.get("value_specs", {}).get(self.field) or context.desired.get(self.field)

    def _marked(self, context: StageContext, text: Json) -> str:
        if self.lineage:
            text = f"{(text or '')[:160]} {context.lineage_mark}".lstrip()
        mark = context.token_mark
        return f"{(text or '')[: self.max_length - len(mark) - 1]} {mark}".lstrip()

    async def find(self, creator: Creator, context: StageContext) -> list[str]:
        collection = await creator.locate(context)
        # By the time of a delete, an update may have changed the text that a duplicate was created with.
        may_be_outdated = context.call.verb == "delete" and context.physical_id
        exact = {self.field: self._marked(context, self._requested(context))}
        found = await context.cloud.list_if_offered(
            collection, **(exact if self.filtered and not may_be_outdated else {})
        )
        if self.lineage and not found:  # A move changes the lineage mark, but not the object's text.
            query = {"project_id": await context.cloud.project_id(), "fields": ["id", self.field]}
            found = await context.cloud.list_if_offered(collection, **query)
        return [
            collection.id_of(each)
            for each in found
            if (each.get(self.field) or "").endswith(context.token_mark)
        ]

    def mark(self, context: StageContext, body: JsonMap, *, creating: bool) -> JsonMap:
        if creating or self.field in body:
            return body | {self.field: self._marked(context, body.get(self.field))}
        return body

    def unmark(self, context: StageContext, actual: JsonMap) -> JsonMap:
        text, requested = actual.get(self.field), self._requested(context)
        if not isinstance(text, str):
            return actual
        is_as_requested = requested and text == self._marked(context, requested)
        return actual | {self.field: requested if is_as_requested else _TRAILING_MARKS.sub("", text)}


@dataclass(frozen=True)
class MarkInTags(Identity):
    """The create token is one of the object's tags, by which the service filters."""

    field: str = "tags"
    _: KW_ONLY
    filter: str = "tags"
    """The query parameter that selects by a tag."""
    lineage: bool = False
    """The mark that all generations share is a tag too."""

    async def find(self, creator: Creator, context: StageContext) -> list[str]:
        collection = await creator.locate(context)
        found = await context.cloud.list_if_offered(collection, **{self.filter: context.token_mark})
        return [collection.id_of(each) for each in found if context.token_mark in each.get(self.field, ())]

    def mark(self, context: StageContext, body: JsonMap, *, creating: bool) -> JsonMap:
        marks = [context.token_mark, context.lineage_mark] if self.lineage else [context.token_mark]
        if creating or self.field in body:
            return body | {self.field: [*(body.get(self.field) or ()), *marks]}
        return body

    def unmark(self, context: StageContext, actual: JsonMap) -> JsonMap:
        tags = actual.get(self.field) or ()
        return actual | {self.field: [tag for tag in tags if not tag.startswith(_MARK_PREFIXES)]}


@dataclass(frozen=True)
class MarkInMetadata(Identity):
    """The create token is the value of the key `stoker_token` in a map."""

    field: str = "metadata"
    _: KW_ONLY
    query: Callable[[JsonMap], JsonMap] | None = None
    """Takes the mark's key and value as a map, and returns the query that selects by them."""

    KEY = "stoker_token"

    async def find(self, creator: Creator, context: StageContext) -> list[str]:
        collection, token = await creator.locate(context), context.call.token
        query = self.query({self.KEY: token}) if self.query else {}
        found = await context.cloud.list_if_offered(collection, **query)
        return [
            collection.id_of(each) for each in found if (each.get(self.field) or {}).get(self.KEY) == token
        ]

    def mark(self, context: StageContext, body: JsonMap, *, creating: bool) -> JsonMap:
        if creating or self.field in body:
            return body | {self.field: (body.get(self.field) or {}) | {self.KEY: context.call.token}}
        return body

    def unmark(self, context: StageContext, actual: JsonMap) -> JsonMap:
        entries = actual.get(self.field) or {}
        return actual | {self.field: {key: value for key, value in entries.items() if key != self.KEY}}


class NewMatch(Identity):
    """For an object with no room for a mark: it has the requested `fields`, and did not exist before.

    A generated name holds the create token, and so is proof enough. Otherwise the create first stores the ids
    of the objects that match already. With no `fields`, every object below the parent matches.

    If the service allows only one match, pass `unique`, so that an existing one fails the create at once. If
    it allows several, they are interchangeable, and a record gives each to one generation. Pass
    `filtered=False` if the service refuses the fields as a query.
    """

    def __init__(self, *fields: str, unique: bool, filtered: bool = True) -> None:
        self.fields, self.unique, self.filtered = fields, unique, filtered

    def _is_name_generated(self, context: StageContext) -> bool:
        return "name" in self.fields and not context.desired.get("name")

    async def _matches(self, creator: Creator, context: StageContext) -> list[str]:
        collection, body = await creator.locate(context), await creator.create_body(context)
        wanted = {field: body[field] for field in self.fields if field in body}

        async def having(fields: JsonMap) -> list[JsonMap]:
            found = await context.cloud.list_if_offered(collection, **(fields if self.filtered else {}))
            return [each for each in found if all(each.get(key) == value for key, value in fields.items())]

        matches = await having(wanted)
        if not matches and self._is_name_generated(context):  # The resource may have moved since the create.
            others = await having({field: value for field, value in wanted.items() if field != "name"})
            matches = [each for each in others if is_generated_name(context.call, each.get("name"))]
        return [collection.id_of(each) for each in matches]

    async def _new_matches(self, creator: Creator, context: StageContext) -> list[str]:
        earlier = context.notes.earlier_ids or ()
        return [each for each in await self._matches(creator, context) if each not in earlier]

    async def find(self, creator: Creator, context: StageContext) -> list[str]:
        was_interrupted = (
            context.notes.earlier_ids is not None and context.call.attempt > context.notes.listed_in
        )
        if was_interrupted or self._is_name_generated(context):
            return await self._new_matches(creator, context)
        return []

    async def before_create(self, creator: Creator, context: StageContext) -> None:
        if context.notes.earlier_ids is not None or self._is_name_generated(context):
            return
        earlier = await self._matches(creator, context)
        if earlier and self.unique:
            label = (await creator.locate(context)).label
            raise ActionFailed(
                f"This {label} exists already, as {earlier[0]}, and this resource did not create it."
            )
        context.notes.earlier_ids, context.notes.listed_in = earlier, context.call.attempt
        raise SaveProgress

    async def claim(self, context: StageContext, identifier: str) -> bool:
        if self.unique or self._is_name_generated(context):
            return True
        call, mine = context.call, {"token": context.call.token}
        return bool(
            await call.host.update_record(call, _CLAIM, identifier, lambda held: held or mine) == mine
        )

    async def abandoned(self, creator: Creator, context: StageContext) -> list[str]:
        if context.notes.earlier_ids is None:
            return []
        try:
            return await self._new_matches(creator, context)
        except CloudObjectNotFound:
            return []

    async def after_delete(self, context: StageContext) -> None:
        if not self.unique:
            await context.call.host.delete_record(context.call, _CLAIM, context.physical_id)
