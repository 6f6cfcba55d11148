"""Scaling policies and launch configurations. They only hold settings: the planner does the scaling."""

from collections.abc import Callable, Iterator

from stoker_hot.schema import Attribute, Kind, Property, TypeSchema
from stoker_hot.values import UNKNOWN, JsonMap
from stoker_resources.contract import ActionFailed, Call, Done, ResourceType, Step
from stoker_resources.naming import physical_name

_NOT_NEGATIVE = [{"range": {"min": 0}}]
_SIGNED_URL = Attribute("string", "A signed URL. A POST to it applies the policy, with no token.")


def _policy_properties(names: list[str], adjustment_types: list[str], number: Kind) -> dict[str, Property]:
    """Return a scaling policy's properties, under Heat's names or CloudFormation's.

    `names` lists, in order: the group, the adjustment, the adjustment's type, the cooldown and the minimum
    step.
    """
    properties = [
        Property("string", "The group to resize, from `get_resource`.", required=True),
        Property(number, "The change, the new size or the percentage.", required=True, on_change="in_place"),
        Property(
            "string",
            "How the adjustment is read.",
            required=True,
            on_change="in_place",
            constraints=[{"allowed_values": adjustment_types}],
        ),
        Property(number, "For how many seconds after a resize signals are dropped.", on_change="in_place"),
        Property(
            "integer",
            "The smallest number of members that a percentage adds or removes.",
            on_change="in_place",
            constraints=_NOT_NEGATIVE,
        ),
    ]
    return dict(zip(names, properties, strict=True))


def _step_needs_percentage(step: str, kind: str, percentage: str) -> Callable[[JsonMap], Iterator[str]]:
    """Return a check that a minimum step is set only for a percentage adjustment."""

    def problems(properties: JsonMap) -> Iterator[str]:
        if properties.get(step, UNKNOWN) is not UNKNOWN and properties.get(kind) not in (percentage, UNKNOWN):
            yield f"{step} applies only when {kind} is {percentage}"

    return problems


class ScalingPolicy(ResourceType):
    """A signed URL that resizes a group. The API and the planner handle its signals."""

    schema = TypeSchema(
        "OS::Heat::ScalingPolicy",
        "Resizes a group each time that it is signalled.",
        properties=_policy_properties(
            [
                "auto_scaling_group_id",
                "scaling_adjustment",
                "adjustment_type",
                "cooldown",
                "min_adjustment_step",
            ],
            ["change_in_capacity", "exact_capacity", "percent_change_in_capacity"],
            "number",
        ),
        attributes={"alarm_url": _SIGNED_URL, "signal_url": _SIGNED_URL},
        signals="scale",
        check=_step_needs_percentage("min_adjustment_step", "adjustment_type", "percent_change_in_capacity"),
        holds_data="persistent",
    )

    async def create(self, call: Call) -> Step:
        urls = dict.fromkeys(self.schema.attributes, call.host.signal_url(call))
        return Done(call.physical_id or call.token, urls)

    adopt = create


class AwsScalingPolicy(ScalingPolicy):
    """A scaling policy with CloudFormation's property names."""

    schema = TypeSchema(
        "AWS::AutoScaling::ScalingPolicy",
        "A scaling policy in CloudFormation's spelling. `get_resource` gives its URL.",
        properties=_policy_properties(
            ["AutoScalingGroupName", "ScalingAdjustment", "AdjustmentType", "Cooldown", "MinAdjustmentStep"],
            ["ChangeInCapacity", "ExactCapacity", "PercentChangeInCapacity"],
            "integer",
        ),
        attributes={"AlarmUrl": _SIGNED_URL},
        reference="AlarmUrl",
        signals="scale",
        check=_step_needs_percentage("MinAdjustmentStep", "AdjustmentType", "PercentChangeInCapacity"),
        holds_data="persistent",
    )


def _launch_problems(properties: JsonMap) -> Iterator[str]:
    if properties.get("InstanceId"):
        yield "InstanceId is not supported: give ImageId and InstanceType in its place"
    elif not (properties.get("ImageId") and properties.get("InstanceType")):
        yield "ImageId and InstanceType are both required"


_VOLUME = {
    "SnapshotId": Property("string", "The snapshot that the volume starts from.", required=True),
    "VolumeSize": Property("string", "Its size in GB."),
    "DeleteOnTermination": Property("boolean", "Whether it goes with the instance.", default=True),
}
_DEVICE = {
    "DeviceName": Property("string", "The device that the guest sees.", required=True),
    "Ebs": Property("map", "The volume behind it.", required=True, fields=_VOLUME),
}
_HINT = {
    "Key": Property("string", "The hint's name.", required=True),
    "Value": Property("string", "Its value.", required=True),
}


class LaunchConfiguration(ResourceType):
    """The settings that a group reads for its members. It creates no object."""

    schema = TypeSchema(
        "AWS::AutoScaling::LaunchConfiguration",
        "The properties that a group gives each of its instances. Any change makes a new one.",
        properties={
            "ImageId": Property("string", "The image to boot."),
            "InstanceType": Property("string", "The flavor."),
            "InstanceId": Property("string", "A server to copy the settings from. Not supported."),
            "KeyName": Property("string", "The key pair to install."),
            "UserData": Property("string", "What the guest runs at its first boot."),
            "SecurityGroups": Property("list", "The names of the security groups to join."),
            "BlockDeviceMappings": Property(
                "list", "Volumes to attach.", item=Property("map", fields=_DEVICE)
            ),
            "NovaSchedulerHints": Property("list", "Hints on placement.", item=Property("map", fields=_HINT)),
        },
        replace_on_metadata=True,
        check=_launch_problems,
        shares_properties=True,
        holds_data="none",
    )

    async def create(self, call: Call) -> Step:
        for problem in _launch_problems(call.properties):
            raise ActionFailed(problem)
        return Done(physical_name(call))
