"""The `OS::Mistral::CronTrigger` type."""

from stoker_hot.values import JsonMap
from stoker_openstack.apis import MISTRAL
from stoker_openstack.identity import NewMatch
from stoker_openstack.mistral.executions import workflow_field
from stoker_openstack.rest_resource import RestResource
from stoker_openstack.schema_helpers import IMMUTABLE_NAME, at_least_one, immutable, live, schema
from stoker_openstack.stages import StageContext
from stoker_resources.contract import Gone


class CronTrigger(RestResource):
    """A Mistral cron trigger, whose name is its id."""

    collection = MISTRAL.collection("cron_triggers", id_field="name")
    identity = NewMatch("name", unique=True)
    serial_field = ("id",)
    max_generated_name_length = 200
    schema = schema(
        "OS::Mistral::CronTrigger",
        "Runs a workflow on a schedule.",
        {
            "name": IMMUTABLE_NAME,
            "workflow": immutable(
                "map",
                "What it runs.",
                required=True,
                fields={
                    "name": immutable("string", "The workflow, by name or id.", required=True),
                    "input": immutable("map", "The workflow's input."),
                },
            ),
            "pattern": immutable("string", "A cron expression.", {"custom_constraint": "cron_expression"}),
            "first_time": immutable(
                "string", "The first run, as `YYYY-MM-DD HH:MM` in UTC.", field="first_execution_time"
            ),
            "count": immutable("integer", "How many times it runs.", field="remaining_executions"),
        },
        {
            "next_execution_time": live("string", "When it runs next."),
            "remaining_executions": live("integer", "How many runs are left."),
        },
        check=lambda values: at_least_one(values, "pattern", "first_time"),
        holds_data="none",
    )

    async def create_body(self, context: StageContext) -> JsonMap:
        import json

        body = {key: value for key, value in (await super().create_body(context)).items() if value}
        workflow = body.pop("workflow")
        inputs = {"workflow_input": json.dumps(workflow.get("input", {}))}
        return body | workflow_field(workflow["name"]) | inputs

    async def fetch(self, context: StageContext) -> JsonMap:
        """Return the trigger. Mistral deletes one after its last run, which is not drift."""
        try:
            return await super().fetch(context)
        except Gone:
            if context.desired.get("pattern") and not context.desired.get("count"):
                raise
            return {"name": context.physical_id, "remaining_executions": 0}
