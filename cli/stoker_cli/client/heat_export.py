"""Reads a stack from Heat with GET requests only, and converts it to the data that an adopt request takes.

Heat's own export route is off by default, so it is used only for hidden values, which the other routes mask.
"""

import re
from urllib.parse import unquote

from stoker_cli.client.api import ApiClient, StackRef, quote_segment
from stoker_cli.client.errors import ClientError, ErrorResponse
from stoker_hot.values import MASK, JsonMap

_PARAMETER_SECTIONS = ("parameters", "parameter_defaults")
_STATE_ATTRIBUTES = ["value", "output", "private_key", "data", "removed_rsrc_list"]
"""The attributes that reveal state which only Heat stores. Heat returns null for one that a type lacks."""


def get_importable_stack(heat: ApiClient, stack: StackRef) -> JsonMap:
    """Return a stack's details, or raise if it is nested or its status does not allow an import."""
    fields: JsonMap = heat.get(stack.url, resolve_outputs=False)["stack"]
    state = fields["stack_status"]
    if fields.get("parent"):
        raise ClientError(
            f'"{stack.name}" is a nested stack', f"Import its root; its parent is {fields['parent']}"
        )
    if not state.endswith("_COMPLETE") or state.startswith(("DELETE", "SUSPEND", "INIT")):
        raise ClientError(
            f'in Heat, "{stack.name}" is {state}', "Finish, repair or resume it there first, then import it."
        )
    return fields


def export_stack(heat: ApiClient, stack: StackRef, hidden_values: JsonMap) -> JsonMap:
    """Return the stack as `adopt_stack_data`. `hidden_values` are the parameters given with -P."""
    environment = heat.get(f"{stack.url}/environment")
    exported_environment = {
        key: environment.get(key) or {} for key in (*_PARAMETER_SECTIONS, "resource_registry")
    }
    _fill_hidden_values(heat, stack, exported_environment, hidden_values)
    return {
        "template": heat.get(f"{stack.url}/template"),
        "files": heat.get(f"{stack.url}/files"),
        "environment": exported_environment,
        "resources": _export_resources(heat, stack),
    }


def _fill_hidden_values(
    heat: ApiClient, stack: StackRef, environment: JsonMap, hidden_values: JsonMap
) -> None:
    """Replace each masked value in `environment`, from `hidden_values` or else from Heat's export route."""
    masked = [
        (section, name)
        for section in _PARAMETER_SECTIONS
        for name, value in environment[section].items()
        if value == MASK
    ]
    if missing := sorted({name for _, name in masked} - hidden_values.keys()):
        try:
            unmasked = heat.get(f"{stack.url}/export")["environment"]
        except ErrorResponse:
            options = " ".join(f"-P {name}=..." for name in missing)
            raise ClientError(
                f"Heat hides the value of {', '.join(missing)}, and its export route is off",
                f"Give them: {options}",
            ) from None
    for section, name in masked:
        environment[section][name] = hidden_values[name] if name in hidden_values else unmasked[section][name]
    if not_hidden := sorted(hidden_values.keys() - {name for _, name in masked}):
        raise ClientError(
            f"-P is only for values that Heat hides, and it does not hide {', '.join(not_hidden)}"
        )


def _export_resources(heat: ApiClient, stack: StackRef) -> JsonMap:
    """Return a stack's resources by name, oldest first, which is the order in which a group shrinks."""
    listed = heat.get(f"{stack.url}/resources")["resources"]
    listed.sort(key=lambda resource: (resource.get("creation_time") or "", resource["resource_name"]))
    return {resource["resource_name"]: _export_resource(heat, stack, resource) for resource in listed}


def _export_resource(heat: ApiClient, stack: StackRef, listed: JsonMap) -> JsonMap:
    """Return one resource's entry, with the resources of its nested stack if it has one."""
    name, state = listed["resource_name"], listed["resource_status"]
    if not state.endswith("_COMPLETE") or state.startswith(("INIT", "DELETE")):
        raise ClientError(
            f'in Heat, the resource "{name}" of {stack.name} is {state}', "Repair it there first."
        )
    url = f"{stack.url}/resources/{quote_segment(name)}"
    attributes = heat.get(url, with_attr=_STATE_ATTRIBUTES)["resource"].get("attributes") or {}
    entry = {
        "name": name,
        "type": listed["resource_type"],
        "resource_id": listed["physical_resource_id"] or None,
        "action": state.removesuffix("_COMPLETE"),
        "status": "COMPLETE",
    }
    if nested := _nested_stack(listed):
        removed = ",".join(attributes.get("removed_rsrc_list") or ())
        return entry | {
            "resource_data": {"name_blacklist": removed},
            "resources": _export_resources(heat, nested),
        }
    data = {
        key: attributes[key] for key in ("value", "private_key", "data") if attributes.get(key) is not None
    }
    if attributes.get("output") is not None:
        data.setdefault("value", attributes["output"])
    if "output_values" in attributes:
        data["output_values"] = attributes["output_values"]
    return entry | {"resource_data": data}


def _nested_stack(listed: JsonMap) -> StackRef | None:
    """Return a resource's nested stack, or None.

    Only the link's path is used, so the token goes only to the host that the user named.
    """
    for link in listed["links"]:
        if link["rel"] == "nested" and (match := re.search(r"/stacks/([^/]+)/([^/]+)$", link["href"])):
            return StackRef(unquote(match[1]), match[2])
    return None
