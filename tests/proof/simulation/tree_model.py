"""Describes a tree of stacks as plain data, writes its templates, and predicts its objects.

`expected_objects` uses none of Stoker's code, so it is an independent check of Stoker's result.
"""

import json
from collections import Counter
from dataclasses import dataclass, fields
from functools import lru_cache

from stoker_hot.template.bundle import Bundle

FROM_PARENT = "given"
"""The parameter in which a nested stack receives ids from its parent. A node can refer to it by this name."""
LEAF_TYPES = {"box": "Sim::Box", "disk": "Sim::Disk", "port": "Sim::Port"}
"""The resource type of each kind of node that has an object. `provider` defines how the types differ."""
GROUP_KINDS = ("group", "scaling")
PASSWORD = "Xq7vKz2Wm9Jp4Hy6"
"""The value of the hidden parameter `password`. A `secret` node gets only a digest, which no search for this
value would find."""
_PASSWORD_PARAMETER = {"password": {"type": "string", "hidden": True, "default": ""}}
_VERSION = {"heat_template_version": "2021-04-16"}
_SCALING_ADJUSTMENTS = {"up": 1, "down": -1}


class CompactRepr:
    """Prints a dataclass without its default values, so that a shrunk scenario can be pasted into a test."""

    def __repr__(self):
        values = ((f.name, getattr(self, f.name), f.default) for f in fields(self))
        arguments = ", ".join(f"{name}={value!r}" for name, value, default in values if value != default)
        return f"{type(self).__name__}({arguments})"


@dataclass(frozen=True, repr=False)
class Node(CompactRepr):
    """One resource of a template.

    A reference is the name of an earlier sibling, or `FROM_PARENT`, or `NAME*` for the ids that the object
    of the sibling NAME uses.
    """

    name: str
    """Unique in the whole tree. The node's objects have this name as their label."""
    kind: str = "box"
    """One of `LEAF_TYPES`, or `stack`, or one of `GROUP_KINDS`. A group's only child defines its members."""
    image: int = 0
    """A property whose change replaces the object."""
    value: int = 0
    """A property whose change updates the object in place."""
    uses: tuple = ()
    """References whose change updates the object in place. A container passes them to its children."""
    base: tuple = ()
    """References whose change replaces the object."""
    depends_on: tuple = ()
    cleanup: str | None = None
    """The clean-up policy."""
    deletion_policy: str | None = None
    protect: bool | None = None
    hooks: tuple = ()
    secret: bool = False
    """Whether the object's property `note` is derived from a hidden parameter."""
    children: tuple = ()
    exports: tuple = ()
    """The references that a nested stack returns in its outputs."""
    mapped: bool = False
    """Whether a nested stack's type is an entry of the resource registry, instead of a file name."""
    size: int = 0
    """A group's number of members. The next three fields are the group's rolling update policy."""
    batch: int = 0
    in_service: int = 0
    pause: int = 0
    limits_only: bool = False
    """Whether a scaling group has no desired capacity, but only the limits `size` and `size + 1`."""

    @property
    def dependencies(self):
        """The names of the siblings that this node depends on."""
        return {name.rstrip("*") for name in self.uses + self.base + self.depends_on} - {FROM_PARENT}


def walk(nodes):
    """Yield the nodes and all their descendants."""
    for node in nodes:
        yield node
        yield from walk(node.children)


def outside_groups(nodes):
    """Yield the nodes and their descendants that exist exactly once, because no group holds them."""
    for node in nodes:
        yield node
        if node.kind == "stack":
            yield from outside_groups(node.children)


def node_at(nodes, path):
    """Return the node that defines the resource at a path such as `stack.group.0`, or None."""
    node = None
    for name in path.split("."):
        is_member = node is not None and node.kind in GROUP_KINDS
        node = next((each for each in nodes if is_member or each.name == name), None)
        if node is None:
            return None
        nodes = node.children
    return node


def bundle_of(nodes):
    """Return the root template, the nested templates and the environment of a tree."""
    stacks = [node for node in walk(nodes) if node.kind == "stack"]
    files = {f"{node.name}.yaml": nested_template(node.children, node.exports) for node in stacks}
    registry = {f"Mapped::{node.name}": f"{node.name}.yaml" for node in stacks if node.mapped}
    environment = {
        "resource_registry": registry | {"resources": hooks_section(nodes)},
        "parameters": {"password": PASSWORD},
    }
    template = _VERSION | {"parameters": _PASSWORD_PARAMETER, "resources": _resources_section(nodes)}
    return Bundle(template, files, environment)


def hooks_section(nodes, are_members=False):
    """Return the registry's `resources`, which sets the hooks of these nodes and of the nodes inside."""
    section = {}
    for node in nodes:
        entry = hooks_section(node.children, node.kind in GROUP_KINDS)
        if entry := entry | ({"hooks": list(node.hooks)} if node.hooks else {}):
            section["*" if are_members else node.name] = entry
    return section


@lru_cache(256)
def nested_template(nodes, exports):
    """Return the text of a nested stack's template."""
    outputs = {key: {"value": _reference_expressions(exports, nodes)} for key in ("out", "OS::stack_id")}
    parameters = {FROM_PARENT: {"type": "json", "default": []}} | _PASSWORD_PARAMETER
    return json.dumps(
        _VERSION | {"parameters": parameters, "resources": _resources_section(nodes), "outputs": outputs}
    )


def _resources_section(nodes):
    """Return a template's `resources`. Each scaling group gets the policies `NAME-up` and `NAME-down`."""
    resources = {}
    for node in nodes:
        resource = resources[node.name] = _resource_definition(node, nodes)
        if node.depends_on:
            resource["depends_on"] = list(node.depends_on)
        if node.deletion_policy:
            resource["deletion_policy"] = node.deletion_policy
        if node.cleanup:
            resource.setdefault("update_policy", {})["cleanup"] = node.cleanup
        if node.protect is not None:
            resource.setdefault("update_policy", {})["protect"] = node.protect
        for direction, adjustment in _SCALING_ADJUSTMENTS.items() if node.kind == "scaling" else ():
            resources[f"{node.name}-{direction}"] = {
                "type": "OS::Heat::ScalingPolicy",
                "properties": {
                    "auto_scaling_group_id": {"get_resource": node.name},
                    "adjustment_type": "change_in_capacity",
                    "scaling_adjustment": adjustment,
                },
            }
    return resources


def _resource_definition(node, siblings, group_uses=None):
    """Return a node's type and properties. A group's member has no siblings, and refers to `group_uses`."""
    uses, base = (
        _reference_expressions(names, siblings) if group_uses is None else group_uses * len(names)
        for names in (node.uses, node.base)
    )
    if node.kind in LEAF_TYPES:
        properties = {
            "label": node.name,
            "image": node.image,
            "value": node.value,
            "uses": uses,
            "base": base,
        }
        if node.secret:
            properties["note"] = {"digest": ["sha256", {"get_param": "password"}]}
        return {"type": LEAF_TYPES[node.kind], "properties": properties}
    if node.kind == "stack":
        has_secret = any(inner.secret for inner in walk(node.children))
        return {
            "type": f"Mapped::{node.name}" if node.mapped else f"{node.name}.yaml",
            "properties": {FROM_PARENT: uses}
            | ({"password": {"get_param": "password"}} if has_secret else {}),
        }
    member = _resource_definition(node.children[0], (), uses)
    rolling = {"max_batch_size": node.batch or 1, "min_in_service": node.in_service, "pause_time": node.pause}
    if node.kind == "scaling":
        sizes = {"min_size": 0, "max_size": node.size + 3, "desired_capacity": node.size}
        if node.limits_only:
            sizes = {"min_size": node.size, "max_size": node.size + 1}
        properties = {"resource": member, "rolling_updates": rolling, **sizes}
        return {"type": "OS::Heat::AutoScalingGroup", "properties": properties}
    return {
        "type": "OS::Heat::ResourceGroup",
        "properties": {"count": node.size, "resource_def": member},
        "update_policy": {"rolling_update": rolling} if node.batch else {},
    }


def _reference_expressions(names, siblings):
    by_name = {node.name: node for node in siblings} if names else {}
    return [_reference_expression(name, by_name.get(name)) for name in names]


def _reference_expression(name, node):
    """Return the template function that evaluates to the ids behind a reference."""
    if name == FROM_PARENT:
        return {"get_param": FROM_PARENT}
    if name.endswith("*"):
        return {"get_attr": [name[:-1], "uses"]}
    if node.kind in LEAF_TYPES:
        return {"get_resource": name}
    if node.kind in GROUP_KINDS and node.children[0].kind in LEAF_TYPES:
        return {"get_attr": [name, "refs"]}
    return {"get_attr": [name, "outputs_list", "out"] if node.kind == "scaling" else [name, "out"]}


def expected_objects(nodes, group_sizes):
    """Return the objects that a new create makes, as counts of (label, kind, image, value, labels used).

    `group_sizes` overrides the sizes of groups, by name.
    """
    objects = Counter()

    def create_stack(nodes, from_parent):
        """Count a stack's objects, and return the labels behind each reference."""
        labels = {FROM_PARENT: from_parent}
        for node in nodes:  # A node comes after its dependencies.
            used = [label for name in node.uses + node.base for label in labels[name]]
            labels[node.name], labels[f"{node.name}*"] = create_node(node, used), used
        return labels

    def create_node(node, used):
        """Count a node's objects, and return the labels that the node's dependents receive."""
        if node.kind in LEAF_TYPES:
            objects[node.name, node.kind, node.image, node.value, tuple(sorted(used))] += 1
            return [node.name]
        if node.kind == "stack":
            labels = create_stack(node.children, used)
            return [label for name in node.exports for label in labels[name]]
        member, size = node.children[0], group_sizes.get(node.name, node.size)
        return [label for _ in range(size) for label in create_stack([member], used)[member.name]]

    create_stack(nodes, [])
    return objects


def make_valid(nodes, nested=False, in_group=False):
    """Return the nodes without dangling or forward references, and without groups that have no child.

    A group inside a group gets a desired capacity, so that all its copies have the same size.
    """
    known, result = {FROM_PARENT} if nested else set(), []
    for node in nodes:
        changes = {
            key: tuple(name for name in getattr(node, key) if name in known)
            for key in ("uses", "base", "depends_on")
        }
        if node.kind not in LEAF_TYPES:
            children = make_valid(node.children, nested=True, in_group=in_group or node.kind in GROUP_KINDS)
            if node.kind in GROUP_KINDS and not children:
                continue
            names = {FROM_PARENT, *(child.name for child in children)}
            exports = tuple(name for name in node.exports if name in names)
            changes |= {"children": children, "exports": exports, "base": ()}
            changes["limits_only"] = node.limits_only and not in_group
        unchanged = all(getattr(node, key) == value for key, value in changes.items())
        result.append(node if unchanged else Node(**vars(node) | changes))
        known.update((node.name, f"{node.name}*") if node.kind in LEAF_TYPES else (node.name,))
    return tuple(result)
