"""Converts the properties of each group type into one `GroupSpec`, which the rest of the engine uses."""

from collections.abc import Callable, Collection, Iterator
from itertools import count, islice
from typing import NamedTuple

from stoker_converge.container_types import schemas
from stoker_hot.diagnostics.errors import TemplateError
from stoker_hot.schema import Sample, TypeSchema
from stoker_hot.stack.stack_types import NESTED_STACK_TYPES
from stoker_hot.values import UNKNOWN, Json, JsonMap, has_unknown


class BatchPolicy(NamedTuple):
    """How a group creates or updates its members in batches."""

    size: int = 1
    pause_seconds: float = 0
    min_in_service: int = 0


class SizeBounds(NamedTuple):
    """The size limits of a scaling group."""

    minimum: int
    maximum: int
    desired: int | None
    cooldown_seconds: float = 0

    def clamp(self, size: int) -> int:
        return max(self.minimum, min(self.maximum, size))


class GroupSpec(NamedTuple):
    """What a group's properties and update policy ask for."""

    snippet: Callable[[str], JsonMap]
    """Returns the definition of the member with the given name."""
    size: int = 0
    bounds: SizeBounds | None = None
    """Set for a scaling group, whose members have random names. `size` is then unused."""
    names: list[str] | None = None
    """Set if the properties name the members. With neither names nor bounds, members are numbered."""
    rolling: BatchPolicy | None = None
    batch_create: BatchPolicy | None = None
    serial: bool = False
    """Each member waits for the one before it."""

    @property
    def initial_size(self) -> int:
        return self.bounds.clamp(self.bounds.desired or 0) if self.bounds else self.size


FindLaunchConfiguration = Callable[[Json], JsonMap]
"""Takes a group's LaunchConfigurationName, and returns its members' `properties` and `metadata`."""


class MembersUnknown(Exception):
    """The members depend on a value that is known only later."""


def is_group(resolved_type: str) -> bool:
    return resolved_type in schemas.CONTAINER_SCHEMAS and resolved_type not in NESTED_STACK_TYPES


def numbered_names(skip: Collection[str]) -> Iterator[str]:
    """Yield "0", "1", "2" and so on, without the names in `skip`."""
    return (name for name in map(str, count()) if name not in skip)


def names_to_remove(properties: JsonMap) -> list[str]:
    """Return the names and ids in a ResourceGroup's `removal_policies`."""
    policies = _known(properties.get("removal_policies")) or ()
    return [str(name) for policy in policies for name in policy.get("resource_list") or ()]


def _known(value: Json) -> Json:
    """Return the value, or raise `MembersUnknown` if any part of it is unknown."""
    if has_unknown(value):
        raise MembersUnknown
    return value


def _known_at_top(value: Json) -> Json:
    """Return a map or list whose keys or length must be known, though its items need not be."""
    return _known(value) if value is UNKNOWN else value


def _batch_policy(policy: Json) -> BatchPolicy | None:
    if _known(policy) is None:
        return None
    if "PauseTime" in policy:
        pause = schemas.duration_seconds(policy["PauseTime"])
        return BatchPolicy(policy["MaxBatchSize"], pause, policy["MinInstancesInService"])
    return BatchPolicy(
        policy.get("max_batch_size", 1), policy.get("pause_time", 0), policy.get("min_in_service", 0)
    )


def _substitute(value: Json, index_var: str, name: str) -> Json:
    if isinstance(value, str):
        return value.replace(index_var, name)
    if isinstance(value, dict):
        return {key: _substitute(item, index_var, name) for key, item in value.items()}
    if isinstance(value, list):
        return [_substitute(item, index_var, name) for item in value]
    return value


def _member_snippet(definition: Json, *, keep_null_properties: bool = False) -> JsonMap:
    """Return a member's definition without its null fields.

    A null property that is kept gives a template's parameter its type's empty value, instead of its default.
    Heat keeps them in an `OS::Heat::AutoScalingGroup` and in a chain.
    """
    _known(_known_at_top(definition)["type"])
    properties = _known_at_top(definition.get("properties")) or {}
    if not isinstance(properties, dict):
        raise TemplateError("the properties of a group's member must be a map")
    member = {key: value for key, value in definition.items() if value is not None}
    kept = {key: value for key, value in properties.items() if keep_null_properties or value is not None}
    return member | {"properties": kept}


def _resource_group(properties: JsonMap, policy: JsonMap) -> GroupSpec:
    member, index_var = _member_snippet(properties["resource_def"]), _known(properties["index_var"])
    return GroupSpec(
        lambda name: member | {"properties": _substitute(member["properties"], index_var, name)},
        _known(properties["count"]),
        rolling=_batch_policy(policy.get("rolling_update")),
        batch_create=_batch_policy(policy.get("batch_create")),
    )


def _chain(properties: JsonMap) -> GroupSpec:
    types, shared = _known(properties["resources"]), _known_at_top(properties.get("resource_properties"))
    return GroupSpec(
        lambda name: _member_snippet(
            {"type": types[int(name)], "properties": shared}, keep_null_properties=True
        ),
        len(types),
        serial=not _known(properties["concurrent"]),
    )


def _deployments(member_type: str, properties: JsonMap, policy: JsonMap) -> GroupSpec:
    servers = _known_at_top(properties["servers"])
    shared = {key: value for key, value in properties.items() if key != "servers"}
    return GroupSpec(
        lambda name: {"type": member_type, "properties": shared | {"server": servers[name]}},
        len(servers),
        names=list(servers),
        rolling=_batch_policy(policy.get("rolling_update")),
        batch_create=_batch_policy(policy.get("batch_create")),
    )


def _bounds(properties: JsonMap, *keys: str) -> SizeBounds:
    minimum, maximum, desired, cooldown = (_known(properties.get(key)) for key in keys)
    return SizeBounds(minimum, maximum, desired, cooldown or 0)


def _scaling_group(properties: JsonMap) -> GroupSpec:
    member = _member_snippet(properties["resource"], keep_null_properties=True)
    return GroupSpec(
        lambda _: member,
        bounds=_bounds(properties, "min_size", "max_size", "desired_capacity", "cooldown"),
        rolling=_batch_policy(properties.get("rolling_updates")) or BatchPolicy(),
    )


def _instances(
    resolved_type: str, properties: JsonMap, policy: JsonMap, find_launch: FindLaunchConfiguration
) -> GroupSpec:
    def snippet(_: str) -> JsonMap:
        member = find_launch(properties["LaunchConfigurationName"])
        extra = {"Tags": _known_at_top(properties.get("Tags")) or []}
        if subnets := _known_at_top(properties.get("VPCZoneIdentifier")):
            extra["SubnetId"] = subnets[0]
        if balancers := _known_at_top(properties.get("LoadBalancerNames")):
            extra["LoadBalancerNames"] = balancers
        return _member_snippet(
            member | {"type": "AWS::EC2::Instance", "properties": member["properties"] | extra}
        )

    if resolved_type == schemas.INSTANCE_GROUP:
        bounds = _bounds(properties, "Size", "Size", "Size", "Cooldown")
    else:
        bounds = _bounds(properties, "MinSize", "MaxSize", "DesiredCapacity", "Cooldown")
    rolling = _batch_policy(policy.get("RollingUpdate", policy.get("AutoScalingRollingUpdate")))
    return GroupSpec(snippet, bounds=bounds, rolling=rolling)


def group_spec(
    resolved_type: str, properties: JsonMap, policy: JsonMap, find_launch: FindLaunchConfiguration
) -> GroupSpec:
    """Return the spec of a group. Raises `MembersUnknown` if its members cannot be told yet."""
    match resolved_type:
        case schemas.RESOURCE_GROUP:
            return _resource_group(properties, policy)
        case schemas.CHAIN:
            return _chain(properties)
        case schemas.SCALING_GROUP:
            return _scaling_group(properties)
        case schemas.AWS_GROUP | schemas.INSTANCE_GROUP:
            return _instances(resolved_type, properties, policy, find_launch)
    return _deployments(schemas.DEPLOYMENT_GROUPS[resolved_type], properties, policy)


def unknown_launch_configuration(_: Json) -> JsonMap:
    """A `FindLaunchConfiguration` for callers that need no members from a launch configuration."""
    raise MembersUnknown


_MEMBER_ATTRIBUTES = {
    schemas.RESOURCE_GROUP: ("attributes",),
    schemas.CHAIN: ("attributes",),
    schemas.SCALING_GROUP: ("outputs", "outputs_list"),
}


def sample_members(schema: TypeSchema, properties: JsonMap) -> Sample | None:
    """Return a few members for validation to check, or None if the type is not a group."""
    if not is_group(schema.name):
        return None
    size: int | None = None
    snippets: dict[str, JsonMap] = {}
    count_unknown = properties.get("count") is UNKNOWN  # The group may have members, so one is checked.
    try:
        spec = group_spec(
            schema.name,
            properties | {"count": 1} if count_unknown else properties,
            {},
            unknown_launch_configuration,
        )
        size = spec.initial_size
        names = spec.names or numbered_names(names_to_remove(properties))
        for name in islice(names, size if schema.name == schemas.CHAIN else min(size, 1)):
            snippets[name] = spec.snippet(name)
    except (MembersUnknown, KeyError, TemplateError):
        pass  # What is missing or malformed is reported against the schema, or when the group opens.
    return Sample(
        count=None if count_unknown else size,
        snippets=snippets,
        member_attributes=dict.fromkeys(_MEMBER_ATTRIBUTES.get(schema.name, ()), True),
        forwards=schema.name in (schemas.RESOURCE_GROUP, schemas.CHAIN),
    )
