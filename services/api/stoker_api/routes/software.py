"""The routes for software configs and deployments."""

from typing import Final

from fastapi import APIRouter, Request, Response

from stoker_api.encoding import convert
from stoker_api.http.bodies import read_json_body
from stoker_api.http.dependencies import Context, Member, OptionalCount, Reader
from stoker_api.http.paths import PROJECT
from stoker_api.http.responses import json_response, list_response
from stoker_api.schemas.requests import (
    ConfigRequest,
    DeploymentRequest,
    DeploymentUpdateRequest,
    request_body,
)
from stoker_api.services import software

_CONFIGS: Final = PROJECT + "/software_configs"
_DEPLOYMENTS: Final = PROJECT + "/software_deployments"

router = APIRouter(tags=["software"])


@router.get(_CONFIGS)
async def list_configs(
    context: Context,
    caller: Reader,
    limit: OptionalCount = None,
    marker: str = "",
    global_tenant: bool = False,
) -> Response:
    """List the configs, without their content."""
    pages = software.list_configs(
        context, caller, all_projects=global_tenant, marker=marker or None, limit=limit
    )
    return await list_response("software_configs", pages)


@router.post(_CONFIGS, openapi_extra=request_body(ConfigRequest))
async def create_config(request: Request, context: Context, caller: Member) -> Response:
    """Create a config."""
    body = convert(await read_json_body(request), ConfigRequest)
    return json_response({"software_config": await software.create_config(context, caller, body)})


@router.get(_CONFIGS + "/{config_id}")
async def show_config(context: Context, caller: Member, config_id: str) -> Response:
    """Show a config. A reader may not, because a config holds hidden values and signed URLs unmasked."""
    return json_response({"software_config": await software.show_config(context, caller, config_id)})


@router.delete(_CONFIGS + "/{config_id}", status_code=204)
async def delete_config(context: Context, caller: Member, config_id: str) -> Response:
    """Delete a config that no deployment uses."""
    await software.delete_config(context, caller, config_id)
    return Response(status_code=204)


@router.get(_DEPLOYMENTS)
async def list_deployments(context: Context, caller: Member, server_id: str = "") -> Response:
    """List the deployments of the project, or of one server."""
    return await list_response(
        "software_deployments", software.list_deployments(context, caller, server_id or None)
    )


@router.get(_DEPLOYMENTS + "/metadata/{server_id:path}")
async def list_configs_of_server(context: Context, caller: Member, server_id: str) -> Response:
    """List the configs that are deployed to a server, in the order in which its agent runs them."""
    return json_response({"metadata": await software.configs_for_server(context, caller.project, server_id)})


@router.post(_DEPLOYMENTS, openapi_extra=request_body(DeploymentRequest))
async def create_deployment(request: Request, context: Context, caller: Member) -> Response:
    """Deploy a config to a server."""
    body = convert(await read_json_body(request), DeploymentRequest)
    return json_response({"software_deployment": await software.create_deployment(context, caller, body)})


@router.get(_DEPLOYMENTS + "/{deployment_id}")
async def show_deployment(context: Context, caller: Member, deployment_id: str) -> Response:
    """Show a deployment."""
    return json_response(
        {"software_deployment": await software.show_deployment(context, caller, deployment_id)}
    )


@router.put(_DEPLOYMENTS + "/{deployment_id}", openapi_extra=request_body(DeploymentUpdateRequest))
async def update_deployment(
    request: Request, context: Context, caller: Member, deployment_id: str
) -> Response:
    """Change a deployment. Ending a deployment that a resource waits for also signals that resource."""
    body = convert(await read_json_body(request), DeploymentUpdateRequest)
    deployment = await software.update_deployment(context, caller, deployment_id, body)
    return json_response({"software_deployment": deployment})


@router.delete(_DEPLOYMENTS + "/{deployment_id}", status_code=204)
async def delete_deployment(context: Context, caller: Member, deployment_id: str) -> Response:
    """Delete a deployment."""
    await software.delete_deployment(context, caller, deployment_id)
    return Response(status_code=204)
