"""Answers `get_resource` and `get_attr` from stored rows, so the planner never calls outside."""

from collections.abc import Callable, Sequence

from stoker_converge.groups import schemas
from stoker_converge.groups.shapes import is_group
from stoker_converge.rows import TEMPLATE_TYPE, Resource
from stoker_converge.tree import Tree
from stoker_hot.diagnostics.errors import TemplateError
from stoker_hot.expressions.paths import select_path
from stoker_hot.values import UNKNOWN, Json, JsonMap

UNKNOWN_ATTRIBUTES: JsonMap = {}
"""In a dry run, this very object stands for the attributes of whatever would change."""

_SCALED = (schemas.SCALING_GROUP, schemas.AWS_GROUP, schemas.INSTANCE_GROUP)
_DEPLOYMENT_RESULTS = ("deploy_stdouts", "deploy_stderrs", "deploy_status_codes")


class RowFacts:
    def __init__(self, tree: Tree, find: Callable[[str], Resource | None]) -> None:
        self.tree, self.find = tree, find
        self.read: dict[str, None] = {}
        """The names that have given a value. A group's own id says nothing of its members."""

    @classmethod
    def current(cls, tree: Tree, stack_id: str) -> "RowFacts":
        return cls(tree, lambda name: tree.current(stack_id, name))

    def reference(self, name: str) -> Json:
        row = self.find(name)
        if row and not is_group(row.resolved_type):
            self.read[name] = None
        return reference(self.tree, row) if row else None

    def attribute(self, name: str, attribute: str, path: Sequence[Json]) -> Json:
        row, self.read[name] = self.find(name), None
        return read(self.tree, row, attribute, path) if row else None

    def attributes(self, name: str) -> Json:
        row, self.read[name] = self.find(name), None
        if row is None or row.attributes is UNKNOWN_ATTRIBUTES:
            return row and UNKNOWN
        schema = self.tree.catalog.get(row.resolved_type)
        if row.resolved_type == TEMPLATE_TYPE or schema is None:
            return row.attributes if row.started else None
        return {key: read(self.tree, row, key, ()) for key in schema.attributes if key != "show"}


def reference(tree: Tree, row: Resource) -> Json:
    if row.nested_id:
        stack = tree.stacks[row.nested_id]
        if row.resolved_type != TEMPLATE_TYPE:
            return (
                UNKNOWN
                if row.physical_id != stack.id
                else stack.name
                if row.resolved_type in _SCALED
                else stack.id
            )
        if row.attributes is UNKNOWN_ATTRIBUTES:
            return UNKNOWN
        if (transparent := row.attributes.get("OS::stack_id")) is not None:
            return transparent
        arn = f"arn:openstack:heat::{tree.progress.project}:stacks/{stack.name}/{stack.id}"
        return arn if row.physical_id == stack.id else UNKNOWN
    schema = tree.catalog.get(row.resolved_type)
    if schema and schema.reference and row.physical_id is not None:
        return read(tree, row, schema.reference, ())
    return row.name if row.physical_id is None else row.physical_id


def read(tree: Tree, row: Resource, attribute: str, path: Sequence[Json]) -> Json:
    if row.attributes is UNKNOWN_ATTRIBUTES:
        return UNKNOWN
    if row.nested_id is None:
        return select_path(row.attributes.get(attribute), path)
    if attribute.startswith("resource.") and attribute not in row.attributes:
        return _inside(tree, row, row.nested_id, attribute.split(".", 2)[1:], path)
    if row.resolved_type == TEMPLATE_TYPE:
        if error := tree.stacks[row.nested_id].outputs.get(attribute, {}).get("error"):
            raise TemplateError(f'output "{attribute}" of {row.path} is broken: {error}')
        return select_path(row.attributes.get(attribute), path)
    if row.resolved_type == schemas.STACK:
        return select_path(row.attributes.get(attribute), path)
    computed, key = tree.published.setdefault(row.id, {}), repr((attribute, *path))
    if key not in computed:
        computed[key] = _of_group(tree, row, attribute, path)
    return computed[key]


def published(tree: Tree, group: Resource) -> list[Resource]:
    computed = tree.published.setdefault(group.id, {})
    if "members" not in computed:
        computed["members"] = tree.existing(group.data.get("published", ()))
    members: list[Resource] = computed["members"]
    return members


def _inside(tree: Tree, row: Resource, stack_id: str, words: list[str], path: Sequence[Json]) -> Json:
    name, *rest = words
    member = tree.current(stack_id, name)
    if row.resolved_type in _SCALED:
        members = published(tree, row)
        member = members[int(name)] if name.isdecimal() and int(name) < len(members) else None
    if member is None:
        raise TemplateError(f'{row.path} has no member "{name}"')
    steps = [*rest, *path]
    return _step_into(tree, member, steps) if steps else reference(tree, member)


def _step_into(tree: Tree, member: Resource, steps: Sequence[Json]) -> Json:
    """In a rolling update to another type, a reader's stored definition may ask for what is gone."""
    if steps[0] is UNKNOWN:
        return UNKNOWN
    attribute, schema = str(steps[0]), tree.catalog.get(member.resolved_type)
    if member.nested_id is None and schema and not schema.any_attributes:
        known = attribute in schema.attributes or attribute in member.attributes or attribute == "show"
    else:
        known = schema is not None or attribute in member.attributes or attribute.startswith("resource.")
    if not (known or member.attributes is UNKNOWN_ATTRIBUTES):
        raise TemplateError(f'{member.path} has no attribute "{attribute}"')
    return read(tree, member, attribute, steps[1:])


def _of_group(tree: Tree, group: Resource, attribute: str, path: Sequence[Json]) -> Json:
    members, kind = published(tree, group), group.resolved_type
    if kind in schemas.DEPLOYMENT_GROUPS:
        key = attribute.removesuffix("s") if attribute in _DEPLOYMENT_RESULTS else attribute
        return select_path({member.name: read(tree, member, key, ()) for member in members}, path)
    match attribute:
        case "refs":
            return select_path([reference(tree, member) for member in members], path)
        case "refs_map":
            return select_path({member.name: reference(tree, member) for member in members}, path)
        case "current_size" if kind in _SCALED:
            return len(members)
        case "removed_rsrc_list":
            return select_path(group.data.get("skip", []), path)
        case "InstanceList" if kind in _SCALED:
            addresses = [read(tree, member, "PublicIp", ()) for member in members]
            return UNKNOWN if UNKNOWN in addresses else ",".join(str(ip or "") for ip in addresses) or None
    if attribute in (("outputs", "outputs_list") if kind in _SCALED else ("attributes",)):
        values = {member.name: _step_into(tree, member, path) for member in members} if path else None
        return list(values.values()) if values is not None and attribute == "outputs_list" else values
    return [_step_into(tree, member, (attribute, *path)) for member in members]
