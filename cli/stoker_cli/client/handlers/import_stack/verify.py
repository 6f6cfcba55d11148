"""Compares a copy in Stoker with the stack in Heat."""

import json
import re
from typing import Final

from stoker_cli.client.api import ApiClient, StackRef, response_json
from stoker_cli.client.errors import ClientError
from stoker_cli.client.heat_export.export import HeatExport
from stoker_cli.client.heat_export.stacks import Node, physical_ids
from stoker_hot.values import JsonMap

_MAX_NAMED: Final = 5
_HAS_URL: Final = re.compile(r"/signed/\w+/")


def some(names: list[str]) -> str:
    """Return the first few names, and how many more there are."""
    more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(names[:_MAX_NAMED]) + more


def require_same_objects(export: HeatExport, copy: list[Node]) -> None:
    """Raise unless both engines list the same resources, with the same objects."""
    theirs, ours = physical_ids(export.tree), physical_ids(copy)
    different = theirs.keys() ^ ours.keys()
    different |= {path for path in export.stateful if theirs[path] and theirs[path] != ours.get(path)}
    if different:
        raise ClientError(
            f"the copy does not have the same objects as Heat's stack: {some(sorted(different))}"
        )


def predicted_changes(api: ApiClient, stack: StackRef, definition: JsonMap | None = None) -> list[JsonMap]:
    """Return what an update to this definition, or else to the stored one, would change."""
    response = api.request("PUT" if definition else "PATCH", f"{stack.url}/preview", definition or {})
    preview = response_json(response)
    if preview["error"]:
        raise ClientError(f"the preview of an update fails: {preview['error']}")
    return [change for change in preview["changes"] if change["verdict"] != "unchanged"]


def describe(changes: list[JsonMap]) -> str:
    """Name some changes. A container is named only if nothing else changes."""
    named = [change for change in changes if not change["container"]] or changes
    return some([f"{change['path']} ({change['verdict'].replace('_', ' ')})" for change in named])


def require_empty_preview(api: ApiClient, stack: StackRef, export: HeatExport) -> list[str]:
    """Raise unless an update to Heat's own definition would change nothing, and return warnings.

    One change is allowed, because an update in Heat makes it too: a group that has scaled returns to the
    capacity in its template.
    """
    changes = predicted_changes(api, stack, export.definition)
    resized = [
        group["path"]
        for group in changes
        if group["resolved_type"].endswith("::AutoScalingGroup")
        and not group["differences"]
        and any(_is_resize(group, change) for change in changes)
    ]
    if unexplained := _not_caused_by(resized, changes):
        raise ClientError(f"the preview of the copy is not empty: {describe(unexplained)}")
    return [
        f"The group {path} has scaled, and the next update returns it to its desired capacity."
        for path in resized
    ]


def _is_resize(group: JsonMap, change: JsonMap) -> bool:
    return change["stack_id"] == group["physical_id"] and change["verdict"] in ("added", "deleted")


def _not_caused_by(groups: list[str], changes: list[JsonMap]) -> list[JsonMap]:
    """Return the changes that are not in these groups, around them, or in what depends on them."""
    causes, left = set(groups), changes
    while causes:
        around = {path[: dot.start()] for path in causes for dot in re.finditer(r"\.", path)} | causes
        inside = tuple(f"{path}." for path in causes)
        following = {
            change["path"]
            for change in left
            if change["path"].startswith(inside)
            or any(
                change["path"].removesuffix(change["name"]) + name in around for name in change["depends_on"]
            )
        }
        left = [change for change in left if change["path"] not in following | around]
        causes = following
    return left


def differences_to_report(export: HeatExport, theirs: JsonMap, ours: JsonMap) -> list[str]:
    """Return warnings about the values that differ in the copy. Both stacks are given with their outputs."""
    warnings = []
    values = {output["output_key"]: output["output_value"] for output in ours.get("outputs") or ()}
    changed = sorted(
        output["output_key"]
        for output in theirs.get("outputs") or ()
        if output["output_value"] != (value := values.get(output["output_key"]))
        and not _HAS_URL.search(json.dumps(value))
    )
    if changed:
        warnings.append(f"These outputs have another value than in Heat: {some(changed)}.")
    template, files = (json.dumps(export.definition[key]) for key in ("template", "files"))
    for key, parameters in (
        ("id", "OS::stack_id|AWS::StackId"),
        ("stack_name", "OS::stack_name|AWS::StackName"),
    ):
        if match := re.search(parameters, files + (template if theirs[key] != ours[key] else "")):
            warnings.append(
                f"A template reads {match[0]}, which has a new value. Existing objects keep the old one."
            )
    return warnings
