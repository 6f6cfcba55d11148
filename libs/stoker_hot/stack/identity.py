"""The identity of a stack, and the pseudo parameters that expose it to a template."""

from typing import Final, NamedTuple

from stoker_hot.values import UNKNOWN, JsonMap

_CFN_REGION: Final = "ap-southeast-1"
"""The value of `AWS::Region` in Heat, wherever Heat runs."""


class StackIdentity(NamedTuple):
    """The id, name and project of a stack. During validation, a field that has no value yet is empty."""

    stack_id: str
    stack_name: str
    project: str


def pseudo_parameters(identity: StackIdentity, *, cfn: bool) -> JsonMap:
    """Return the parameters that every template has, under their HOT or CloudFormation names."""
    stack_id, name = identity.stack_id or UNKNOWN, identity.stack_name or UNKNOWN
    if not cfn:
        return {
            "OS::stack_id": stack_id,
            "OS::project_id": identity.project or UNKNOWN,
            "OS::stack_name": name,
        }
    arn = f"arn:openstack:heat::{identity.project}:stacks/{name}/{stack_id}" if identity.stack_id else UNKNOWN
    return {"AWS::StackId": arn, "AWS::Region": _CFN_REGION, "AWS::StackName": name}
