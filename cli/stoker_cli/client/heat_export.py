"""Reads a stack from Heat with GET requests alone, and writes it as the export that an adopt takes.

Heat's own export route is off by default, so it is asked only for the hidden values that the others mask.
"""

import re
from urllib.parse import unquote

from stoker_cli.client.api import Api, StackRef, segment
from stoker_cli.client.errors import ClientError, Refused
from stoker_hot.values import MASK, JsonMap

_SECTIONS = ("parameters", "parameter_defaults")
_ASKED = ["value", "output", "private_key", "data", "removed_rsrc_list"]
"""The attributes that show what Heat alone stores; a type that lacks one gives null."""


def describe(heat: Api, stack: StackRef) -> JsonMap:
    shown: JsonMap = heat.get(stack.url, resolve_outputs=False)["stack"]
    state = shown["stack_status"]
    if shown.get("parent"):
        raise ClientError(
            f'"{stack.name}" is a nested stack', f"Import its root; its parent is {shown['parent']}"
        )
    if not state.endswith("_COMPLETE") or state.startswith(("DELETE", "SUSPEND", "INIT")):
        raise ClientError(
            f'in Heat, "{stack.name}" is {state}', "Finish, repair or resume it there first, then import it."
        )
    return shown


def export(heat: Api, stack: StackRef, given: JsonMap) -> JsonMap:
    environment = heat.get(f"{stack.url}/environment")
    kept = {key: environment.get(key) or {} for key in (*_SECTIONS, "resource_registry")}
    _unmask(heat, stack, kept, given)
    return {
        "template": heat.get(f"{stack.url}/template"),
        "files": heat.get(f"{stack.url}/files"),
        "environment": kept,
        "resources": _resources(heat, stack),
    }


def _unmask(heat: Api, stack: StackRef, environment: JsonMap, given: JsonMap) -> None:
    masked = [
        (section, name)
        for section in _SECTIONS
        for name, value in environment[section].items()
        if value == MASK
    ]
    if missing := sorted({name for _, name in masked} - given.keys()):
        try:
            plain = heat.get(f"{stack.url}/export")["environment"]
        except Refused:
            options = " ".join(f"-P {name}=..." for name in missing)
            raise ClientError(
                f"Heat hides the value of {', '.join(missing)}, and its export route is off",
                f"Give them: {options}",
            ) from None
    for section, name in masked:
        environment[section][name] = given[name] if name in given else plain[section][name]
    if strangers := sorted(given.keys() - {name for _, name in masked}):
        raise ClientError(
            f"-P is only for values that Heat hides, and it does not hide {', '.join(strangers)}"
        )


def _resources(heat: Api, stack: StackRef) -> JsonMap:
    """Oldest first, which is the order in which a scaling group drops its members."""
    listed = heat.get(f"{stack.url}/resources")["resources"]
    listed.sort(key=lambda one: (one.get("creation_time") or "", one["resource_name"]))
    return {one["resource_name"]: _resource(heat, stack, one) for one in listed}


def _resource(heat: Api, stack: StackRef, listed: JsonMap) -> JsonMap:
    name, state = listed["resource_name"], listed["resource_status"]
    if not state.endswith("_COMPLETE") or state.startswith(("INIT", "DELETE")):
        raise ClientError(
            f'in Heat, the resource "{name}" of {stack.name} is {state}', "Repair it there first."
        )
    url = f"{stack.url}/resources/{segment(name)}"
    attributes = heat.get(url, with_attr=_ASKED)["resource"].get("attributes") or {}
    entry = {
        "name": name,
        "type": listed["resource_type"],
        "resource_id": listed["physical_resource_id"] or None,
        "action": state.removesuffix("_COMPLETE"),
        "status": "COMPLETE",
    }
    if nested := _nested(listed):
        removed = ",".join(attributes.get("removed_rsrc_list") or ())
        return entry | {"resource_data": {"name_blacklist": removed}, "resources": _resources(heat, nested)}
    data = {
        key: attributes[key] for key in ("value", "private_key", "data") if attributes.get(key) is not None
    }
    if attributes.get("output") is not None:
        data.setdefault("value", attributes["output"])
    if "output_values" in attributes:
        data["output_values"] = attributes["output_values"]
    return entry | {"resource_data": data}


def _nested(listed: JsonMap) -> StackRef | None:
    """Only the link's path is used, so the token goes to no other host than the one that was given."""
    for link in listed["links"]:
        if link["rel"] == "nested" and (found := re.search(r"/stacks/([^/]+)/([^/]+)$", link["href"])):
            return StackRef(unquote(found[1]), found[2])
    return None
