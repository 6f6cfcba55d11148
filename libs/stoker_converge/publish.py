"""What a nested stack or group shows to its readers. It changes only here, at moments the walk chooses."""

from collections.abc import Container

from stoker_converge import facts
from stoker_converge.bindings import binding_of, latest, stored_place
from stoker_converge.groups import schemas
from stoker_converge.groups.shapes import is_group
from stoker_converge.rows import Resource, Stack
from stoker_converge.tree import Tree
from stoker_converge.walk import Context, Gate, Place
from stoker_hot.diagnostics.errors import TemplateError
from stoker_hot.values import Json


def is_sound(row: Resource) -> bool:
    """It was completed once, and has not failed for good or begun to go since."""
    unborn = row.action in ("CREATE", "ADOPT") and row.status != "COMPLETE"
    harmed = row.broken or row.prepared or row.attempted is not None
    return row.started and not (harmed or unborn or row.action == "DELETE")


def has_a_value(row: Resource | None) -> bool:
    if row is None or not row.started:
        return False
    return bool(row.nested_id) or row.action not in ("CREATE", "ADOPT") or row.status == "COMPLETE"


def serving(tree: Tree, stack_id: str, name: str) -> Resource | None:
    """The generation to publish: the current one or, while that is not sound, the one before."""
    best = None
    for row in tree.generations(stack_id, name):
        if is_sound(row) and (best is None or best.retired):
            best = row
    return best


def _shown(tree: Tree, group: Resource, attribute: str) -> Json:
    """A member's broken output fails the resource that reads it, not the group."""
    try:
        return facts.read(tree, group, attribute, ())
    except TemplateError:
        return None


def publish_members(tree: Tree, group: Resource, withdrawn: Container[str] = ()) -> None:
    assert group.nested_id
    rows = (
        serving(tree, group.nested_id, name) for name in group.data.get("names", ()) if name not in withdrawn
    )
    group.data = group.data | {"published": [row.id for row in rows if row]}
    tree.published.pop(group.id, None)
    if group.attributes is not facts.UNKNOWN_ATTRIBUTES:
        keys = tree.catalog[group.resolved_type].attributes
        group.attributes = {key: _shown(tree, group, key) for key in keys}
    tree.save(group)


def publish_outputs(tree: Tree, place: Place, row_facts: facts.RowFacts) -> None:
    stack = place.stack
    stack.outputs = {
        key: output | {"error": tree.scrub(output["error"])} if output.get("error") else output
        for key, output in place.scope.outputs(row_facts).items()
    }
    tree.journal.save_stack(stack)
    if owner := tree.owners.get(stack.id):
        values = {key: output["value"] for key, output in stack.outputs.items()}
        if stack.outputs.get("OS::stack_id", {}).get("error"):  # What stands for the stack must not change.
            values["OS::stack_id"] = owner.attributes.get("OS::stack_id")
        wrapped = owner.resolved_type == schemas.STACK
        owner.attributes = {"stack_name": stack.name, "outputs": values} if wrapped else values
        tree.save(owner)


def republish(tree: Tree, stack: Stack) -> None:
    """From the stored definition, after something inside has changed. It withdraws and adds no member."""
    owner = tree.owners.get(stack.id)
    if owner and is_group(owner.resolved_type):
        shown = {row.name for row in facts.published(tree, owner)}
        publish_members(tree, owner, {name for name in owner.data.get("names", ()) if name not in shown})
    elif key := (owner and stack.settled) or latest(stack):
        place = stored_place(tree, stack, key, Context(Gate()))

        # A parent that has not moved on still expects the outputs of the settled template.
        def find(name: str) -> Resource | None:
            row = tree.current(stack.id, name)
            if owner and not (row and has_a_value(row) and binding_of(tree, row) == key):
                row = serving(tree, stack.id, name) or row
            if owner and stack.settled and not has_a_value(row) and name in place.scope.resources:
                raise TemplateError(f'"{name}" has been deleted, and has no complete replacement')
            return row

        publish_outputs(tree, place, facts.RowFacts(tree, find))
