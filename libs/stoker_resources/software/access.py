"""The types that let `cfn-init` and `cfn-hup` read metadata with an access key.

They create nothing in a cloud. The API reads their rows when a guest calls `DescribeStackResource`, and a key
allows no other request.
"""

from stoker_hot.schema import Attribute, Property, TypeSchema
from stoker_resources.contract import Call, Done, ResourceType, Step
from stoker_resources.naming import derived_id, physical_name


class AccessPolicy(ResourceType):
    """A list of the resources that a user may describe."""

    schema = TypeSchema(
        "OS::Heat::AccessPolicy",
        "Limits an `AWS::IAM::User` to the metadata of some resources of its stack.",
        properties={"AllowedResources": Property("list", "The names of those resources.", required=True)},
        holds_data="none",
    )

    async def create(self, call: Call) -> Step:
        return Done()


class User(ResourceType):
    """The owner of access keys."""

    schema = TypeSchema(
        "AWS::IAM::User",
        "An owner of access keys, with which guests read the metadata of its stack's resources. It is not a "
        "Keystone user.",
        properties={
            "Policies": Property(
                "list", "The names of access policies in the same stack. All of them must allow a resource."
            ),
            "Path": Property("string", "Accepted so that existing templates load; it has no effect."),
            "Groups": Property("list", "Accepted so that existing templates load; it has no effect."),
            "LoginProfile": Property(
                "map",
                "Accepted so that existing templates load; the user cannot sign in.",
                fields={"Password": Property("string", sensitive=True, write_only=True)},
                write_only=True,
            ),
        },
        holds_data="none",
    )

    async def create(self, call: Call) -> Step:
        return Done(physical_name(call))


class AccessKey(ResourceType):
    """A key id, which is the physical id, with its secret."""

    schema = TypeSchema(
        "AWS::IAM::AccessKey",
        "A key with which `cfn-init` and `cfn-hup` read metadata. `Ref` and `get_resource` give its id.",
        properties={
            "UserName": Property("string", "Its user, from `Ref` or `get_resource`.", required=True),
            "Serial": Property("integer", "Changing it replaces the key."),
            "Status": Property(
                "string",
                "An inactive key is refused.",
                on_change="in_place",
                constraints=[{"allowed_values": ["Active", "Inactive"]}],
            ),
        },
        attributes={
            "UserName": Attribute("string", "Its user."),
            "SecretAccessKey": Attribute("string", "Its secret.", sensitive=True),
        },
        holds_data="persistent",
    )

    async def create(self, call: Call) -> Step:
        import secrets

        secret = call.data.get("secret_key") or secrets.token_hex(20)
        return Done(
            call.physical_id or derived_id(call.token).replace("-", ""),
            {"UserName": call.properties["UserName"], "SecretAccessKey": secret},
            {"secret_key": secret},
        )

    adopt = create
