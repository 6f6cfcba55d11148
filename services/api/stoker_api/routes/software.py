"""Software configs and deployments. Resources write most of them; a client may write its own."""

import uuid
from collections.abc import AsyncIterator, Sequence
from typing import Final

import msgspec
from fastapi import APIRouter, Request, Response

from stoker_api.context import Context
from stoker_api.deps import PROJECT, Count, Ctx, Member, Reader, small_body
from stoker_api.encoding import iso_time, shaped
from stoker_api.errors import BadRequest, Forbidden, NotFound, quoted
from stoker_api.replies import reply, streamed
from stoker_api.shapes import ConfigRequest, DeploymentChange, DeploymentRequest, takes
from stoker_converge.messages import create_token
from stoker_hot.values import Json, JsonMap
from stoker_store.api.resources import holder_of
from stoker_store.api.software import CONFIG, DEPLOYMENT, Record, find_records, list_records
from stoker_store.database import Connection
from stoker_store.records import delete_record, put_record
from stoker_store.signals import add_signal

_CONFIGS: Final = PROJECT + "/software_configs"
_DEPLOYMENTS: Final = PROJECT + "/software_deployments"
_DEPLOYMENT_KEYS: Final = (
    "server_id", "config_id", "input_values", "output_values", "action", "status", "status_reason",
)  # fmt: skip

router = APIRouter(tags=["software"])


def _shown(record: Record, keys: Sequence[str]) -> JsonMap:
    shown = {"id": record.id, **{key: record.body.get(key) for key in keys}}
    return shown | {"creation_time": iso_time(record.created_at)}


def _config(record: Record) -> JsonMap:
    return _shown(record, ("name", "group", "config", "inputs", "outputs", "options"))


def _deployment(record: Record) -> JsonMap:
    return _shown(record, _DEPLOYMENT_KEYS) | {"updated_time": iso_time(record.updated_at)}


async def _find(
    connection: Connection, context: Context, project: str, kind: str, id: str, *, lock: bool = False
) -> Record:
    for record in await find_records(connection, context.db.vault, project, kind, [id], lock=lock):
        return record
    raise NotFound(f"The software {kind} {quoted(id)} could not be found.", "NotFound")


async def _configs_for(context: Context, project: str, server: str | None) -> list[JsonMap]:
    """The derived configs of a server's deployments, in the order in which its agent runs them."""
    if not server:
        return []
    found = list_records(context.db, project, DEPLOYMENT, key=server)
    ids = [record.body["config_id"] async for page in found for record in page]
    async with context.db.connection() as connection:
        configs = await find_records(connection, context.db.vault, project, CONFIG, ids)
    configs.sort(key=lambda record: (record.body.get("name") or "", record.created_at))
    return [_config(record) for record in configs]


async def metadata_document(context: Context, project: str, metadata: Json, server: str | None) -> JsonMap:
    own = metadata if isinstance(metadata, dict) else {}
    return {**own, "deployments": await _configs_for(context, project, server)}


@router.get(_CONFIGS)
async def list_configs(
    caller: Reader, context: Ctx, limit: Count = None, marker: str = "", global_tenant: bool = False
) -> Response:
    if global_tenant and not caller.may("admin"):
        raise Forbidden("Only an admin may list the configs of all projects.")
    project = None if global_tenant else caller.project
    found = list_records(context.db, project, CONFIG, marker=marker or None, limit=limit)

    async def pages() -> AsyncIterator[list[JsonMap]]:
        async for page in found:
            yield [_shown(r, ("name", "group")) | ({} if project else {"project": r.project}) for r in page]

    return await streamed("software_configs", pages())


@router.post(_CONFIGS, openapi_extra=takes(ConfigRequest))
async def create_config(request: Request, caller: Member, context: Ctx) -> Response:
    wanted, id = shaped(await small_body(request), ConfigRequest), str(uuid.uuid4())
    body = msgspec.structs.asdict(wanted) | {
        "inputs": [_given(item) for item in wanted.inputs or ()],
        "outputs": [_given(item) for item in wanted.outputs or ()],
    }
    async with context.db.transaction() as connection:
        await put_record(connection, context.db.vault, caller.project, CONFIG, id, body)
        record = await _find(connection, context, caller.project, CONFIG, id)
    return reply({"software_config": _config(record)})


def _given(value: msgspec.Struct) -> JsonMap:
    return {key: item for key, item in msgspec.structs.asdict(value).items() if item is not None}


@router.get(_CONFIGS + "/{config_id}")
async def show_config(caller: Member, context: Ctx, config_id: str) -> Response:
    """Not for a reader: a config holds hidden values as they are, and signed URLs."""
    async with context.db.connection() as connection:
        record = await _find(connection, context, caller.project, CONFIG, config_id)
    return reply({"software_config": _config(record)})


@router.delete(_CONFIGS + "/{config_id}", status_code=204)
async def delete_config(caller: Member, context: Ctx, config_id: str) -> Response:
    async for page in list_records(context.db, caller.project, DEPLOYMENT):
        for user in (record for record in page if record.body.get("config_id") == config_id):
            raise BadRequest(
                f"The deployment {user.id} uses this config, so it cannot be deleted.", "Invalid"
            )
    return await _delete(context, caller.project, CONFIG, config_id)


async def _delete(context: Context, project: str, kind: str, id: str) -> Response:
    async with context.db.transaction() as connection:
        await _find(connection, context, project, kind, id, lock=True)
        await delete_record(connection, project, kind, id)
    return Response(status_code=204)


@router.get(_DEPLOYMENTS)
async def list_deployments(caller: Member, context: Ctx, server_id: str = "") -> Response:
    found = list_records(context.db, caller.project, DEPLOYMENT, key=server_id or None)
    return await streamed("software_deployments", ([_deployment(r) for r in page] async for page in found))


@router.get(_DEPLOYMENTS + "/metadata/{server_id:path}")
async def list_configs_of_server(caller: Member, context: Ctx, server_id: str) -> Response:
    return reply({"metadata": await _configs_for(context, caller.project, server_id)})


@router.post(_DEPLOYMENTS, openapi_extra=takes(DeploymentRequest))
async def create_deployment(request: Request, caller: Member, context: Ctx) -> Response:
    wanted, id = shaped(await small_body(request), DeploymentRequest), str(uuid.uuid4())
    body = {"input_values": {}, "action": "INIT", "status": "COMPLETE", "status_reason": "", **_given(wanted)}
    async with context.db.transaction() as connection:
        await _find(connection, context, caller.project, CONFIG, wanted.config_id)
        await put_record(connection, context.db.vault, caller.project, DEPLOYMENT, id, body, wanted.server_id)
        record = await _find(connection, context, caller.project, DEPLOYMENT, id)
    return reply({"software_deployment": _deployment(record)})


@router.get(_DEPLOYMENTS + "/{deployment_id}")
async def show_deployment(caller: Member, context: Ctx, deployment_id: str) -> Response:
    async with context.db.connection() as connection:
        record = await _find(connection, context, caller.project, DEPLOYMENT, deployment_id)
    return reply({"software_deployment": _deployment(record)})


@router.put(_DEPLOYMENTS + "/{deployment_id}", openapi_extra=takes(DeploymentChange))
async def update_deployment(request: Request, caller: Member, context: Ctx, deployment_id: str) -> Response:
    """Ending a deployment that a resource waits for also signals that resource."""
    change, project = shaped(await small_body(request), DeploymentChange), caller.project
    async with context.db.transaction() as connection:
        old = await _find(connection, context, project, DEPLOYMENT, deployment_id, lock=True)
        if change.config_id is not None:
            await _find(connection, context, project, CONFIG, change.config_id)
        body = old.body | _given(change)
        await put_record(connection, context.db.vault, project, DEPLOYMENT, old.id, body, body["server_id"])
        if old.root_id and old.body["status"] == "IN_PROGRESS" and change.status in ("COMPLETE", "FAILED"):
            signal = {"deploy_status_code": int(change.status == "FAILED"), **(change.output_values or {})}
            # A deployment's id is its resource's create token, unless it was adopted.
            holder = await holder_of(connection, old.root_id, old.id)
            token = old.id if holder is None else create_token(old.root_id, holder)
            channel = f"{token}/{old.body['config_id']}"
            await add_signal(connection, context.db.vault, project, old.root_id, channel, signal)
        record = await _find(connection, context, project, DEPLOYMENT, deployment_id)
    return reply({"software_deployment": _deployment(record)})


@router.delete(_DEPLOYMENTS + "/{deployment_id}", status_code=204)
async def delete_deployment(caller: Member, context: Ctx, deployment_id: str) -> Response:
    return await _delete(context, caller.project, DEPLOYMENT, deployment_id)
