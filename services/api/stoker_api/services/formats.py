"""Formats stacks, resources and events as Heat's clients read them, with a few keys of Stoker's own."""

from collections.abc import Sequence

from stoker_api.encoding import iso_time
from stoker_api.links import Links, segment
from stoker_api.schemas.responses.common import link
from stoker_api.schemas.responses.events import EventSummary
from stoker_api.schemas.responses.resources import ResourceEntry
from stoker_api.schemas.responses.stacks import (
    OutputDetail,
    OutputSummary,
    StackDetail,
    StackSummary,
    WithOutputs,
)
from stoker_api.services.import_rules import NEEDS_CREDENTIALS
from stoker_converge.model.events import Event
from stoker_converge.model.identifiers import event_id
from stoker_converge.model.rows import Resource, Stack
from stoker_hot.values import JsonMap
from stoker_store.api.stacks import StackView

_NO_DESCRIPTION = "No description given"


def stack_summary(links: Links, stack: StackView, *, with_project: bool = False) -> StackSummary:
    """Format a stack for a list."""
    summary: StackSummary = {
        "id": stack.id,
        "links": [link(links.stack(stack.project, stack.name, stack.id))],
        "stack_name": stack.name,
        "description": stack.description,
        "stack_status": stack.state,
        "stack_status_reason": stack.reason,
        "creation_time": iso_time(stack.created_at),
        "updated_time": iso_time(stack.updated_at),
        "deletion_time": iso_time(stack.deleted_at),
        "stack_owner": stack.username,
        "parent": stack.parent_id,
        "stack_user_project_id": stack.project,
        "tags": stack.tags or None,
    }
    if with_project:
        summary["project"] = stack.project
    if stack.origin is not None:
        summary["origin"], summary["needs_credentials"] = stack.origin, stack.needs_credentials
    if stack.parent_id is None and stack.deleted_at is None:
        if stack.drifted and stack.is_watched:
            summary["drifted"] = stack.drifted
        if stack.warning:
            summary["warning"] = stack.warning
    if stack.needs_credentials and stack.deleted_at is None:
        summary["stack_status_reason"] = f"{stack.reason}. {NEEDS_CREDENTIALS}"
    return summary


def stack_detail(links: Links, stack: StackView, stored: Stack, *, with_outputs: bool) -> StackDetail:
    """Format a stack with its parameters and options. `stored` is the stack's decrypted row."""
    outputs: WithOutputs = {}
    if with_outputs and stack.deleted_at is None:
        outputs["outputs"] = [output_detail(key, item) for key, item in stored.outputs.items()]
    return {
        **stack_summary(links, stack),
        "template_description": stack.description,
        "parameters": stored.parameters,
        "capabilities": [],
        "notification_topics": [],
        "disable_rollback": not stack.rollback,
        "timeout_mins": stack.timeout_minutes,
        "tags": stack.tags or [],
        "root_id": stack.root_id,
        "path": stack.path,
        "revision": stack.revision,
        "sequence": stack.sequence,
        "protected": stack.protected,
        "requires_approval": stack.requires_approval,
        "drift_mode": stack.drift_mode,
        **outputs,
    }


def output_summary(key: str, stored: JsonMap) -> OutputSummary:
    """Format an output without its value. `stored` is one entry of `Stack.outputs`."""
    return {"output_key": key, "description": stored.get("description") or _NO_DESCRIPTION}


def output_detail(key: str, stored: JsonMap) -> OutputDetail:
    """Format an output with its value, and with its error if it has one."""
    detail: OutputDetail = {
        "output_key": key,
        "description": output_summary(key, stored)["description"],
        "output_value": stored.get("value"),
    }
    if stored.get("error") is not None:
        detail["output_error"] = stored["error"]
    return detail


def resource_summary(
    row: Resource, *, stack_url: str, nested_url: str | None, container: str | None, dependents: Sequence[str]
) -> ResourceEntry:
    """Format a resource without its attributes and properties.

    `container` names the resource that holds this resource's stack, if that stack is nested.
    """
    summary: ResourceEntry = {
        "resource_name": row.name,
        "logical_resource_id": row.name,
        "physical_resource_id": row.physical_id or "",
        "resource_type": row.type,
        "resource_status": f"{row.action}_{row.status}",
        "resource_status_reason": row.reason,
        "creation_time": iso_time(row.created_at),
        "updated_time": iso_time(row.updated_at or row.created_at),
        "required_by": dependents,
        "links": [
            link(f"{stack_url}/resources/{segment(row.name)}"),
            link(stack_url, "stack"),
            *([link(nested_url, "nested")] if nested_url else []),
        ],
        "path": row.path,
        "depends_on": row.depends_on,
        "hook": row.paused_at,
    }
    if container is not None:
        summary["parent_resource"] = container
    return summary


def event_summary(links: Links, stack: StackView, row: Event, *, with_root: bool) -> EventSummary:
    """Format an event of `stack`, which the request named, or of a stack nested in it.

    `with_root` adds a `root_stack` link, which tells Heat's client that the list covers nested stacks.
    """
    id = event_id(stack.root_id, row.sequence)
    stack_url = links.stack(stack.project, row.stack_name, row.stack_id)
    resource_url = f"{stack_url}/resources/{segment(row.name)}"
    related = [link(f"{resource_url}/events/{id}"), link(resource_url, "resource"), link(stack_url, "stack")]
    if with_root:
        related.append(link(links.stack(stack.project, stack.name, stack.id), "root_stack"))
    return {
        "id": id,
        "links": related,
        "event_time": iso_time(row.at),
        "resource_name": row.name,
        "logical_resource_id": row.name,
        "physical_resource_id": row.physical_id,
        "resource_status": f"{row.action}_{row.status}",
        "resource_status_reason": row.reason,
        "resource_type": row.type,
        "sequence": row.sequence,
        "kind": row.kind,
        "path": row.path,
        "stack_id": row.stack_id,
        "attempt": row.attempt,
        "operation": row.operation,
        "time": row.at,
    }
