"""The `OS::Nova::KeyPair` type. A key pair's name is its id, and it has no field for a create token."""

from typing import ClassVar

from stoker_hot.schema import Attribute
from stoker_hot.values import JsonMap
from stoker_openstack.apis import KEY_PAIR, USER
from stoker_openstack.link_resource import DELETE_LINK, LinkResource
from stoker_openstack.schema_helpers import immutable, one_of, schema
from stoker_openstack.stages import Plans, Stage, StageContext
from stoker_resources.contract import Gone


class KeyPair(LinkResource):
    """A Nova key pair.

    The resource's data holds the `private_key`, and Nova's numeric id as `serial`.
    """

    plans: ClassVar[Plans] = {
        **LinkResource.plans,
        "prepare_replace": (DELETE_LINK,),
        "undo_prepare": (Stage("restore", stored_as="restore"),),
    }
    schema = schema(
        "OS::Nova::KeyPair",
        "A key that may log in to servers. It belongs to a user, not to the project.",
        {
            "name": immutable("string", "Its name.", {"length": {"min": 1, "max": 255}}, required=True),
            "public_key": immutable("string", "The public key; without one, Nova generates a pair."),
            "save_private_key": immutable(
                "boolean", "Whether a generated private key is kept.", default=False
            ),
            "type": immutable("string", "The kind of key.", one_of("ssh", "x509")),
            "user": immutable("string", "The user who owns it, if not the stack's; for administrators."),
        },
        {
            "public_key": Attribute("string", "The public key."),
            "private_key": Attribute(
                "string", "The private key, if it was generated and kept.", sensitive=True
            ),
        },
        prepares_replacement=True,
        holds_data="persistent",
    )

    async def _owner_fields(self, context: StageContext) -> JsonMap:
        """Return the `user_id` field, if the key pair belongs to another user."""
        return (
            {"user_id": await context.cloud.resolve_id(USER, context.desired["user"])}
            if context.desired.get("user")
            else {}
        )

    async def find_link(self, context: StageContext) -> JsonMap | None:
        return await context.cloud.get_or_none(
            KEY_PAIR, context.physical_id or context.desired["name"], **await self._owner_fields(context)
        )

    async def _create(self, context: StageContext, public_key: str | None) -> JsonMap:
        owner = await self._owner_fields(context)
        fields = {
            "name": context.desired["name"],
            "public_key": public_key,
            "type": context.desired.get("type"),
        }
        created = await context.cloud.create(
            KEY_PAIR, {key: value for key, value in fields.items() if value} | owner
        )
        context.physical_id = created["name"]
        context.data.pop("serial", None)
        return created

    async def create_link(self, context: StageContext) -> None:
        """Create the key pair.

        One from an earlier request is deleted first, since its private key is lost.
        """
        if context.call.attempt > 1 or context.notes.create_requested:
            await self.delete_link(context)  # An earlier response, and any private key in it, was lost.
        else:
            context.notes.create_requested = True
        created = await self._create(context, context.desired.get("public_key"))
        context.data["private_key"] = (
            created.get("private_key", "") if context.desired["save_private_key"] else ""
        )

    async def delete_link(self, context: StageContext) -> None:
        """Delete the key pair, unless it is a replacement with the same name, which has another serial."""
        actual = await self.find_link(context)
        if actual and context.data.get("serial", actual["id"]) == actual["id"]:
            await context.cloud.delete(KEY_PAIR, actual["name"], **await self._owner_fields(context))

    async def restore(self, context: StageContext) -> None:
        """Create the key pair again from its stored public key, in a rollback."""
        await context.cloud.delete(KEY_PAIR, context.physical_id, **await self._owner_fields(context))
        await self._create(context, context.call.attributes["public_key"])

    async def observe(self, context: StageContext) -> None:
        """Raise `Gone` if the key pair does not exist."""
        if not await self.find_link(context):
            raise Gone(f"The key pair {context.physical_id} no longer exists.")

    async def attributes(self, context: StageContext) -> JsonMap:
        actual = await context.cloud.get(KEY_PAIR, context.physical_id, **await self._owner_fields(context))
        context.data.setdefault("serial", actual["id"])
        return {
            "public_key": actual["public_key"],
            "private_key": context.data.get("private_key", ""),
            "show": actual,
        }
