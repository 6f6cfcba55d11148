"""Starts Mistral's workflows."""

from typing import TYPE_CHECKING

from stoker_hot.values import JsonMap
from stoker_openstack.apis import MISTRAL

if TYPE_CHECKING:
    from stoker_openstack.client import CloudClient

EXECUTION = MISTRAL.collection("executions")


def workflow_field(reference: str) -> JsonMap:
    """Return the field that names a workflow, which differs for an id and a name."""
    from stoker_openstack.client import is_id

    return {"workflow_id" if is_id(reference) else "workflow_name": reference}


async def start(
    cloud: "CloudClient", workflow: str, inputs: JsonMap, params: JsonMap, **fields: str
) -> JsonMap:
    """Start an execution, and return it. If `fields` has the `id` of an earlier one, that one is returned."""
    import json

    encoded = {"input": json.dumps(inputs), "params": json.dumps(params)}
    return await cloud.create(EXECUTION, workflow_field(workflow) | encoded | fields)
