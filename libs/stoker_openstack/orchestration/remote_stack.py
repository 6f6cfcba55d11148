"""The type behind an `OS::Heat::Stack` in another region or cloud, whose server may be Heat or Stoker."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from stoker_hot.schema import Effect, Property
from stoker_hot.values import JsonMap
from stoker_openstack.errors import CloudObjectNotFound, CloudOutcomeUnknown
from stoker_openstack.schema_helpers import attribute, live, mutable, schema
from stoker_openstack.service import Service
from stoker_openstack.stages import (
    OBSERVE,
    NotReady,
    Plans,
    RetryAttempt,
    Stage,
    StageContext,
    StagedResource,
    build_context,
    rules_out_create,
)
from stoker_resources.contract import ActionFailed, Call, Gone, NeedsReplacement
from stoker_resources.naming import is_generated_name, physical_name

if TYPE_CHECKING:
    from stoker_openstack.client import CloudClient

STACK = Service("orchestration", "v1").collection("stacks")
_SEND = Stage("send_request", stored_as="send")
_WAIT = Stage("wait_for_operation", stored_as="wait")
_CONTEXT = {
    "region_name": Property("string", "The region. Changing it replaces the stack."),
    "credential_secret_id": Property(
        "string", "A Barbican secret with `auth_type` and `auth` for another cloud, as JSON."
    ),
    "ca_cert": Property("string", "The authorities to trust there, in PEM."),
    "insecure": Property("boolean", "Whether to accept any certificate.", default=False),
}
_ENVIRONMENT = {"parameter_defaults": Property("map", sensitive=True), "resource_registry": Property("map")}


def _effects(old: JsonMap, new: JsonMap) -> dict[str, Effect]:
    before, after = (each.get("context") or {} for each in (old, new))
    moves = isinstance(after, dict) and before.get("region_name") != after.get("region_name")
    return {"context": "replace"} if moves else {}


class RemoteStack(StagedResource):
    """A stack that another orchestration service runs. Its unique name identifies it after a crash."""

    schema = schema(
        "Stoker::OpenStack::RemoteStack",
        "A stack in another region or cloud. An `OS::Heat::Stack` with a `context` becomes one.",
        {
            "context": mutable("map", "Where the stack is.", fields=_CONTEXT),
            "template": mutable("string", "The text of the template.", required=True),
            "parameters": mutable("map", "Values for its parameters.", default={}),
            "timeout": mutable("integer", "The time limit of its operations, in minutes."),
            "files": mutable("map", "Its files; by default those that its templates name."),
            "environment": mutable("map", "Its environment; by default this stack's.", fields=_ENVIRONMENT),
        },
        {"stack_name": attribute("string", "Its name."), "outputs": live("map", "Its outputs, by key.")},
        effects=_effects,
        holds_data="persistent",
    )
    plans: ClassVar[Plans] = {
        "create": (Stage("create_stack", stored_as="create"), _WAIT),
        **dict.fromkeys(("update", "delete", "suspend", "resume"), (_SEND, _WAIT)),
        "read": (OBSERVE,),
    }

    async def _remote(self, context: StageContext) -> "CloudClient":
        from stoker_openstack.orchestration.remote_context import remote_client

        return await remote_client(context.cloud, context.desired.get("context") or {})

    def _definition(self, context: StageContext) -> JsonMap:
        given = {key: context.desired.get(key) or {} for key in ("parameters", "files", "environment")}
        return given | {
            "template": context.desired["template"],
            "timeout_mins": context.desired.get("timeout"),
            "disable_rollback": True,  # A rollback of the stack that holds this one sends the old definition.
        }

    def _name(self, call: Call) -> str:
        name = re.sub(r"[^\w.-]", "-", physical_name(call), flags=re.ASCII)[-200:]
        return name if name[0].isalpha() else f"s{name}"

    async def _find(self, context: StageContext) -> list[str]:
        """Return the stacks that have the generated name, or else one that was generated before a move."""
        remote = await self._remote(context)
        stacks = await remote.list(STACK, name=self._name(context.call)) or await remote.list(STACK)
        return [stack["id"] for stack in stacks if is_generated_name(context.call, stack["stack_name"])]

    async def find(self, call: Call) -> Sequence[str]:
        from stoker_openstack.orchestration.remote_context import InvalidContext

        try:
            return await self._find(await build_context(call))
        except ActionFailed as error:
            if isinstance(error, CloudObjectNotFound | InvalidContext) or await rules_out_create(call, error):
                return ()
            raise

    async def _fetch(self, context: StageContext, *, with_outputs: bool = False) -> JsonMap:
        remote = await self._remote(context)
        stack = await remote.get_or_none(STACK, context.physical_id, resolve_outputs=with_outputs)
        if stack is None or stack["stack_status"] == "DELETE_COMPLETE":
            if context.call.verb == "read":
                await remote.confirm_not_found()
            raise Gone(f"The remote stack {context.physical_id} no longer exists.")
        return stack

    async def _last_event(self, context: StageContext, stack: JsonMap) -> str:
        path = STACK.object_path(stack["stack_name"], stack["id"], "events")
        query = {"sort_dir": "desc", "limit": 1}
        events = (await (await self._remote(context)).request(STACK, "GET", path, **query))["events"]
        return str(events[0]["id"]) if events else ""

    async def create_stack(self, context: StageContext) -> None:
        """Request the stack, unless an earlier attempt has."""
        if not context.physical_id and context.resumed:
            context.physical_id = next(iter(await self._find(context)), "")
        if not context.physical_id:
            body = self._definition(context) | {"stack_name": self._name(context.call)}
            try:
                created = await (await self._remote(context)).request(STACK, "POST", STACK.path, body)
            except CloudOutcomeUnknown as error:
                raise RetryAttempt(error) from None
            context.physical_id = created["stack"]["id"]

    async def send_request(self, context: StageContext) -> None:
        """Start the operation, and note the stack's last event before it."""
        verb = context.call.verb
        if verb == "update" and _effects(context.previous, context.desired):
            raise NeedsReplacement
        stack, remote = await self._fetch(context), await self._remote(context)
        if verb != "update" and stack["stack_status"] in (
            f"{verb.upper()}_IN_PROGRESS",
            f"{verb.upper()}_COMPLETE",
        ):
            return
        context.data["event_before"] = await self._last_event(context, stack)
        path = STACK.object_path(stack["stack_name"], stack["id"])
        if verb == "update":
            await remote.request(STACK, "PUT", path, self._definition(context))
        elif verb == "delete":
            await remote.request(STACK, "DELETE", path)
        else:
            await remote.request(STACK, "POST", f"{path}/actions", {verb: None})

    async def wait_for_operation(self, context: StageContext) -> None:
        """Wait until the operation has ended. Heat shows the previous status for a moment after a request."""
        before = context.data.get("event_before")
        if before is not None and before == await self._last_event(context, await self._fetch(context)):
            raise NotReady
        if before is not None:
            del context.data["event_before"]
            raise NotReady  # The status is read again, since it was read before the event.
        stack = await self._fetch(context)
        if stack["stack_status"].endswith("IN_PROGRESS"):
            raise NotReady
        if stack["stack_status"].endswith("FAILED") or stack["stack_status"].startswith("ROLLBACK"):
            raise ActionFailed(f"The remote stack is {stack['stack_status']}: {stack['stack_status_reason']}")
        if context.call.verb == "delete":
            raise NotReady

    async def observe(self, context: StageContext) -> None:
        """Report a stack whose last operation failed as differing from its template."""
        if (await self._fetch(context))["stack_status"].endswith("FAILED"):
            context.notes.observed = {"template": ""}

    async def attributes(self, context: StageContext) -> JsonMap:
        stack = await self._fetch(context, with_outputs=True)
        outputs = {each["output_key"]: each["output_value"] for each in stack.get("outputs") or ()}
        return {"stack_name": stack["stack_name"], "outputs": outputs, "show": stack}
