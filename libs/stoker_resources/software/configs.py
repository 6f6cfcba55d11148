"""The software config types. Each stores one immutable record, which deployments and servers read by id."""

from collections.abc import Iterator, Sequence

from stoker_hot.diagnostics.limits import MIB, memory_bytes
from stoker_hot.schema import Attribute, Property, TypeSchema
from stoker_hot.values import Json, JsonMap, has_unknown
from stoker_resources.contract import ActionFailed, Call, Done, Gone, ResourceType, Step
from stoker_resources.naming import physical_name
from stoker_resources.threads import compute_in_thread

CONFIG_RECORD = "config"
UNGROUPED = "Heat::Ungrouped"
COMPONENT = "component"
MAX_MIME_BYTES = 64 * MIB
"""A short list of parts can name one large config many times."""

_INPUT_OUTPUT_FIELDS = {
    "name": Property("string", "The name that the script knows it by.", required=True),
    "description": Property("string", "What it is for."),
    "type": Property(
        "string",
        "The type of its value.",
        default="String",
        constraints=[{"allowed_values": ["String", "Number", "CommaDelimitedList", "Json", "Boolean"]}],
    ),
}
_INPUT = {
    **_INPUT_OUTPUT_FIELDS,
    "default": Property("any", "Its value if the deployment gives none."),
    "replace_on_change": Property("boolean", "Whether a new value replaces the deployment.", default=False),
}
_OUTPUT = {
    **_INPUT_OUTPUT_FIELDS,
    "error_output": Property("boolean", "Whether the deployment fails if this is sent.", default=False),
}
_GROUP = Property("string", "The hook on the server that runs it, such as `script`.", default=UNGROUPED)
_INTERFACE = {
    "inputs": Property("list", "The values that it takes.", item=Property("map", fields=_INPUT)),
    "outputs": Property("list", "The values that it sends back.", item=Property("map", fields=_OUTPUT)),
    "options": Property("map", "Settings for the hook."),
}
_CONTENT = {"config": Attribute("any", "The content of the config.")}


class SoftwareConfig(ResourceType):
    """A config whose content is text, and the base class of the other config types."""

    schema = TypeSchema(
        "OS::Heat::SoftwareConfig",
        "A script or other text for a server, with its inputs and outputs. A deployment runs it.",
        properties={"group": _GROUP, "config": Property("string", "The text."), **_INTERFACE},
        attributes=_CONTENT,
        shares_properties=True,
        holds_data="none",
    )

    async def content(self, call: Call) -> Json:
        """Return the content to store."""
        return call.properties.get("config")

    def group(self, call: Call) -> str:
        """Return the name of the hook that runs the config on a server."""
        return str(call.properties.get("group", UNGROUPED))

    def attributes(self, content: Json) -> JsonMap:
        return {"config": content}

    async def create(self, call: Call) -> Step:
        config_id, content = call.physical_id or call.token, await self.content(call)
        body = {
            "name": physical_name(call),
            "group": self.group(call),
            "config": content,
            "inputs": [declared_input(each) for each in call.properties.get("inputs", [])],
            "outputs": call.properties.get("outputs", []),
            "options": call.properties.get("options"),
        }
        await call.host.put_record(call, CONFIG_RECORD, config_id, body)
        return Done(config_id, self.attributes(content))

    async def delete(self, call: Call) -> Step:
        await call.host.delete_record(call, CONFIG_RECORD, call.physical_id or call.token)
        return Done()

    async def find(self, call: Call) -> Sequence[str]:
        return [call.token] if await call.host.get_record(call, CONFIG_RECORD, call.token) else []

    async def read(self, call: Call) -> Step:
        record = await call.host.get_record(call, CONFIG_RECORD, call.physical_id or call.token)
        if record is None:
            raise Gone(f"the software config {call.physical_id} does not exist")
        return Done(attributes=self.attributes(record.get("config")))

    async def adopt(self, call: Call) -> Step:
        """Read the config, or store it if it is missing, as it is after an import from Heat."""
        try:
            return await self.read(call)
        except Gone:
            return await self.create(call)


def declared_input(declared: JsonMap) -> JsonMap:
    """Return an input as agents and clients expect it: with a type, and without nulls or a false flag."""
    kept = {k: v for k, v in declared.items() if v is not None and (v or k != "replace_on_change")}
    return {"type": "String", **kept}


class StructuredConfig(SoftwareConfig):
    """A config whose content is a map."""

    schema = TypeSchema(
        "OS::Heat::StructuredConfig",
        "A config whose content is a map. A structured deployment fills in each `get_input` in it.",
        properties={"group": _GROUP, "config": Property("map", "The content."), **_INTERFACE},
        attributes=_CONTENT,
        shares_properties=True,
        holds_data="none",
    )


def _component_problems(properties: JsonMap) -> Iterator[str]:
    """Yield a problem for each action that has more than one config."""
    configs = properties.get("configs")
    taken: set[str] = set()
    for config in configs if isinstance(configs, list) else ():
        if isinstance(config, dict) and not has_unknown(config.get("actions")):
            actions = set(config.get("actions") or ())
            for action in sorted(taken & actions):
                yield f"configs has more than one entry for the action {action}"
            taken |= actions


_NOT_EMPTY = [{"length": {"min": 1}}]
_COMPONENT_CONFIG = {
    "actions": Property(
        "list",
        "The actions of the deployment that run it.",
        default=["CREATE", "UPDATE"],
        item=Property("string"),
        constraints=_NOT_EMPTY,
    ),
    "config": Property("string", "The script or other text."),
    "tool": Property("string", "The hook on the server that runs it.", required=True),
}


class SoftwareComponent(SoftwareConfig):
    """A config that holds one script for each action of a deployment."""

    schema = TypeSchema(
        "OS::Heat::SoftwareComponent",
        "Several configs with shared inputs and outputs, each for its own actions of a deployment.",
        properties={
            "configs": Property(
                "list",
                "The configs; an action may have one at most.",
                required=True,
                item=Property("map", fields=_COMPONENT_CONFIG),
                constraints=_NOT_EMPTY,
            ),
            **_INTERFACE,
        },
        attributes={**_CONTENT, "configs": Attribute("list", "The configs.")},
        shares_properties=True,
        check=_component_problems,
        holds_data="none",
    )

    async def content(self, call: Call) -> Json:
        return {"configs": call.properties["configs"]}

    def group(self, call: Call) -> str:
        return COMPONENT

    def attributes(self, content: Json) -> JsonMap:
        return {"config": content, "configs": content.get("configs") if isinstance(content, dict) else None}


class CloudConfig(SoftwareConfig):
    """A config whose content is cloud-init's YAML."""

    schema = TypeSchema(
        "OS::Heat::CloudConfig",
        "Settings for cloud-init, to give to a server as its user data.",
        properties={"cloud_config": Property("map", "The settings; they are written out as YAML.")},
        attributes=_CONTENT,
        shares_properties=True,
        holds_data="none",
    )

    async def content(self, call: Call) -> Json:
        settings = call.properties.get("cloud_config", {})
        return "#cloud-config\n" + await compute_in_thread(call.project, lambda: _as_yaml(settings))


def _as_yaml(value: Json) -> str:
    import yaml

    try:
        return yaml.dump(value, Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper))
    except UnicodeEncodeError:  # The faster dumper refuses a lone surrogate.
        return yaml.safe_dump(value)


_PART = {
    "config": Property("string", "The part's text, or the id of a config that holds it.", required=True),
    "filename": Property("string", "A file name for the part."),
    "type": Property(
        "string",
        "`multipart` takes in each part of another MIME message.",
        default="text",
        constraints=[{"allowed_values": ["text", "multipart"]}],
    ),
    "subtype": Property("string", "What follows `text/` in its content type, such as `x-shellscript`."),
}


class MultipartMime(SoftwareConfig):
    """A config that joins texts and other configs into one MIME message."""

    schema = TypeSchema(
        "OS::Heat::MultipartMime",
        "Joins scripts and configs into one MIME message, the form in which cloud-init takes several.",
        properties={
            "group": _GROUP,
            "parts": Property("list", "The parts, in order.", default=[], item=Property("map", fields=_PART)),
        },
        attributes=_CONTENT,
        shares_properties=True,
        holds_data="none",
    )

    async def content(self, call: Call) -> Json:
        from stoker_resources.software.mime import assemble

        parts, size = [], 0
        for part in call.properties.get("parts", []):
            text = part.get("config", "")
            record = await call.host.get_record(call, CONFIG_RECORD, text) if _could_be_id(text) else None
            parts.append({**part, "config": text if record is None else record.get("config") or ""})
            if (size := size + memory_bytes(parts[-1]["config"])) > MAX_MIME_BYTES:
                raise ActionFailed(f"the parts are too large (the limit is {MAX_MIME_BYTES:,} bytes)")
        return await compute_in_thread(call.project, lambda: assemble(parts, boundary=f"=={call.token}=="))


def _could_be_id(text: str) -> bool:
    return len(text) == 36 and set(text) <= set("0123456789abcdef-")
