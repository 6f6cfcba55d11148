"""Reads a stack from Heat with GET requests only, and converts it to the data that an adopt request takes.

Heat's own export route is off by default, so it is not used here.
"""

import json
from collections.abc import Mapping
from functools import cache, cached_property
from typing import Final

from stoker_cli.client.api import ApiClient, StackRef, quote_segment
from stoker_cli.client.errors import ClientError
from stoker_cli.client.heat_export.stacks import Node, walk
from stoker_hot.schema import Attribute
from stoker_hot.values import JsonMap
from stoker_resources.registry import load_catalog

PARAMETER_SECTIONS: Final = ("parameters", "parameter_defaults")
_STATE_ATTRIBUTES: Final = ("value", "output", "private_key", "data", "removed_rsrc_list", "SecretAccessKey")
"""The attributes that reveal state which only Heat stores. Heat returns null for one that a type lacks."""
_ADMIN_FIELDS: Final = (
    "OS-EXT-SRV-ATTR:",
    "host_status",
    "provider:",
    "binding:",
    "os-vol-host",
    "os-vol-mig",
)
"""The beginnings of the fields that a service shows to an admin, and that a stack's users must not see."""
_MAX_MAPPINGS: Final = 20

_catalog = cache(load_catalog)


def require_importable(fields: JsonMap) -> None:
    """Raise if a stack is nested, or its status does not allow an import."""
    name, state = fields["stack_name"], fields["stack_status"]
    if fields.get("parent"):
        raise ClientError(f'"{name}" is a nested stack', f"Import its root; its parent is {fields['parent']}")
    if not state.endswith("_COMPLETE") or state.startswith(("DELETE", "SUSPEND", "INIT")):
        raise ClientError(f'in Heat, "{name}" is {state}', "Finish, repair or resume it there first.")


class HeatExport:
    """A stack's definition and resources. Hidden values are masked until `hidden_values.fill` has run."""

    def __init__(self, heat: ApiClient, stack: StackRef) -> None:
        self.heat, self.stack = heat, stack
        environment = heat.get(f"{stack.url}/environment")
        self.definition: JsonMap = {
            "template": heat.get(f"{stack.url}/template"),
            "files": heat.get(f"{stack.url}/files"),
            "environment": {
                key: environment.get(key) or {} for key in (*PARAMETER_SECTIONS, "resource_registry")
            },
        }
        self.resources: JsonMap = {}
        self.tree: list[Node] = []
        self.shown: dict[str, JsonMap] = {}
        """The attributes that Heat showed for each resource, by path."""
        self.stateful: set[str] = set()
        """The paths of the resources that have a cloud object or a stored value."""

    @cached_property
    def text(self) -> str:
        """The templates and files as one text, to search for a name."""
        return json.dumps([self.definition["template"], self.definition["files"]])

    def read_resources(self, tree: list[Node]) -> None:
        """Read each resource of the tree, or raise if one is not complete."""
        for node in walk(tree):
            state = node.listed["resource_status"]
            if not state.endswith("_COMPLETE") or state.startswith(("INIT", "DELETE")):
                raise ClientError(f'in Heat, the resource "{node.path}" is {state}', "Repair it there first.")
        self.tree, self.resources = tree, self._entries(tree)

    def _entries(self, nodes: list[Node]) -> JsonMap:
        return {node.listed["resource_name"]: self._entry(node) for node in nodes}

    def _entry(self, node: Node) -> JsonMap:
        """Return one resource's entry, with the resources of its nested stack if it has one."""
        listed, kind = node.listed, self.resolved_type(node)
        schema = _catalog().get(kind)
        is_cloud_type = node.members is None and (schema is None or "show" in schema.attributes)
        wanted = self._wanted(schema.attributes) if schema and is_cloud_type else []
        state = [name for name in _STATE_ATTRIBUTES if schema is None or name in schema.attributes]
        url = f"{node.stack.url}/resources/{quote_segment(listed['resource_name'])}"
        resource = self.heat.get(url, with_attr=sorted({*state, *wanted}))["resource"]
        shown = self.shown[node.path] = resource.get("attributes") or {}
        entry = {
            "name": listed["resource_name"],
            "type": listed["resource_type"],
            "resource_id": listed["physical_resource_id"] or None,
            "action": listed["resource_status"].removesuffix("_COMPLETE"),
            "status": "COMPLETE",
        }
        if node.members is not None:
            removed = ",".join(shown.get("removed_rsrc_list") or ())
            return entry | {
                "resource_data": {"name_blacklist": removed},
                "resources": self._entries(node.members),
            }
        entry["resource_data"] = _stored_values(kind, shown)
        if is_cloud_type:
            entry["attributes"] = _attributes(shown, wanted if schema else list(shown))
        if is_cloud_type or entry["resource_data"]:
            self.stateful.add(node.path)
        return entry

    def _wanted(self, attributes: Mapping[str, Attribute]) -> list[str]:
        """Return the attributes to ask for. One that is costly to read is asked for only if it is used."""
        return [
            name
            for name, attribute in attributes.items()
            if name != "show" and (not attribute.on_request or name in self.text)
        ]

    def resolved_type(self, node: Node) -> str:
        """Return a resource's type after the plain and the wildcard mappings of the stack's registry."""
        name: str = node.listed["resource_type"]
        registry = self.definition["environment"]["resource_registry"]
        for _ in range(_MAX_MAPPINGS):
            targets = [registry.get(name)] + [
                target.removesuffix("*") + name.removeprefix(key[:-1])
                for key, target in registry.items()
                if key.endswith("*") and name.startswith(key[:-1]) and isinstance(target, str)
            ]
            if (mapped := next((each for each in targets if isinstance(each, str)), name)) == name:
                break
            name = mapped
        return name


def _stored_values(kind: str, shown: JsonMap) -> JsonMap:
    """Return the `resource_data` that a resource's attributes reveal."""
    data = {key: shown[key] for key in ("value", "private_key", "data") if shown.get(key) is not None}
    if shown.get("output") is not None:
        data.setdefault("value", shown["output"])
    if shown.get("SecretAccessKey"):
        data["secret_key"] = shown["SecretAccessKey"]
    if "output_values" in shown:
        data["output_values"] = shown["output_values"]
    if kind == "OS::Heat::SwiftSignalHandle" and shown.get("endpoint"):
        data["endpoint"] = shown["endpoint"]
    return data


def _attributes(shown: JsonMap, names: list[str]) -> JsonMap:
    """Return the attributes that stand for an object until Stoker has credentials to read it."""
    left_out = (*_ADMIN_FIELDS, "os_collect_config")  # That one holds a guest's credentials for Heat.
    whole = shown["show"] if isinstance(shown.get("show"), dict) else shown
    body = {key: value for key, value in whole.items() if not key.startswith(left_out)}
    # Heat adds the attributes that were asked for to the object, and a secret among them must not stay there.
    body = {key: value for key, value in body.items() if key not in ("private_key", "decrypted_payload")}
    return {name: shown.get(name) for name in names if not name.startswith(left_out)} | {"show": body}
