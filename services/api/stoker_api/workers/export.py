"""The job that builds a stack's export, in a form that Heat can adopt too."""

from collections import defaultdict

from stoker_api.encoding import Encoded, encode_body
from stoker_api.errors import Conflict, quoted
from stoker_api.schemas.responses.stacks import ExportedResource, ExportedStack, ExportResponse
from stoker_api.workers.context import WorkerContext
from stoker_api.workers.stored import DecryptedTree, StackRevision, group_template, nested_template_set
from stoker_converge.container_types.group_spec import is_group
from stoker_converge.model.rows import Resource, Stack
from stoker_hot.stack.template_set import TemplateSet
from stoker_hot.validation import heat_views
from stoker_store.api.trees import EncryptedTree
from stoker_store.formats.format1.rows import data_with_container_state


def export_stack(
    context: WorkerContext, encrypted: EncryptedTree, current: StackRevision, *, require_idle: bool = False
) -> Encoded[ExportResponse]:
    """Return the export of a stack and its nested stacks.

    An abandon sets `require_idle`. Its export is the last record of the objects, and would miss an object
    that is still being created.
    """
    tree = DecryptedTree(context, encrypted)
    exporter = _Exporter(context, tree)
    template_set = current.template_set(context)
    top_stack = tree.stacks.get(current.stack.id) or current.stack.decrypt(context.vault)
    exported = exporter.stack(top_stack, template_set)
    if require_idle and exporter.paths_in_progress:
        raise Conflict(
            f"The resource {quoted(exporter.paths_in_progress[0])} is in progress."
            " Try again when its action has ended."
        )
    return encode_body(
        {**exported, "files": dict(template_set.bundle.files), "tags": current.stack.tags or []}
    )


class _Exporter:
    """Builds the entries of an export from one tree's rows."""

    def __init__(self, context: WorkerContext, tree: DecryptedTree) -> None:
        self._context = context
        self._tree = tree
        self._members = tree.current_resources()
        self.paths_in_progress: list[str] = []
        """The exported resources for which an executor is running a task."""
        self._replaced_ids: dict[tuple[str, str], list[str]] = defaultdict(list)
        for row in tree.resources:
            if row.physical_id and row is not self._members[row.stack_id][row.name]:
                self._replaced_ids[row.stack_id, row.name].append(row.physical_id)

    def stack(self, stack: Stack, template_set: TemplateSet | None) -> ExportedStack:
        """Export a stack with its resources. A group or an unstarted stack has no `template_set`."""
        members = self._members[stack.id]
        environment = template_set.bundle.environment if template_set else {}
        template = heat_views.template_as_json(template_set) if template_set else group_template(members)
        return {
            "name": stack.name,
            "id": stack.id,
            "action": stack.action,
            "status": stack.status,
            "project_id": self._tree.project,
            "stack_user_project_id": self._tree.project,
            "template": template,
            "environment": {key: value for key, value in environment.items() if key != "global"},
            "resources": {name: self._resource(row) for name, row in members.items()},
        }

    def _resource(self, row: Resource) -> ExportedResource:
        """Export a resource. A container's entry also has the keys of its nested stack."""
        entry: ExportedResource = {
            "name": row.name,
            "type": row.type,
            "resource_id": row.physical_id,
            "action": row.action,
            "status": row.status,
            "metadata": row.metadata or {},
            "resource_data": data_with_container_state(row),
        }
        if row.attributes and row.nested_id is None:
            entry["attributes"] = row.attributes
        if replaced_ids := self._replaced_ids.get((row.stack_id, row.name)):
            entry["replaced_ids"] = replaced_ids
        if row.in_flight:
            self.paths_in_progress.append(row.path)
        if (nested := self._tree.stacks.get(row.nested_id or "")) is None:
            return entry
        template_set = None
        if nested.bindings and not is_group(row.resolved_type):
            whole_revision = self._tree.template_sets[nested.revision]
            template_set = nested_template_set(self._context, whole_revision, nested, self._tree.project)
        return {**self.stack(nested, template_set), **entry}
