"""Reads each type of group's properties into one shape, which is all that the machinery knows."""

from collections.abc import Callable, Collection, Iterator
from itertools import count, islice
from typing import NamedTuple

from stoker_converge.groups import schemas
from stoker_hot.diagnostics.errors import TemplateError
from stoker_hot.schema import Sample, TypeSchema
from stoker_hot.values import UNKNOWN, Json, JsonMap, has_unknown


class Batches(NamedTuple):
    size: int = 1
    pause_seconds: float = 0
    min_in_service: int = 0


class Bounds(NamedTuple):
    low: int
    high: int
    desired: int | None
    cooldown_seconds: float = 0

    def clamp(self, size: int) -> int:
        return max(self.low, min(self.high, size))


class Shape(NamedTuple):
    snippet: Callable[[str], JsonMap]
    """The definition of the member with this name."""
    size: int = 0
    bounds: Bounds | None = None
    """Of a group whose members have random names; it takes the place of `size`."""
    names: list[str] | None = None
    """Given by the properties. With neither these nor bounds, members are numbered."""
    rolling: Batches | None = None
    creating: Batches | None = None
    serial: bool = False


LaunchConfiguration = Callable[[Json], JsonMap]
"""From a group's LaunchConfigurationName to its members' `properties` and `metadata`."""


class UnknownShape(Exception):
    """The members depend on a value that is known only later."""


def is_group(resolved_type: str) -> bool:
    return resolved_type in schemas.CONTAINER_SCHEMAS and resolved_type != schemas.STACK


def numbered(skip: Collection[str]) -> Iterator[str]:
    return (name for name in map(str, count()) if name not in skip)


def removals(properties: JsonMap) -> list[str]:
    """The names and ids in a ResourceGroup's `removal_policies`."""
    policies = _known(properties.get("removal_policies")) or ()
    return [str(name) for policy in policies for name in policy.get("resource_list") or ()]


def _known(value: Json) -> Json:
    if has_unknown(value):
        raise UnknownShape
    return value


def _outline(value: Json) -> Json:
    """A value whose keys or length must be known, though its items need not be."""
    return _known(value) if value is UNKNOWN else value


def _batches(policy: Json) -> Batches | None:
    if _known(policy) is None:
        return None
    if "PauseTime" in policy:
        pause = schemas.duration_seconds(policy["PauseTime"])
        return Batches(policy["MaxBatchSize"], pause, policy["MinInstancesInService"])
    return Batches(
        policy.get("max_batch_size", 1), policy.get("pause_time", 0), policy.get("min_in_service", 0)
    )


def _substitute(value: Json, mark: str, name: str) -> Json:
    if isinstance(value, str):
        return value.replace(mark, name)
    if isinstance(value, dict):
        return {key: _substitute(item, mark, name) for key, item in value.items()}
    if isinstance(value, list):
        return [_substitute(item, mark, name) for item in value]
    return value


def _member(definition: Json) -> JsonMap:
    _known(_outline(definition)["type"])
    properties = _outline(definition.get("properties")) or {}
    if not isinstance(properties, dict):
        raise TemplateError("the properties of a group's member must be a map")
    member = {key: value for key, value in definition.items() if value is not None}
    return member | {"properties": {key: value for key, value in properties.items() if value is not None}}


def _resource_group(properties: JsonMap, policy: JsonMap) -> Shape:
    member, mark = _member(properties["resource_def"]), _known(properties["index_var"])
    return Shape(
        lambda name: member | {"properties": _substitute(member["properties"], mark, name)},
        _known(properties["count"]),
        rolling=_batches(policy.get("rolling_update")),
        creating=_batches(policy.get("batch_create")),
    )


def _chain(properties: JsonMap) -> Shape:
    types, shared = _known(properties["resources"]), _outline(properties.get("resource_properties"))
    return Shape(
        lambda name: _member({"type": types[int(name)], "properties": shared}),
        len(types),
        serial=not _known(properties["concurrent"]),
    )


def _deployments(member_type: str, properties: JsonMap, policy: JsonMap) -> Shape:
    servers = _outline(properties["servers"])
    shared = {key: value for key, value in properties.items() if key != "servers"}
    return Shape(
        lambda name: {"type": member_type, "properties": shared | {"server": servers[name]}},
        len(servers),
        names=list(servers),
        rolling=_batches(policy.get("rolling_update")),
        creating=_batches(policy.get("batch_create")),
    )


def _bounds(properties: JsonMap, *keys: str) -> Bounds:
    low, high, desired, cooldown = (_known(properties.get(key)) for key in keys)
    return Bounds(low, high, desired, cooldown or 0)


def _scaling_group(properties: JsonMap) -> Shape:
    member = _member(properties["resource"])
    return Shape(
        lambda _: member,
        bounds=_bounds(properties, "min_size", "max_size", "desired_capacity", "cooldown"),
        rolling=_batches(properties.get("rolling_updates")) or Batches(),
    )


def _instances(kind: str, properties: JsonMap, policy: JsonMap, launch: LaunchConfiguration) -> Shape:
    def snippet(_: str) -> JsonMap:
        member = launch(properties["LaunchConfigurationName"])
        extra = {"Tags": _outline(properties.get("Tags")) or []}
        if subnets := _outline(properties.get("VPCZoneIdentifier")):
            extra["SubnetId"] = subnets[0]
        return _member(member | {"type": "AWS::EC2::Instance", "properties": member["properties"] | extra})

    if kind == schemas.INSTANCE_GROUP:
        bounds = _bounds(properties, "Size", "Size", "Size", "Cooldown")
    else:
        bounds = _bounds(properties, "MinSize", "MaxSize", "DesiredCapacity", "Cooldown")
    rolling = _batches(policy.get("RollingUpdate", policy.get("AutoScalingRollingUpdate")))
    return Shape(snippet, bounds=bounds, rolling=rolling)


def shape_of(kind: str, properties: JsonMap, policy: JsonMap, launch: LaunchConfiguration) -> Shape:
    match kind:
        case schemas.RESOURCE_GROUP:
            return _resource_group(properties, policy)
        case schemas.CHAIN:
            return _chain(properties)
        case schemas.SCALING_GROUP:
            return _scaling_group(properties)
        case schemas.AWS_GROUP | schemas.INSTANCE_GROUP:
            return _instances(kind, properties, policy, launch)
    return _deployments(schemas.DEPLOYMENT_GROUPS[kind], properties, policy)


def _unknown_launch(_: Json) -> JsonMap:
    raise UnknownShape


_MEMBER_ATTRIBUTES = {
    schemas.RESOURCE_GROUP: ("attributes",),
    schemas.CHAIN: ("attributes",),
    schemas.SCALING_GROUP: ("outputs", "outputs_list"),
}


def sample_members(schema: TypeSchema, properties: JsonMap) -> Sample | None:
    """What validation checks of a group, before any value from a resource is known."""
    if not is_group(schema.name):
        return None
    size: int | None = None
    snippets: dict[str, JsonMap] = {}
    vague = properties.get("count") is UNKNOWN  # It may have members, so one is checked.
    try:
        shape = shape_of(schema.name, properties | {"count": 1} if vague else properties, {}, _unknown_launch)
        size = shape.bounds.clamp(shape.bounds.desired or 0) if shape.bounds else shape.size
        names = shape.names or numbered(removals(properties))
        for name in islice(names, size if schema.name == schemas.CHAIN else min(size, 1)):
            snippets[name] = shape.snippet(name)
    except (UnknownShape, KeyError, TemplateError):
        pass  # What is missing or malformed is reported against the schema, or when the group opens.
    return Sample(
        None if vague else size,
        snippets,
        dict.fromkeys(_MEMBER_ATTRIBUTES.get(schema.name, ()), True),
        schema.name in (schemas.RESOURCE_GROUP, schemas.CHAIN),
    )
