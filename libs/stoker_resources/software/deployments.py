"""Software deployments: each action publishes a derived config for a server's agent, and waits for a signal.

An agent runs each config id once, so the id is new for each action and the same in each of its attempts. The
id also names the signal channel, so a late signal for one action cannot complete another.

A deployment's record is the body that the API serves, so its keys are a stored format.
"""

from collections.abc import Callable, Sequence

from stoker_hot.schema import Attribute, Property, TypeSchema
from stoker_hot.values import Json, JsonMap
from stoker_resources.contract import (
    ActionFailed,
    Call,
    Checkpoint,
    Done,
    Gone,
    NeedsReplacement,
    ResourceType,
    Step,
)
from stoker_resources.naming import derived_id
from stoker_resources.software import derived
from stoker_resources.software.configs import CONFIG_RECORD
from stoker_resources.threads import compute_in_thread

DEPLOYMENT_RECORD = "deployment"
_RECHECK_SECONDS = 60.0
"""How often a parked deployment checks for a status set through the API. A signal wakes it at once."""

_PROPERTIES = {
    "config": Property("string", "The id of the config to run.", on_change="in_place"),
    "server": Property(
        "string", "The server to run it on: any string that its agent polls for.", required=True
    ),
    "input_values": Property("map", "Values for the config's inputs, by name.", on_change="in_place"),
    "actions": Property(
        "list",
        "The actions that run the config. A component has its own list.",
        default=["CREATE", "UPDATE"],
        on_change="in_place",
        constraints=[{"allowed_values": ["CREATE", "UPDATE", "DELETE", "SUSPEND", "RESUME"]}],
    ),
    "name": Property("string", "An agent runs its deployments in the order of this.", on_change="in_place"),
    "signal_transport": Property(
        "string",
        "`NO_SIGNAL` does not wait for the server. All the others mean a POST to a signed URL.",
        default="CFN_SIGNAL",
        constraints=[
            {"allowed_values": ["CFN_SIGNAL", "TEMP_URL_SIGNAL", "HEAT_SIGNAL", "NO_SIGNAL", "ZAQAR_SIGNAL"]}
        ],
    ),
}


def _check_signal(body: Json) -> str | None:
    return None if body is None or isinstance(body, dict) else "a deployment's signal must be a JSON object"


def _schema(name: str, description: str, properties: dict[str, Property]) -> TypeSchema:
    return TypeSchema(
        name,
        f"{description} Each output of the config is an attribute too.",
        properties=properties,
        attributes={
            "deploy_stdout": Attribute("string", "What the script printed."),
            "deploy_stderr": Attribute("string", "What it printed as errors."),
            "deploy_status_code": Attribute("any", "Its exit status."),
        },
        any_attributes=True,
        may_replace=("config", "input_values"),
        pure_wait=True,
        signals="store",
        check_signal=_check_signal,
        holds_data="none",
    )


class SoftwareDeployment(ResourceType):
    """Runs a config on a server. Every verb takes the same path, and differs only in `deploy_action`."""

    schema = _schema(
        "OS::Heat::SoftwareDeployment", "Runs a config on a server, and waits for the result.", _PROPERTIES
    )

    def derive(self, call: Call, source: JsonMap, config_id: str) -> JsonMap:
        """Return the config that the agent runs for this action."""
        return derived.derive(call, source, config_id)

    async def create(self, call: Call) -> Step:
        """Publish this action's derived config, unless an earlier attempt has, and wait for the signal."""
        config_id = _config_id(call)
        record = await _deployment_record(call)
        if record.get("config_id") != config_id:
            previous = await _config_record(call, record.get("config_id"))
            source = await _source_config(call, previous)
            if call.verb == "update" and (
                name := derived.input_forcing_replacement(call, source, previous or {})
            ):
                raise NeedsReplacement(f'the input "{name}" has changed')
            if not derived.runs_on(call.verb.upper(), call, source) or await _deletes_from_lost_server(call):
                return await _finish(call, record)
            config = await compute_in_thread(call.project, lambda: self.derive(call, source, config_id))
            record = await _publish(call, record, config_id, config)
        await _delete_configs(call, set(record.get("owns", ())) - {config_id})
        return _parked(call) if _awaits_signal(call) else await _finish(call, record)

    update = delete = suspend = resume = create

    async def poll(self, call: Call, at: Checkpoint) -> Step:
        record = await _deployment_record(call)
        if not record:
            raise Gone(f"the software deployment {_deployment_id(call)} was deleted")
        if signals := await call.host.signals(call, _channel(call)):
            outputs, errors = derived.parse_signal(
                signals[0], await _config_record(call, _config_id(call)) or {}
            )
            record = await _update(
                call,
                record,
                lambda latest: {
                    "output_values": {**(latest.get("output_values") or {}), **outputs},
                    "status": "FAILED" if errors else "COMPLETE",
                    "status_reason": ", ".join(errors) or "The server has sent its outputs",
                },
            )
        if record["status"] == "FAILED":
            reason = f"Deployment to server failed: {record.get('status_reason')}"
            raise ActionFailed(reason, physical_id=_deployment_id(call))
        if record["status"] == "COMPLETE" or await _deletes_from_lost_server(call):
            return await _finish(call, record)
        return _parked(call)

    async def cancel(self, call: Call, at: Checkpoint) -> None:
        record = await _deployment_record(call)
        if record.get("status") == "IN_PROGRESS":
            cancelled = {"status": "FAILED", "status_reason": "Cancelled before the server sent its signal"}
            await _update(call, record, lambda latest: cancelled if latest["status"] == "IN_PROGRESS" else {})

    async def find(self, call: Call) -> Sequence[str]:
        stored = await _deployment_record(call) or await _config_record(call, _first_config_id(call))
        return [call.token] if stored else []

    async def adopt(self, call: Call) -> Step:
        """Adopt the deployment.

        After an import from Heat there is no record, and the outputs are in `call.data`.
        """
        return await _finish(
            call, await _deployment_record(call) or {"output_values": call.data.get("output_values")}
        )


class StructuredDeployment(SoftwareDeployment):
    """A deployment that substitutes its inputs into the content of a structured config."""

    schema = _schema(
        "OS::Heat::StructuredDeployment",
        "Runs a structured config on a server, with each `get_input` in it filled in.",
        {
            **_PROPERTIES,
            "input_key": Property(
                "string", "The key that marks an input in the config.", default="get_input"
            ),
            "input_values_validate": Property(
                "string",
                "With `STRICT` an unknown input is an error; with `LAX` it is null.",
                default="LAX",
                constraints=[{"allowed_values": ["LAX", "STRICT"]}],
            ),
        },
    )

    def derive(self, call: Call, source: JsonMap, config_id: str) -> JsonMap:
        config = super().derive(call, source, config_id)
        key, strict = call.properties["input_key"], call.properties["input_values_validate"] == "STRICT"
        content = derived.substitute_inputs(config["config"] or {}, key, derived.input_values(config), strict)
        return {**config, "config": content}


def _deployment_id(call: Call) -> str:
    return call.physical_id or call.token


def _first_config_id(call: Call) -> str:
    """Return the id of the create's derived config.

    It depends only on the token, so `find` and `delete` can compute it.
    """
    return derived_id(call.token, "create")


def _config_id(call: Call) -> str:
    """Return the id of this action's derived config."""
    return _first_config_id(call) if call.verb == "create" else derived_id(call.token, call.action_id)


def _channel(call: Call) -> str:
    return f"{call.token}/{_config_id(call)}"


def _awaits_signal(call: Call) -> bool:
    return call.properties.get("signal_transport") != "NO_SIGNAL"


def _parked(call: Call) -> Checkpoint:
    return Checkpoint(physical_id=_deployment_id(call), delay=_RECHECK_SECONDS, channel=_channel(call))


async def _deployment_record(call: Call) -> JsonMap:
    return await call.host.get_record(call, DEPLOYMENT_RECORD, _deployment_id(call)) or {}


async def _config_record(call: Call, config_id: str | None) -> JsonMap | None:
    return await call.host.get_record(call, CONFIG_RECORD, config_id) if config_id else None


async def _source_config(call: Call, previous: JsonMap | None) -> JsonMap:
    """Return the config to run.

    Only a create or an update needs it to exist; other actions use the previous one.
    """
    config_id = call.properties.get("config")
    source = await _config_record(call, config_id)
    if source is None and config_id and call.verb in ("create", "update"):
        raise ActionFailed(f'there is no software config with the id "{config_id}"')
    return source or (previous if config_id else None) or {}


async def _deletes_from_lost_server(call: Call) -> bool:
    """Return whether this is a delete whose server no longer exists, so that no signal can come."""
    return call.verb == "delete" and await call.host.object_is_gone(call, call.properties["server"])


async def _update(call: Call, record: JsonMap, changes: Callable[[JsonMap], JsonMap]) -> JsonMap:
    """Apply changes to the deployment's latest record, which the API may have written since `record`.

    `changes` takes that latest record, and returns the keys to set. Return the new record.
    """

    def change(stored: JsonMap | None) -> JsonMap:
        latest = record if stored is None else stored
        return latest | changes(latest)

    return await call.host.update_record(
        call, DEPLOYMENT_RECORD, _deployment_id(call), change, key=call.properties["server"]
    )


async def _save(call: Call, record: JsonMap, **changes: Json) -> JsonMap:
    """Set some keys of the deployment's record, and return the new record."""
    return await _update(call, record, lambda _: changes)


async def _publish(call: Call, record: JsonMap, config_id: str, config: JsonMap) -> JsonMap:
    """Store the derived config, and point the deployment's record at it.

    The record's `owns` lists a config from before it is stored until after it is deleted, so a crash cannot
    leak one.
    """
    owns = [each for each in (record.get("config_id"), config_id) if each]
    await _delete_configs(call, set(record.get("owns", ())) - set(owns))
    if record:
        await _save(call, record, owns=owns)
    await call.host.put_record(call, CONFIG_RECORD, config_id, config)
    waits = _awaits_signal(call)
    return await _save(
        call,
        {"output_values": None, **record},
        owns=owns,
        server_id=call.properties["server"],
        config_id=config_id,
        input_values=call.properties.get("input_values", {}),
        action=call.verb.upper(),
        status="IN_PROGRESS" if waits else "COMPLETE",
        status_reason="Waiting for the server" if waits else "No signal is expected",
    )


async def _delete_configs(call: Call, config_ids: set[str]) -> None:
    for config_id in config_ids:
        await call.host.delete_record(call, CONFIG_RECORD, config_id)


async def _finish(call: Call, record: JsonMap) -> Done:
    """End the action: delete the records after a delete, and otherwise return the outputs as attributes."""
    if call.verb == "delete":
        await _delete_configs(call, set(record.get("owns") or [_first_config_id(call)]))
        await call.host.delete_record(call, DEPLOYMENT_RECORD, _deployment_id(call))
        return Done()
    return Done(_deployment_id(call), {**call.attributes, **(record.get("output_values") or {})})
