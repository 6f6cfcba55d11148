"""Collects the result of a snapshot operation, and deletes the snapshots that it took."""

from stoker_converge.model.identifiers import derive_action_id, derive_token
from stoker_converge.model.rows import Stack
from stoker_converge.model.snapshots import SnapshotEntries, SnapshotEntry
from stoker_converge.model.tasks import Task
from stoker_converge.state.tree import Tree


def collect_entries(tree: Tree, stack: Stack, traversal: int) -> SnapshotEntries:
    """Return an entry for each resource of which this traversal took a snapshot."""
    return {
        row.path: SnapshotEntry(
            resource_id=row.id,
            salt=row.salt,
            name=row.name,
            resolved_type=row.resolved_type,
            schema_version=row.schema_version,
            physical_id=row.physical_id,
            properties=row.properties,
            restore_properties=row.restore_properties,
        )
        for row in tree.subtree(tree.members(stack.id))
        if (row.last_action_traversal, row.action, row.status) == (traversal, "SNAPSHOT", "COMPLETE")
        and row.restore_properties
    }


def delete_entries(tree: Tree, entries: SnapshotEntries, deadline: float) -> None:
    """Queue a detached task for each entry. The resources themselves may no longer exist."""
    for path, entry in entries.items():
        schema, task_id = tree.catalog.get(entry.resolved_type), tree.next_id()
        token = derive_token(tree.root.id, entry.resource_id, entry.salt)
        task = Task(
            id=task_id,
            action_id=derive_action_id(token, task_id, tree.salt),
            resource_id=entry.resource_id,
            verb="delete_snapshot",
            type=entry.resolved_type,
            schema_version=entry.schema_version,
            pool=schema.pool if schema else "default",
            token=token,
            stack_id=tree.root.id,
            stack_name=tree.root.name,
            name=entry.name,
            path=path,
            deadline=deadline,
            properties=entry.properties,
            previous=entry.restore_properties,
            physical_id=entry.physical_id,
            detached=True,
        )
        tree.recorder.effects.tasks.append(task)
