"""The base class of every type that is one object in a REST collection."""

from collections.abc import Sequence
from typing import ClassVar

from stoker_hot.values import Json, JsonMap
from stoker_openstack.auth import CloudNotConfigured
from stoker_openstack.errors import CloudObjectNotFound, CloudOutcomeUnknown
from stoker_openstack.field_mapping import ApiField, FieldMapping, from_api, includes, to_api
from stoker_openstack.kinds import ObjectKind
from stoker_openstack.stages import (
    OBSERVE,
    NotReady,
    Plans,
    Stage,
    StageContext,
    StagedResource,
    build_context,
)
from stoker_resources.contract import ActionFailed, Call, Gone, NeedsReplacement
from stoker_resources.naming import physical_name

CREATE_OBJECT = Stage("create_object", stored_as="make")
WAIT_READY = Stage("wait_ready", stored_as="settle")
CONFIGURE = Stage("configure", stored_as="furnish")
CHECK_UPDATABLE = Stage("check_updatable", stored_as="check_alive")
UPDATE_OBJECT = Stage("update_object", stored_as="amend")
DELETE_OBJECT = Stage("delete_object", stored_as="remove")
WAIT_DELETED = Stage("wait_deleted", stored_as="vanish")


class RestResource(StagedResource):
    """A resource with the usual create, update, delete and read of one cloud object.

    A subclass sets `kind` and `schema`, implements `find_marked` and `send_create`, and overrides only what
    is special about it.
    """

    kind: ClassVar[ObjectKind]
    fields: ClassVar[FieldMapping] = {}
    reset_values: ClassVar[JsonMap] = {}
    """The value to send for each property that an update removes.

    Of the properties not listed, a list is emptied, and any other keeps its value in the cloud.
    """
    lists_kept_when_unset: ClassVar[Sequence[str]] = ()
    """The list properties that keep their value in the cloud when an update removes them."""
    max_generated_name_length: ClassVar[int] = 255
    status_field: ClassVar[str] = "status"
    busy_statuses: ClassVar[Sequence[str]] = ("BUILD",)
    """The statuses in which the service is still working on the object."""
    failed_statuses: ClassVar[Sequence[str]] = ("ERROR",)
    """The statuses from which the object does not recover."""

    plans: ClassVar[Plans] = {
        "create": (CREATE_OBJECT, WAIT_READY, CONFIGURE),
        "update": (CHECK_UPDATABLE, UPDATE_OBJECT, WAIT_READY, CONFIGURE),
        "delete": (DELETE_OBJECT, WAIT_DELETED),
        "read": (OBSERVE,),
    }

    async def collection(self, context: StageContext) -> ObjectKind:
        """Return the object's collection. Override this if the path depends on a parent object."""
        return self.kind

    async def find_marked(self, context: StageContext) -> list[str]:
        """Return the ids of the objects that carry this generation's create token."""
        raise NotImplementedError

    async def request_body(self, context: StageContext, values: JsonMap) -> JsonMap:
        """Return the API fields for `values`, which are some or all of the desired properties."""
        return dict(await to_api(context.cloud, self.fields, values))

    async def send_create(self, context: StageContext, body: JsonMap) -> JsonMap:
        """Add the create token to the body, create the object, and return it."""
        raise NotImplementedError

    async def configure(self, context: StageContext) -> None:
        """Apply the settings that the service takes only in separate requests."""

    def object_name(self, context: StageContext) -> str:
        """Return the `name` property, or a generated name that fits the service's limit."""
        stem, _, suffix = physical_name(context.call).rpartition("-")
        return str(
            context.desired.get("name")
            or f"{stem[: self.max_generated_name_length - len(suffix) - 1]}-{suffix}"
        )

    async def find(self, call: Call) -> Sequence[str]:
        try:
            return await self.find_marked(await build_context(call))
        except CloudNotConfigured:
            if await call.host.credentials(call):
                raise
            return ()  # Otherwise a stack that failed for lack of a cloud could never be deleted.

    async def fetch(self, context: StageContext) -> JsonMap:
        """Return the object from the cloud, or raise `Gone`."""
        try:
            return await context.cloud.get(await self.collection(context), context.physical_id)
        except CloudObjectNotFound:
            raise Gone(f"The {self.kind.label} {context.physical_id} no longer exists.") from None

    async def fetch_healthy(self, context: StageContext) -> JsonMap:
        """Return the object, or raise `Gone` if it is missing or has failed, so that the next update replaces
        it.
        """
        actual = await self.fetch(context)
        try:
            self.raise_if_failed(actual)
        except ActionFailed as error:
            raise Gone(str(error)) from None
        return actual

    async def create_object(self, context: StageContext) -> None:
        """Create the object, unless an earlier request of this action has."""
        if not context.physical_id and context.resumed:
            context.physical_id = next(iter(await self.find_marked(context)), "")
        if context.physical_id:
            return
        named = {"name": self.object_name(context)} if "name" in self.schema.properties else {}
        body = await self.request_body(context, context.desired | named)
        try:
            context.physical_id = (await self.send_create(context, body))["id"]
        except CloudOutcomeUnknown as error:
            # End the attempt, with no back-off inside it, so that Stoker sweeps for a late duplicate.
            raise ActionFailed(str(error), retry=True) from None

    async def wait_ready(self, context: StageContext) -> None:
        """Wait until the object is no longer busy."""
        self.check_ready(await self.fetch(context))

    def check_ready(self, actual: JsonMap) -> None:
        """Raise `ActionFailed` if the object has failed, and `NotReady` if it is busy."""
        self.raise_if_failed(actual)
        if actual.get(self.status_field) in self.busy_statuses:
            raise NotReady

    def raise_if_failed(self, actual: JsonMap) -> None:
        """Raise `ActionFailed`, with the service's reason, if the object is in a failed status."""
        if (status := actual.get(self.status_field)) in self.failed_statuses:
            cause = actual.get("fault", {}).get("message")
            raise ActionFailed(
                f"The {self.kind.label} is in status {status}" + (f": {cause}" if cause else ".")
            )

    async def check_updatable(self, context: StageContext) -> None:
        """Wait while the object is busy, and ask for a replacement if it has failed."""
        status = (await self.fetch(context)).get(self.status_field)
        if status in self.failed_statuses:
            raise NeedsReplacement
        if status in self.busy_statuses:
            raise NotReady

    async def update_object(self, context: StageContext) -> None:
        """Send the changed properties, and reset those that the template no longer sets."""
        changed = [key for key in self.schema.properties if context.changed(key)]
        body = await self.request_body(
            context, {key: context.desired[key] for key in changed if key in context.desired}
        )
        for key in changed:
            field = self.fields.get(key, ApiField(key))
            if field is None or field.name in body:
                continue
            if key in self.reset_values:
                body[field.name] = self.reset_values[key]
            elif self.schema.properties[key].kind == "list" and key not in self.lists_kept_when_unset:
                body[field.name] = []
        if "name" in changed:
            body["name"] = self.object_name(context)
        if body := await self.adjust_update_body(context, body):
            await context.cloud.update(await self.collection(context), context.physical_id, body)

    async def adjust_update_body(self, context: StageContext, body: JsonMap) -> JsonMap:
        """Return the body of an update request, with any changes that the service needs."""
        return body

    async def delete_object(self, context: StageContext) -> None:
        """Request the object's deletion."""
        try:
            await context.cloud.delete(await self.collection(context), context.physical_id)
        except CloudObjectNotFound:
            return  # The parent object is gone.

    async def wait_deleted(self, context: StageContext) -> None:
        """Wait until the object is gone, for services that delete asynchronously."""

    async def observe(self, context: StageContext) -> None:
        """Record the actual values of the properties that can be updated in place.

        Other properties are left out, so that repairing drift never replaces a healthy object.
        """
        actual = await self.fetch_healthy(context)
        observed: JsonMap = {}
        context.notes.observed = observed
        for key, value in context.desired.items():
            declared, field = self.schema.properties.get(key), self.fields.get(key, ApiField(key))
            if declared and declared.on_change == "in_place" and field and field.name in actual:
                matches = await self.matches_desired(context, key, actual[field.name])
                observed[key] = value if matches else from_api(self.fields, declared, actual[field.name], key)
        observed.update(await self.observe_extra(context, actual))

    async def matches_desired(self, context: StageContext, key: str, actual: Json) -> bool:
        """Return whether the cloud's value satisfies the desired value of the property `key`."""
        if key == "name" and not context.desired[key]:
            return True
        try:
            requested = await to_api(context.cloud, self.fields, context.desired[key], key)
        except CloudObjectNotFound:
            return True  # A name that no longer resolves says nothing about this object.
        return includes(actual, requested)

    async def observe_extra(self, context: StageContext, actual: JsonMap) -> JsonMap:
        """Return the observed properties that are not plain fields of the object."""
        return {}

    async def attributes(self, context: StageContext) -> JsonMap:
        actual = await self.fetch(context)
        plain = {key: actual.get(key) for key in self.schema.attributes}
        return plain | {"show": actual} | await self.derived_attributes(context, actual)

    async def derived_attributes(self, context: StageContext, actual: JsonMap) -> JsonMap:
        """Return the attributes that are not plain fields of the object."""
        return {}
