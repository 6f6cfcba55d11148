"""The `OS::Mistral::Workflow` type."""

from collections.abc import Iterator

from stoker_hot.schema import Attribute
from stoker_hot.values import UNKNOWN, Json, JsonMap
from stoker_openstack.apis import MISTRAL, WORKFLOW
from stoker_openstack.identity import NewMatch
from stoker_openstack.mistral.executions import EXECUTION, start
from stoker_openstack.rest_resource import RestResource
from stoker_openstack.schema_helpers import (
    IMMUTABLE_NAME,
    attribute,
    exactly_one,
    immutable,
    map_items,
    map_of,
    mutable,
    one_of,
    schema,
)
from stoker_openstack.stages import StageContext
from stoker_resources.contract import ActionFailed, Signal

_TASK_DEFAULTS = {
    "on_success": immutable("list", "The tasks that follow a success."),
    "on_error": immutable("list", "The tasks that follow a failure."),
    "on_complete": immutable("list", "The tasks that follow in either case."),
    "requires": immutable("list", "In a reverse workflow, the tasks that come first."),
    "retry": immutable("map", "How a failure is retried, as `count`, `delay` and `break-on`."),
    "wait_before": immutable("integer", "The seconds to wait before the task."),
    "wait_after": immutable("integer", "The seconds to wait after it."),
    "pause_before": immutable("boolean", "Whether the workflow pauses before the task."),
    "timeout": immutable("integer", "After how many seconds the task fails."),
    "concurrency": immutable("integer", "How many items of `with_items` run at the same time."),
}
_TASK = map_of(
    name=immutable("string", "The task's name.", required=True),
    description=immutable("string", "What it is for."),
    action=immutable("string", "The action that it runs."),
    workflow=immutable("string", "The workflow that it runs instead."),
    input=immutable("map", "The input of that action or workflow."),
    publish=immutable("map", "The variables that it sets for later tasks."),
    with_items=immutable("string", "A loop, such as `vm in <% $.vms %>`."),
    keep_result=immutable("boolean", "Whether Mistral stores its result."),
    target=immutable("string", "The group of executors that runs it."),
    join=immutable("string", "How many earlier tasks it waits for: `all`, `one` or a number."),
    policies=immutable("map", "Deprecated: give its keys in the task itself."),
    **_TASK_DEFAULTS,
)
_IN_DEFINITION = ("type", "description", "tags", "input", "output", "task_defaults", "tasks")
_EXECUTION_FIELDS = ("id", "workflow_name", "created_at", "updated_at", "state")


def _problems(values: JsonMap) -> Iterator[str]:
    params = values.get("params", {})
    if values.get("type") == "reverse" and params is not UNKNOWN and "task_name" not in params:
        yield 'a reverse workflow needs "task_name" in "params"'
    for task in map_items(values, "tasks"):
        yield from exactly_one(task, "action", "workflow")
        policies = task["policies"] if isinstance(task.get("policies"), dict) else {}
        for key in sorted(policies.keys() & task.keys()):
            yield f'a task has "{key}" both in "policies" and in itself'
        if "requires" in task and values.get("type") == "direct":
            yield 'a task can have "requires" only in a reverse workflow'
        if "concurrency" in task and "with_items" not in task:
            yield 'a task can have "concurrency" only with "with_items"'


def _hyphenated(values: JsonMap) -> JsonMap:
    return {key.replace("_", "-"): value for key, value in values.items() if value is not None}


def _underscored(values: JsonMap) -> JsonMap:
    return {key.replace("-", "_"): value for key, value in values.items()}


def _task_definition(task: JsonMap) -> JsonMap:
    fields = _hyphenated(task | task.get("policies", {}) | {"name": None, "policies": None})
    return fields | {"join": int(fields["join"])} if fields.get("join", "").isdecimal() else fields


def _section(key: str, value: Json) -> Json:
    """Return a property's value in Mistral's language."""
    if key == "tasks":
        return {task["name"]: _task_definition(task) for task in value}
    if key == "task_defaults":
        return {name: item for name, item in _hyphenated(value).items() if item}
    return sorted(value) if key == "input" else value


def _property(key: str, section: Json) -> Json:
    """Return a section of a definition as the value of a property."""
    if key == "tasks":
        return [{"name": name, **_underscored(task)} for name, task in section.items()]
    if key == "input":
        return dict.fromkeys(map(str, section or ()))
    return _underscored(section or {}) if key == "task_defaults" else section


class Workflow(RestResource):
    """A Mistral workflow, whose name is its id. The executions that signals start have the create token."""

    collection = WORKFLOW
    identity = NewMatch("name", unique=True)
    serial_field = ("id",)
    max_generated_name_length = 80
    schema = schema(
        "OS::Mistral::Workflow",
        "A workflow in Mistral. A signal runs it, and may have `input` and `params` that override these.",
        {
            "name": IMMUTABLE_NAME,
            "type": mutable(
                "string", "Whether tasks name what follows them, or what they require.",
                one_of("direct", "reverse"), required=True,
            ),
            "description": mutable("string", "What it is for."),
            "tags": mutable("list", "Its tags."),
            "input": mutable("map", "Its inputs, with their values in a run that a signal starts."),
            "output": mutable("map", "Its outputs, as expressions."),
            "params": mutable("map", "The parameters of such a run; a reverse workflow needs `task_name`."),
            "use_request_body_as_input": mutable("boolean", "Whether a signal's whole body is the input."),
            "task_defaults": mutable("map", "Settings for every task.", fields=_TASK_DEFAULTS),
            "tasks": mutable("list", "Its tasks.", {"length": {"min": 1}}, required=True, item=_TASK),
        },
        {
            "data": attribute("map", "Its `name` and `input`."),
            "alarm_url": attribute("string", "A signed URL. A POST to it runs the workflow, with no token."),
            "executions": Attribute("list", "The runs that signals started.", live=True, on_request=True),
        },
        check=_problems,
        signals="call",
        holds_data="none",
    )  # fmt: skip

    async def create_body(self, context: StageContext) -> JsonMap:
        return {"name": self.object_name(context)}

    async def _send_definition(self, context: StageContext, method: str, name: str) -> None:
        import yaml

        sections = {
            key: _section(key, context.desired[key]) for key in _IN_DEFINITION if key in context.desired
        }
        workflow = _hyphenated({key: section for key, section in sections.items() if section})
        text = yaml.safe_dump({"version": "2.0", name: workflow}, sort_keys=False)
        headers = {"Content-Type": "text/plain", "Accept": "*/*"}
        await context.cloud.send(MISTRAL, method, WORKFLOW.path, text.encode(), headers=headers)

    async def send_create(self, context: StageContext, body: JsonMap) -> JsonMap:
        await self._send_definition(context, "POST", body["name"])
        return body

    async def update_object(self, context: StageContext) -> None:
        if context.changed(*_IN_DEFINITION):
            await self._send_definition(context, "PUT", context.physical_id)

    async def _executions(self, context: StageContext, **query: Json) -> list[JsonMap]:
        return await context.cloud.list(EXECUTION, description=context.token_mark, **query)

    async def delete_object(self, context: StageContext) -> None:
        for execution in await self._executions(context):
            await context.cloud.delete(EXECUTION, execution["id"], force=True)
        await super().delete_object(context)

    async def observe(self, context: StageContext) -> None:
        import yaml

        definition = yaml.safe_load((await self.fetch(context))["definition"])
        sections, desired = _underscored(definition[context.physical_id]), context.desired
        context.notes.observed = {
            key: _property(key, sections.get(key))
            for key in _IN_DEFINITION
            if key in desired and (_section(key, desired[key]) or None) != sections.get(key)
        }

    async def signal(self, signal: Signal) -> None:
        """Start an execution, with the signal's input and parameters over those of the template."""
        from stoker_openstack.client import CloudClient
        from stoker_openstack.connection import connection_with

        values, body = signal.properties, signal.body
        given = {"input": body} if values.get("use_request_body_as_input") else body or {}
        if not isinstance(given, dict) or not all(
            isinstance(given.get(key) or {}, dict) for key in ("input", "params")
        ):
            raise ActionFailed("The signal, its input and its params must be JSON objects.")
        if unknown := sorted((given.get("input") or {}).keys() - values.get("input", {}).keys()):
            raise ActionFailed(f'The workflow has no input "{unknown[0][:80]}".')
        inputs, params = (values.get(key, {}) | (given.get(key) or {}) for key in ("input", "params"))
        cloud = CloudClient(connection_with(signal.credentials))
        await start(cloud, signal.physical_id, inputs, params, description=f"stoker:{signal.token}")

    async def derived_attributes(self, context: StageContext, actual: JsonMap) -> JsonMap:
        import json

        executions = (
            await self._executions(context, include_output=True) if context.asked("executions") else []
        )
        return {
            "data": {"name": context.physical_id, "input": context.desired.get("input")},
            "alarm_url": context.call.host.signal_url(context.call),
            "executions": [
                {key: each.get(key) for key in _EXECUTION_FIELDS}
                | {key: json.loads(each.get(key) or "{}") for key in ("input", "output")}
                for each in executions
            ],
        }
