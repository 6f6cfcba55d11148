"""Reads and writes software configs and deployments. Resources write most of them; clients may too."""

import uuid
from collections.abc import AsyncIterator
from typing import Final, cast

import msgspec

from stoker_api.auth import Caller
from stoker_api.encoding import iso_time
from stoker_api.errors import BadRequest, Forbidden, NotFound
from stoker_api.schemas.requests import ConfigRequest, DeploymentRequest, DeploymentUpdateRequest
from stoker_api.schemas.responses.software import (
    ConfigDetail,
    ConfigSummary,
    DeploymentDetail,
    ServerMetadataResponse,
)
from stoker_api.services import audit
from stoker_api.services.context import ApiContext
from stoker_hot.diagnostics import heat_phrases
from stoker_hot.values import Json, JsonMap
from stoker_store.api import stacks
from stoker_store.api.resources import row_with_physical_id
from stoker_store.api.software import CONFIG, DEPLOYMENT, SoftwareRecord, find_records, list_records
from stoker_store.core.database import Connection
from stoker_store.tasks.records import delete_record, put_record
from stoker_store.tasks.signals import add_signal

_DEPLOYMENT_DEFAULTS: Final = {
    "input_values": {},
    "action": "INIT",
    "status": "COMPLETE",
    "status_reason": "",
}


class _RecordTable:
    """One project's configs and deployments, on one connection."""

    def __init__(self, context: ApiContext, caller: Caller, connection: Connection) -> None:
        self._connection = connection
        self._vault = context.db.vault
        self._project = caller.project

    async def find(self, kind: str, id: str, *, lock: bool = False) -> SoftwareRecord:
        records = await find_records(self._connection, self._vault, self._project, kind, [id], lock=lock)
        if not records:
            raise NotFound(heat_phrases.software_not_found(kind, id), "NotFound")
        return records[0]

    async def put(self, kind: str, id: str, body: JsonMap, *, key: str = "") -> SoftwareRecord:
        """Store a record, and read it back with its timestamps."""
        await put_record(
            self._connection, self._vault, project=self._project, kind=kind, id=id, body=body, key=key
        )
        return await self.find(kind, id)

    async def delete(self, kind: str, id: str) -> SoftwareRecord:
        """Delete a record, and return it."""
        record = await self.find(kind, id, lock=True)
        await delete_record(self._connection, self._project, kind, id)
        return record

    async def signal_resource(self, deployment: SoftwareRecord, root_id: str, signal: JsonMap) -> None:
        """Send a signal to the resource that waits for the deployment."""
        # A deployment's id is its resource's create token, unless the deployment was adopted.
        row = await row_with_physical_id(self._connection, self._vault, root_id, deployment.id)
        token = deployment.id if row is None else row.token(root_id)
        channel = f"{token}/{deployment.body['config_id']}"
        await add_signal(
            self._connection,
            self._vault,
            project=self._project,
            root_id=root_id,
            channel=channel,
            body=signal,
        )


def list_configs(
    context: ApiContext, caller: Caller, *, all_projects: bool, marker: str | None, limit: int | None
) -> AsyncIterator[list[ConfigSummary]]:
    if all_projects and not caller.has_role("admin"):
        raise Forbidden("Only an admin may list the configs of all projects.")
    project = None if all_projects else caller.project
    pages = list_records(context.db, project, CONFIG, marker=marker, limit=limit)
    return ([_config_summary(record, with_project=all_projects) for record in page] async for page in pages)


async def create_config(context: ApiContext, caller: Caller, request: ConfigRequest) -> ConfigDetail:
    body = msgspec.structs.asdict(request) | {
        "inputs": [_given_fields(item) for item in request.inputs or ()],
        "outputs": [_given_fields(item) for item in request.outputs or ()],
    }
    async with context.db.transaction() as connection:
        config = await _RecordTable(context, caller, connection).put(CONFIG, str(uuid.uuid4()), body)
        await audit.record(connection, caller, "config.create", details={"config_id": config.id})
    return _config(config)


async def show_config(context: ApiContext, caller: Caller, config_id: str) -> ConfigDetail:
    async with context.db.connection() as connection:
        return _config(await _RecordTable(context, caller, connection).find(CONFIG, config_id))


async def delete_config(context: ApiContext, caller: Caller, config_id: str) -> None:
    """Delete a config, unless a deployment uses it."""
    async for page in list_records(context.db, caller.project, DEPLOYMENT):
        for deployment in page:
            if deployment.body.get("config_id") == config_id:
                raise BadRequest(
                    f"The config cannot be deleted, because the deployment {deployment.id} uses it.",
                    "Invalid",
                )
    async with context.db.transaction() as connection:
        await _RecordTable(context, caller, connection).delete(CONFIG, config_id)
        await audit.record(connection, caller, "config.delete", details={"config_id": config_id})


async def list_deployments(
    context: ApiContext, caller: Caller, server_id: str | None
) -> AsyncIterator[list[DeploymentDetail]]:
    async for page in list_records(context.db, caller.project, DEPLOYMENT, key=server_id):
        yield [_deployment(record) for record in page]


async def create_deployment(
    context: ApiContext, caller: Caller, request: DeploymentRequest
) -> DeploymentDetail:
    body = _DEPLOYMENT_DEFAULTS | _given_fields(request)
    async with context.db.transaction() as connection:
        records = _RecordTable(context, caller, connection)
        await records.find(CONFIG, request.config_id)
        new = await records.put(DEPLOYMENT, str(uuid.uuid4()), body, key=request.server_id)
        await _record_deployment(connection, caller, "deployment.create", new)
    return _deployment(new)


async def show_deployment(context: ApiContext, caller: Caller, deployment_id: str) -> DeploymentDetail:
    async with context.db.connection() as connection:
        return _deployment(await _RecordTable(context, caller, connection).find(DEPLOYMENT, deployment_id))


async def update_deployment(
    context: ApiContext, caller: Caller, deployment_id: str, request: DeploymentUpdateRequest
) -> DeploymentDetail:
    """Change a deployment. If that ends a deployment that a resource waits for, signal the resource."""
    async with context.db.transaction() as connection:
        records = _RecordTable(context, caller, connection)
        old = await records.find(DEPLOYMENT, deployment_id, lock=True)
        if request.config_id is not None:
            await records.find(CONFIG, request.config_id)
        body = old.body | _given_fields(request)
        new = await records.put(DEPLOYMENT, old.id, body, key=body["server_id"])
        if old.root_id and old.body["status"] == "IN_PROGRESS" and request.status in ("COMPLETE", "FAILED"):
            signal = {"deploy_status_code": int(request.status == "FAILED"), **(request.output_values or {})}
            await records.signal_resource(old, old.root_id, signal)
        await _record_deployment(connection, caller, "deployment.update", old)
    return _deployment(new)


async def delete_deployment(context: ApiContext, caller: Caller, deployment_id: str) -> None:
    async with context.db.transaction() as connection:
        old = await _RecordTable(context, caller, connection).delete(DEPLOYMENT, deployment_id)
        await _record_deployment(connection, caller, "deployment.delete", old)


async def _record_deployment(
    connection: Connection, caller: Caller, action: str, deployment: SoftwareRecord
) -> None:
    """Record a change of a deployment in the audit trail, with the root stack that made it, if one did."""
    root = await stacks.by_id(connection, caller.project, deployment.root_id) if deployment.root_id else None
    await audit.record(connection, caller, action, stack=root, details={"deployment_id": deployment.id})


async def configs_for_server(context: ApiContext, project: str, server_id: str | None) -> list[ConfigDetail]:
    """Return the derived configs of a server's deployments, in the order in which its agent runs them."""
    if not server_id:
        return []
    deployments = list_records(context.db, project, DEPLOYMENT, key=server_id)
    config_ids = [record.body["config_id"] async for page in deployments for record in page]
    async with context.db.connection() as connection:
        configs = await find_records(connection, context.db.vault, project, CONFIG, config_ids)
    configs.sort(key=lambda record: (record.body.get("name") or "", record.created_at))
    return [_config(record) for record in configs]


async def metadata_with_deployments(
    context: ApiContext, project: str, metadata: Json, server_id: str | None
) -> ServerMetadataResponse:
    """Return the document that a server's agent polls: the resource's metadata and its configs."""
    document = cast(ServerMetadataResponse, dict(metadata) if isinstance(metadata, dict) else {})
    document["deployments"] = await configs_for_server(context, project, server_id)
    return document


def _given_fields(value: msgspec.Struct) -> JsonMap:
    """Return the fields of a request that are not null."""
    return {key: item for key, item in msgspec.structs.asdict(value).items() if item is not None}


def _config_summary(record: SoftwareRecord, *, with_project: bool) -> ConfigSummary:
    summary: ConfigSummary = {
        "id": record.id,
        "name": record.body.get("name"),
        "group": record.body.get("group"),
        "creation_time": iso_time(record.created_at),
    }
    if with_project:
        summary["project"] = record.project
    return summary


def _config(record: SoftwareRecord) -> ConfigDetail:
    body = record.body
    return {
        "id": record.id,
        "name": body.get("name"),
        "group": body.get("group"),
        "config": body.get("config"),
        "inputs": body.get("inputs"),
        "outputs": body.get("outputs"),
        "options": body.get("options"),
        "creation_time": iso_time(record.created_at),
    }


def _deployment(record: SoftwareRecord) -> DeploymentDetail:
    body = record.body
    return {
        "id": record.id,
        "server_id": body.get("server_id"),
        "config_id": body.get("config_id"),
        "input_values": body.get("input_values"),
        "output_values": body.get("output_values"),
        "action": body.get("action"),
        "status": body.get("status"),
        "status_reason": body.get("status_reason"),
        "creation_time": iso_time(record.created_at),
        "updated_time": iso_time(record.updated_at),
    }
