"""Answers CloudFormation's `DescribeStackResource`, with which `cfn-init` and `cfn-hup` read metadata."""

from stoker_api.aws_signature import SignedQuery
from stoker_api.encoding import iso_time
from stoker_api.errors import Forbidden, NotFound, NotSupported, quoted
from stoker_api.services.context import ApiContext
from stoker_converge.model.rows import Resource
from stoker_hot.diagnostics import heat_phrases
from stoker_hot.values import JsonMap
from stoker_resources.software.access import AccessKey, AccessPolicy, User
from stoker_store.api import resources, stacks
from stoker_store.core.database import Connection

ACTION = "DescribeStackResource"


async def describe_resource(context: ApiContext, request: SignedQuery) -> JsonMap:
    """Verify the request's access key and its user's policies, and return a `StackResourceDetail`."""
    if request.query.get("Action") != ACTION:
        raise NotSupported(f"Of CloudFormation's API, this server has only {ACTION}.")
    name = request.query.get("LogicalResourceId", "")
    async with context.db.connection() as connection:
        key = await _signing_key(context, connection, request)
        project = await stacks.project_of(connection, key.stack_id)
        stack = await stacks.by_id(connection, project or "", key.stack_id)
        wanted = request.query.get("StackName", "")
        if stack is None or wanted.rpartition("/")[2] not in (stack.name, stack.id):
            raise Forbidden(f"The access key does not belong to the stack {quoted(wanted)}.")
        if not await _is_allowed(context, connection, key, name):
            raise Forbidden(f"The access key's user may not describe the resource {quoted(name)}.")
        row = await resources.find_resource(connection, context.db.vault, stack.id, name)
    if row is None or row.stack_id != stack.id:
        raise NotFound(heat_phrases.resource_not_found(name, stack.name), "ResourceNotFound")
    return {
        "StackName": stack.name,
        "StackId": f"arn:openstack:heat::{stack.project}:stacks/{stack.name}/{stack.id}",
        "LogicalResourceId": row.name,
        "ResourceType": row.type,
        "ResourceStatus": f"{row.action}_{row.status}",
        "LastUpdatedTimestamp": iso_time(row.updated_at or stack.created_at),
        "Metadata": row.metadata or {},
    }


async def _signing_key(context: ApiContext, connection: Connection, request: SignedQuery) -> Resource:
    """Return the access key that signed the request. An adopted key may have the id of another."""
    for row in await resources.anywhere_by_physical_id(connection, context.db.vault, request.key_id):
        is_key = row.resolved_type == AccessKey.schema.name and row.properties.get("Status") != "Inactive"
        secret = row.attributes.get("SecretAccessKey")
        if is_key and isinstance(secret, str) and request.is_signed_with(secret):
            return row
    raise Forbidden("The access key is unknown or inactive, or the signature is wrong.")


async def _is_allowed(context: ApiContext, connection: Connection, key: Resource, name: str) -> bool:
    """Return whether the key's user exists, and each of its policies lists the resource."""
    vault = context.db.vault
    users = await resources.by_physical_id(connection, vault, key.stack_id, key.properties["UserName"])
    if not users or users[0].resolved_type != User.schema.name:
        return False
    for policy_name in users[0].properties.get("Policies") or ():
        if not isinstance(policy_name, str):  # Heat ignores a policy document too.
            continue
        policy = await resources.find_resource(connection, vault, key.stack_id, policy_name)
        is_policy = policy is not None and policy.resolved_type == AccessPolicy.schema.name
        if not (policy and is_policy and name in policy.properties.get("AllowedResources", ())):
            return False
    return True
