"""The job that writes a stack's export, in the form that Heat's adopt reads too."""

from collections import defaultdict

from stoker_api.encoding import encode
from stoker_api.errors import Conflict, quoted
from stoker_api.workers.context import WorkerContext
from stoker_api.workers.stored import DecryptedTree, StackRevision, group_template, nested_template_set
from stoker_converge.container_types.group_spec import is_group
from stoker_converge.model.rows import Resource, Stack
from stoker_hot.stack.template_set import TemplateSet
from stoker_hot.validation import heat_views
from stoker_hot.values import JsonMap
from stoker_store.api.trees import EncryptedTree
from stoker_store.formats.format1.rows import data_with_container_state


def export_stack(
    context: WorkerContext, encrypted: EncryptedTree, current: StackRevision, *, require_idle: bool = False
) -> bytes:
    """A `final` export is the last record of its objects, so none may be in the making."""
    exporter, view, template_set = (
        _Exporter(context, DecryptedTree(context, encrypted)),
        current.stack,
        current.template_set(context),
    )
    top = exporter.tree.stacks.get(view.id) or view.decrypt(context.vault)
    shown = exporter.stack(top, template_set)
    if require_idle and exporter.busy:
        raise Conflict(
            f"The resource {quoted(exporter.busy[0])} is in progress. Try again when that has ended."
        )
    return encode(shown | {"files": template_set.bundle.files, "tags": view.tags or []})


class _Exporter:
    def __init__(self, context: WorkerContext, tree: DecryptedTree) -> None:
        self._context = context
        self.tree = tree
        self._members = tree.shown()
        self.busy: list[str] = []
        self._replaced: dict[tuple[str, str], list[str]] = defaultdict(list)
        for row in tree.resources:
            if row.physical_id and row is not self._members[row.stack_id][row.name]:
                self._replaced[row.stack_id, row.name].append(row.physical_id)

    def stack(self, stack: Stack, template_set: TemplateSet | None) -> JsonMap:
        members = self._members[stack.id]
        environment = template_set.bundle.environment if template_set else {}
        return {
            "name": stack.name,
            "id": stack.id,
            "action": stack.action,
            "status": stack.status,
            "project_id": self.tree.project,
            "stack_user_project_id": self.tree.project,
            "template": heat_views.template_as_json(template_set)
            if template_set
            else group_template(members),
            "environment": {key: value for key, value in environment.items() if key != "global"},
            "resources": {name: self._resource(row) for name, row in members.items()},
        }

    def _resource(self, row: Resource) -> JsonMap:
        own: JsonMap = {
            "name": row.name,
            "type": row.type,
            "resource_id": row.physical_id,
            "action": row.action,
            "status": row.status,
            "metadata": row.metadata or {},
            "resource_data": data_with_container_state(row),
        }
        if replaced := self._replaced.get((row.stack_id, row.name)):
            own["replaced_ids"] = replaced
        if row.in_flight:
            self.busy.append(row.path)
        if (nested := self.tree.stacks.get(row.nested_id or "")) is None:
            return own
        template_set = None
        if nested.bindings and not is_group(row.resolved_type):
            whole = self.tree.template_sets[nested.revision]
            template_set = nested_template_set(self._context, whole, nested, self.tree.project)
        return self.stack(nested, template_set) | own
