"""The `OS::Mistral::ExternalResource` type."""

from dataclasses import replace
from typing import ClassVar

from stoker_hot.schema import Effect
from stoker_hot.values import JsonMap, same
from stoker_openstack.mistral.executions import EXECUTION, start
from stoker_openstack.schema_helpers import attribute, immutable, mutable, schema, unsupported
from stoker_openstack.stages import NotReady, Plans, SaveProgress, Stage, StageContext, StagedResource
from stoker_resources.contract import ActionFailed, NeedsReplacement
from stoker_resources.naming import derived_id

_VERBS = ("create", "update", "suspend", "resume", "delete")
_START, _WAIT = Stage("start_workflow", stored_as="start"), Stage("wait_for_workflow", stored_as="wait")
_ACTION_FIELDS = {
    "workflow": immutable("string", "The workflow, by name or id.", required=True),
    "params": immutable("map", "The execution's parameters, such as `env`.", default={}),
}


def _effects(old: JsonMap, new: JsonMap) -> dict[str, Effect]:
    names, before, after = new.get("replace_on_change_inputs"), old.get("input"), new.get("input")
    if not (isinstance(names, list) and isinstance(before, dict) and isinstance(after, dict)):
        return {}
    changed = any(not same(before.get(str(name)), after.get(str(name))) for name in names)
    return {"input": "replace"} if changed else {}


def _execution_id(context: StageContext) -> str:
    """Return the id of the action's execution. Mistral starts only one execution for each id."""
    return derived_id(context.call.token, context.call.action_id)


class ExternalResource(StagedResource):
    """A resource whose actions are workflows. As in Heat, its data has their `outputs` as JSON text."""

    plans: ClassVar[Plans] = {**dict.fromkeys(_VERBS, (_START, _WAIT)), "read": ()}
    schema = schema(
        "OS::Mistral::ExternalResource",
        "Something outside the cloud that Mistral's workflows create, update and delete. An output named "
        "`resource_id` becomes its id, and later workflows get all outputs as `env().heat_extresource_data`.",
        {
            "actions": immutable(
                "map",
                "The workflow of each action.",
                required=True,
                fields={
                    verb.upper(): immutable("map", f"What runs to {verb} it.", fields=_ACTION_FIELDS)
                    for verb in _VERBS
                },
            ),
            "input": mutable("map", "The input of every workflow.", default={}),
            "description": immutable("string", "The description of each execution.", default="Heat managed"),
            "replace_on_change_inputs": immutable("list", "The inputs whose change replaces it.", default=[]),
            "always_update": replace(
                unsupported("boolean", "change an input to run the update workflow."), default=False
            ),
        },
        {"output": attribute("map", "The merged outputs of its workflows.")},
        may_replace=["input"],
        effects=_effects,
        holds_data="persistent",
    )

    def _action(self, context: StageContext) -> JsonMap | None:
        """Return the workflow and the parameters of the running action, or None if nothing is to be run."""
        if context.call.verb == "update" and not context.changed("input"):
            return None
        return context.desired["actions"].get(context.call.verb.upper())  # type: ignore[no-any-return]

    def _outputs(self, context: StageContext) -> JsonMap:
        import json

        return dict(json.loads(context.data.get("outputs", "{}")))

    async def start_workflow(self, context: StageContext) -> None:
        """Start the action's workflow. A create first stores an id, so that its failure is deleted too."""
        if context.call.verb == "update" and _effects(context.previous, context.desired):
            raise NeedsReplacement
        if not context.physical_id:
            context.physical_id = _execution_id(context)
            raise SaveProgress
        if action := self._action(context):
            params = action["params"]
            if context.call.verb != "create":
                earlier = {"heat_extresource_data": self._outputs(context)}
                params = params | {"env": params.get("env", {}) | earlier}
            fields = {"id": _execution_id(context), "description": context.desired["description"]}
            await start(context.cloud, action["workflow"], context.desired["input"], params, **fields)

    async def wait_for_workflow(self, context: StageContext) -> None:
        """Wait until the workflow has succeeded, and store its output."""
        import json

        if not self._action(context):
            return
        execution = await context.cloud.get(EXECUTION, _execution_id(context))
        if execution["state"] in ("ERROR", "CANCELLED"):
            cause = str(execution.get("state_info") or "")[:1000]
            raise ActionFailed(f"The execution {execution['id']} ended in {execution['state']}: {cause}")
        if execution["state"] != "SUCCESS":
            raise NotReady
        output = json.loads(execution.get("output") or "{}")
        context.data["outputs"] = json.dumps(self._outputs(context) | output)
        context.physical_id = str(output.get("resource_id") or context.physical_id)[:255]

    async def attributes(self, context: StageContext) -> JsonMap:
        return {"output": self._outputs(context), "show": None}
