"""The `OS::Heat::DeployedServer` type, and the agent settings that any server type can use.

A plug-in's server supports software deployments if its guest runs os-collect-config with
`collector_settings`.
"""

from stoker_hot.schema import Attribute, Property, TypeSchema
from stoker_hot.values import JsonMap
from stoker_resources.contract import Call, Done, ResourceType, Step
from stoker_resources.naming import is_generated_name, physical_name


def collector_settings(call: Call, server: str) -> JsonMap:
    """Return the os-collect-config settings with which a guest fetches its deployments.

    `server` is the value that deployments have in their `server` property, normally the physical id. The
    settings name one collector, so the agent polls only Stoker.
    """
    return settings_for_url(call.host.metadata_url(call, server))


def settings_for_url(metadata_url: str) -> JsonMap:
    """Return the os-collect-config settings that poll one URL."""
    return {"collectors": ["request"], "request": {"metadata_url": metadata_url}}


class DeployedServer(ResourceType):
    """An existing machine that Stoker does not manage, but can deploy software to."""

    schema = TypeSchema(
        "OS::Heat::DeployedServer",
        "Stands for an existing machine, and gives it a signed URL from which to fetch its deployments.",
        properties={
            "name": Property("string", "The server's name.", on_change="in_place"),
            "metadata": Property("map", "Any labels; they are only stored.", on_change="in_place"),
            "software_config_transport": Property(
                "string",
                "Accepted so that existing templates load; the agent always polls the signed URL.",
                default="POLL_SERVER_CFN",
                on_change="in_place",
                constraints=[
                    {
                        "allowed_values": [
                            "POLL_SERVER_CFN",
                            "POLL_SERVER_HEAT",
                            "POLL_TEMP_URL",
                            "ZAQAR_MESSAGE",
                        ]
                    }
                ],
            ),
            "deployment_swift_data": Property(
                "map", "Accepted so that existing templates load; it has no effect.", on_change="in_place"
            ),
        },
        attributes={
            "name": Attribute("string", "The server's name."),
            "os_collect_config": Attribute("map", "The settings for the machine's os-collect-config."),
            "metadata_url": Attribute("string", "The signed URL that lists its deployments."),
        },
        holds_data="persistent",
    )

    async def create(self, call: Call) -> Step:
        server = call.physical_id or call.token
        settings = collector_settings(call, server)
        stored_name = call.attributes.get("name")
        default_name = stored_name if is_generated_name(call, stored_name) else physical_name(call)
        attributes = {
            "name": call.properties.get("name") or default_name,
            "os_collect_config": settings,
            "metadata_url": settings["request"]["metadata_url"],
        }
        return Done(server, attributes)

    update = adopt = create
