"""Lists, reads and abandons stacks through the routes that Heat and Stoker share."""

import hashlib
import json
import re
import time
from collections.abc import Callable, Iterator
from typing import Final, NamedTuple
from urllib.parse import unquote

from stoker_cli.client.api import ApiClient, StackRef
from stoker_cli.client.errors import ClientError, ErrorResponse
from stoker_hot.values import Json, JsonMap

_PAGE_SIZE: Final = 200
_MAX_WAIT_SECONDS: Final = 1800
_STACK_URL: Final = re.compile(r"/([^/]+)/stacks/([^/]+)/([^/]+)$")


class Node(NamedTuple):
    """A resource as its stack lists it."""

    path: str
    stack: StackRef
    listed: JsonMap
    members: "list[Node] | None"
    """The resources of its nested stack, if it has one."""


def list_stacks(api: ApiClient, *, all_projects: bool = False, **filters: Json) -> list[JsonMap]:
    """Return the stacks of the client's project or of all projects, hidden ones too, oldest first."""
    query = {"limit": _PAGE_SIZE, "show_hidden": True, "sort_dir": "asc", **filters}
    query |= {"global_tenant": True} if all_projects else {"tenant": api.project}
    stacks: list[JsonMap] = []
    while True:
        try:
            page = api.get("/stacks", marker=stacks[-1]["id"] if stacks else None, **query)["stacks"]
        except ErrorResponse as error:
            # Heat's default policy denies the flag to everyone, and shows an admin all projects without it.
            if error.code == 403 and query.pop("global_tenant", False):
                continue
            raise
        stacks += page
        if len(page) < _PAGE_SIZE:
            return stacks


def ref_of(fields: JsonMap) -> StackRef:
    return StackRef(fields["stack_name"], fields["id"])


def project_of(fields: JsonMap) -> str:
    """Return the project of a listed or shown stack, from its link."""
    if not (match := _STACK_URL.search(fields["links"][0]["href"])):
        raise ClientError(f"the link of the stack {fields['id']} names no project")
    return unquote(match[1])


def show(api: ApiClient, stack: StackRef) -> JsonMap:
    """Return a stack's details, without its outputs."""
    fields: JsonMap = api.get(stack.url, resolve_outputs=False)["stack"]
    return fields


def find_live(api: ApiClient, name_or_id: str) -> JsonMap | None:
    """Return the details of a stack of the client's project, or None if there is none or it is deleted."""
    try:
        fields = show(api, api.find_stack(name_or_id))
    except ErrorResponse as error:
        if error.code != 404:
            raise
        return None
    if project_of(fields) != api.project:
        raise ClientError(f"the stack {name_or_id} at {api.url} belongs to another project")
    return None if fields["deletion_time"] else fields


def read_tree(api: ApiClient, stack: StackRef, prefix: str = "") -> list[Node]:
    """Return a stack's resources, oldest first, which is the order in which a group shrinks."""
    listed = api.get(f"{stack.url}/resources")["resources"]
    listed.sort(key=lambda resource: (resource.get("creation_time") or "", resource["resource_name"]))
    nodes = []
    for resource in listed:
        path, nested = prefix + resource["resource_name"], _nested_stack(resource)
        nodes.append(Node(path, stack, resource, nested and read_tree(api, nested, f"{path}.")))
    return nodes


def _nested_stack(listed: JsonMap) -> StackRef | None:
    """Return a resource's nested stack, or None.

    Only the link's path is used, so the token goes only to the host that the user named.
    """
    for link in listed["links"]:
        if link["rel"] == "nested" and (match := _STACK_URL.search(link["href"])):
            return StackRef(unquote(match[2]), match[3])
    return None


def walk(nodes: list[Node]) -> Iterator[Node]:
    """Yield the resources of a tree, at every depth."""
    for node in nodes:
        yield node
        yield from walk(node.members or [])


def physical_ids(tree: list[Node]) -> dict[str, str]:
    """Return the physical ids of a tree's resources, by path. Nested stacks and groups are left out."""
    return {
        node.path: node.listed["physical_resource_id"] or "" for node in walk(tree) if node.members is None
    }


def fingerprint(fields: JsonMap, tree: list[Node]) -> str:
    """Return a text that changes when a stack is updated, or when it gains, loses or replaces an object."""
    version = fields.get("revision") or fields["updated_time"]
    return hashlib.sha256(json.dumps([version, physical_ids(tree)], sort_keys=True).encode()).hexdigest()


def _wait(api: ApiClient, stack: StackRef, has_ended: Callable[[JsonMap], bool]) -> JsonMap:
    deadline, delay = time.monotonic() + _MAX_WAIT_SECONDS, 0.02
    while not has_ended(fields := show(api, stack)):
        if time.monotonic() > deadline:
            raise ClientError(f'"{stack.name}" is still {fields["stack_status"]} at {api.url}')
        time.sleep(delay := min(delay * 2, 2))
    return fields


def wait_until_idle(api: ApiClient, stack: StackRef) -> JsonMap:
    """Return a stack's details once no operation is in progress."""
    return _wait(api, stack, lambda fields: not fields["stack_status"].endswith("IN_PROGRESS"))


def abandon(api: ApiClient, stack: StackRef) -> None:
    """Make an engine forget a stack, and wait until it has. No object is deleted.

    Heat shows DELETE_COMPLETE before it has deleted the stack's credentials and freed its name.
    """
    try:
        api.request("DELETE", f"{stack.url}/abandon")
    except ErrorResponse as error:
        if error.code != 404:  # An interrupted run's abandon has just ended.
            raise
    fields = _wait(
        api, stack, lambda now: bool(now["deletion_time"]) or now["stack_status"] == "DELETE_FAILED"
    )
    if not fields["deletion_time"]:
        raise ClientError(
            f'"{stack.name}" could not be abandoned at {api.url}: {fields["stack_status_reason"]}'
        )


def abandon_with_nested(api: ApiClient, stack: StackRef, *, exists: bool = True) -> None:
    """Abandon a stack in Heat, which would otherwise keep its records of the nested stacks.

    The innermost go first, so that a run which is interrupted leaves no stack without a parent.
    """
    for nested in list_stacks(api, show_nested=True, owner_id=stack.id):
        if nested["parent"] == stack.id and project_of(nested) == api.project:
            abandon_with_nested(api, ref_of(nested))
    if exists:
        abandon(api, stack)
