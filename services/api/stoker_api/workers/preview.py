"""Jobs that rehearse an operation with the planner's own decisions."""

import time
from dataclasses import asdict
from typing import Final

from stoker_api.encoding import encode, iso_time
from stoker_api.errors import BadRequest
from stoker_api.links import Links, link, segment
from stoker_api.workers.context import WorkerContext
from stoker_api.workers.prepare import PreparedRevision
from stoker_api.workers.stored import DecryptedTree
from stoker_converge.model.rows import RootState, Stack
from stoker_converge.plan.preview import Preview, ResourceChange, preview
from stoker_converge.state.tree import Tree
from stoker_hot.values import Json, JsonMap
from stoker_store.api.trees import EncryptedTree

_LISTS: Final = ("unchanged", "updated", "replaced", "added", "deleted")
_NEXT_REVISION: Final = 2**31


def create(
    context: WorkerContext, new: PreparedRevision, *, project: str, stack_id: str, links: Links
) -> bytes:
    now = time.time()
    tree = Tree(
        RootState(root_id=stack_id, project=project),
        [Stack(id=stack_id, name=new.name, created_at=now)],
        [],
        templates={1: new.template_set(context)},
        catalog=context.catalog,
    )
    found = preview(tree, stack_id=stack_id, revision=1, now=now)
    stack = {
        "id": "None",
        "links": [link(links.stack(project, new.name, "None"))],
        "stack_name": new.name,
        "description": new.description,
        "template_description": new.description,
        "parameters": new.parameters | ({"OS::stack_id": "None"} if "OS::stack_id" in new.parameters else {}),
        "creation_time": iso_time(now),
        "updated_time": None,
        "deletion_time": None,
        "capabilities": [],
        "notification_topics": [],
        "disable_rollback": not new.options.rollback,
        "timeout_mins": new.options.timeout_minutes,
        "tags": new.options.tags or [],
        "parent": None,
        "resources": _nested_lists(project, found.changes),
    }
    return encode({"stack": stack, **_details(found)})


def update(
    context: WorkerContext, tree: EncryptedTree, stack_id: str, new: PreparedRevision, *, show_nested: bool
) -> bytes:
    found = _dry_run(context, tree, stack_id, new)
    lists: dict[str, list[JsonMap]] = {name: [] for name in _LISTS}
    for change in found.changes:
        if show_nested or change.stack_id == stack_id:
            lists[_heat_list(change)].append(_resource(tree.project, change))
    return encode({"resource_changes": lists, **_details(found)})


def require_no_cycle(
    context: WorkerContext, tree: EncryptedTree, stack_id: str, new: PreparedRevision
) -> None:
    _dry_run(context, tree, stack_id, new)


def _dry_run(
    context: WorkerContext, encrypted: EncryptedTree, stack_id: str, new: PreparedRevision
) -> Preview:
    stored = DecryptedTree(context, encrypted)
    tree = Tree(
        stored.root_state,
        stored.stacks.values(),
        stored.resources,
        templates=stored.template_sets | {_NEXT_REVISION: new.template_set(context)},
        catalog=context.catalog,
    )
    found = preview(tree, stack_id=stack_id, revision=_NEXT_REVISION, now=time.time())
    if found.cycle is not None:
        raise BadRequest(
            "The clean-up policies cannot be put in order, because each of these waits for the next: "
            + " -> ".join(found.cycle),
            "CircularDependencyException",
        )
    return found


def _heat_list(change: ResourceChange) -> str:
    """Heat counts every nested stack as updated, and has no list for a replacement that is not certain."""
    if change.verdict == "unchanged" and change.container:
        return "updated"
    return "replaced" if change.verdict == "may_replace" else change.verdict


def _resource(project: str, change: ResourceChange) -> JsonMap:
    stack = {"tenant": project, "stack_name": change.stack_name, "stack_id": change.stack_id, "path": ""}
    shown = {
        "resource_name": change.name,
        "resource_type": change.type,
        "physical_resource_id": change.physical_id or "",
        "resource_action": "INIT",
        "resource_status": "COMPLETE",
        "resource_status_reason": "",
        "resource_identity": stack | {"path": f"/resources/{segment(change.name)}"},
        "stack_identity": stack,
        "stack_name": change.stack_name,
        "properties": change.properties,
        "path": change.path,
    }
    return shown if change.parent_resource is None else shown | {"parent_resource": change.parent_resource}


def _nested_lists(project: str, changes: list[ResourceChange]) -> list[Json]:
    """As Heat shows a create: a nested stack is a list of its resources."""
    inside: dict[str, list[Json]] = {"": []} | {change.path: [] for change in changes if change.container}
    for change in changes:
        holder = inside.get(change.path.removesuffix(change.name).removesuffix("."), inside[""])
        holder.append(inside[change.path] if change.container else _resource(project, change))
    return inside[""]


def _details(found: Preview) -> JsonMap:
    return {"changes": [asdict(change) for change in found.changes], "error": found.error}
