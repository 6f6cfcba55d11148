"""A tree of stacks as plain data: how it is written as templates, and which objects it stands for.

`objects_of` works that out without any of Stoker's code, so it can judge Stoker's result.
"""

import json
from collections import Counter
from dataclasses import dataclass, fields
from functools import lru_cache

from stoker_hot.template.bundle import Bundle

GIVEN = "given"
"""In `uses`, the ids that the stack's parent passes in. `NAME*` is the ids that the object NAME uses."""
TYPES = {"box": "Sim::Box", "disk": "Sim::Disk", "port": "Sim::Port"}
GROUPS = ("group", "scaling")
_VERSION = {"heat_template_version": "2021-04-16"}
_ADJUSTMENTS = {"up": 1, "down": -1}


class Brief:
    """Prints as the code that makes it, without the defaults."""

    def __repr__(self):
        shown = ((f.name, getattr(self, f.name), f.default) for f in fields(self))
        given = ", ".join(f"{name}={value!r}" for name, value, default in shown if value != default)
        return f"{type(self).__name__}({given})"


@dataclass(frozen=True, repr=False)
class Node(Brief):
    name: str
    """Unique in the whole tree. It is the label of its objects."""
    kind: str = "box"
    """One of TYPES, `stack`, or one of GROUPS, whose one child is its member."""
    image: int = 0
    """A change replaces an object."""
    value: int = 0
    uses: tuple = ()
    """A change updates an object. A stack or group hands these down."""
    base: tuple = ()
    """As `uses`, but a change replaces the object."""
    after: tuple = ()
    cleanup: str | None = None
    children: tuple = ()
    exports: tuple = ()
    mapped: bool = False
    """A stack's type comes from the environment."""
    size: int = 0
    batch: int = 0
    in_service: int = 0
    pause: int = 0

    @property
    def needs(self):
        return {name.rstrip("*") for name in self.uses + self.base + self.after} - {GIVEN}


def walk(nodes):
    for node in nodes:
        yield node
        yield from walk(node.children)


def bundle_of(nodes):
    stacks = [node for node in walk(nodes) if node.kind == "stack"]
    files = {f"{node.name}.yaml": nested_text(node.children, node.exports) for node in stacks}
    registry = {f"Mapped::{node.name}": f"{node.name}.yaml" for node in stacks if node.mapped}
    environment = {"resource_registry": registry | {"resources": {}}, "parameters": {}}
    return Bundle(_VERSION | {"resources": _resources(nodes)}, files, environment)


@lru_cache(256)
def nested_text(nodes, exports):
    outputs = {key: {"value": _references(exports, nodes)} for key in ("out", "OS::stack_id")}
    parameters = {GIVEN: {"type": "json", "default": []}}
    return json.dumps(
        _VERSION | {"parameters": parameters, "resources": _resources(nodes), "outputs": outputs}
    )


def _resources(nodes):
    resources = {}
    for node in nodes:
        resource = resources[node.name] = _snippet(node, nodes)
        if node.after:
            resource["depends_on"] = list(node.after)
        if node.cleanup:
            resource.setdefault("update_policy", {})["cleanup"] = node.cleanup
        for word, step in _ADJUSTMENTS.items() if node.kind == "scaling" else ():
            resources[f"{node.name}-{word}"] = {
                "type": "OS::Heat::ScalingPolicy",
                "properties": {
                    "auto_scaling_group_id": {"get_resource": node.name},
                    "adjustment_type": "change_in_capacity",
                    "scaling_adjustment": step,
                },
            }
    return resources


def _snippet(node, siblings, given=None):
    """`given` is for a group's member, which has no siblings to name."""
    uses, base = (
        _references(names, siblings) if given is None else given * len(names)
        for names in (node.uses, node.base)
    )
    if node.kind in TYPES:
        properties = {
            "label": node.name,
            "image": node.image,
            "value": node.value,
            "uses": uses,
            "base": base,
        }
        return {"type": TYPES[node.kind], "properties": properties}
    if node.kind == "stack":
        return {
            "type": f"Mapped::{node.name}" if node.mapped else f"{node.name}.yaml",
            "properties": {GIVEN: uses},
        }
    member = _snippet(node.children[0], (), uses)
    rolling = {"max_batch_size": node.batch or 1, "min_in_service": node.in_service, "pause_time": node.pause}
    if node.kind == "scaling":
        sizes = {"min_size": 0, "max_size": node.size + 3, "desired_capacity": node.size}
        properties = {"resource": member, "rolling_updates": rolling, **sizes}
        return {"type": "OS::Heat::AutoScalingGroup", "properties": properties}
    return {
        "type": "OS::Heat::ResourceGroup",
        "properties": {"count": node.size, "resource_def": member},
        "update_policy": {"rolling_update": rolling} if node.batch else {},
    }


def _references(names, siblings):
    by_name = {node.name: node for node in siblings} if names else {}
    return [_reference(name, by_name.get(name)) for name in names]


def _reference(name, node):
    if name == GIVEN:
        return {"get_param": GIVEN}
    if name.endswith("*"):
        return {"get_attr": [name[:-1], "uses"]}
    if node.kind in TYPES:
        return {"get_resource": name}
    if node.kind in GROUPS and node.children[0].kind in TYPES:
        return {"get_attr": [name, "refs"]}
    return {"get_attr": [name, "outputs_list", "out"] if node.kind == "scaling" else [name, "out"]}


def objects_of(nodes, sizes):
    """What a fresh create makes, as counts of (label, kind, image, value, the labels used).

    `sizes` overrides those of groups, by name.
    """
    made = Counter()

    def stack(nodes, given):
        values = {GIVEN: given}
        for node in nodes:  # A node comes after those that it names.
            used = [label for name in node.uses + node.base for label in values[name]]
            values[node.name], values[f"{node.name}*"] = one(node, used), used
        return values

    def one(node, used):
        if node.kind in TYPES:
            made[node.name, node.kind, node.image, node.value, tuple(sorted(used))] += 1
            return [node.name]
        if node.kind == "stack":
            values = stack(node.children, used)
            return [label for name in node.exports for label in values[name]]
        member, size = node.children[0], sizes.get(node.name, node.size)
        return [label for _ in range(size) for label in stack([member], used)[member.name]]

    stack(nodes, [])
    return made


def repaired(nodes, nested=False):
    """Without the references that an edit has left dangling, or pointing forward."""
    known, result = {GIVEN} if nested else set(), []
    for node in nodes:
        changes = {
            key: tuple(n for n in getattr(node, key) if n in known) for key in ("uses", "base", "after")
        }
        if node.kind not in TYPES:
            children = repaired(node.children, nested=True)
            if node.kind in GROUPS and not children:
                continue
            names = {GIVEN, *(child.name for child in children)}
            exports = tuple(name for name in node.exports if name in names)
            changes |= {"children": children, "exports": exports, "base": ()}
        same = all(getattr(node, key) == value for key, value in changes.items())
        result.append(node if same else Node(**vars(node) | changes))
        known.update((node.name, f"{node.name}*") if node.kind in TYPES else (node.name,))
    return tuple(result)
