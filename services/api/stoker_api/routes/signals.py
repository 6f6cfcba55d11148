"""The routes for signals, and for the signed URL of a server's metadata."""

from typing import Annotated, Final

from fastapi import Path, Request

from stoker_api.errors import TooManyRequests
from stoker_api.http.bodies import read_json_body
from stoker_api.http.dependencies import Context, Member, SyncedWritableStack, source_of
from stoker_api.http.paths import RESOURCE
from stoker_api.http.responses import (
    JsonResponse,
    json_response,
    receipt_headers,
)
from stoker_api.http.routing import NO_TOKEN, may_raise, new_router, request_body
from stoker_api.schemas.responses.software import ServerMetadataResponse
from stoker_api.services import signals
from stoker_runtime import signing

_SIGNAL_URL: Final = signing.ROUTE.replace("{purpose}", "signal")
_METADATA_URL: Final = signing.ROUTE.replace("{purpose}", "metadata")
_ANY_BODY: Final = request_body(None, required=False)

ResourceId = Annotated[int, Path(ge=0, lt=2**63)]

router = new_router("signals")


@router.post(RESOURCE + "/signal", openapi_extra=_ANY_BODY, responses=may_raise(TooManyRequests))
async def signal_resource(
    request: Request, context: Context, caller: Member, stack: SyncedWritableStack, resource_name: str
) -> JsonResponse[None]:
    """Send a signal to a resource. The body `{"unset_hook": "pre-create"}` clears a hook instead."""
    body = await read_json_body(request)
    if isinstance(body, dict) and "unset_hook" in body:
        request.state.action = "hook.clear"
    receipt = await signals.signal_with_token(context, caller, stack, resource_name, body)
    return json_response(None, headers=receipt_headers(receipt))


@router.post(_SIGNAL_URL, openapi_extra=_ANY_BODY | NO_TOKEN, responses=may_raise(TooManyRequests))
@router.put(
    _SIGNAL_URL,
    name="signal_by_url_with_put",
    openapi_extra=_ANY_BODY | NO_TOKEN,
    responses=may_raise(TooManyRequests),
)
async def signal_by_url(
    request: Request,
    context: Context,
    root_id: str,
    resource_id: ResourceId,
    signature: str,
    subject: str = "",
    action: str = "",
) -> JsonResponse[None]:
    """Send a signal without a token. A scaling policy ignores Alertmanager's webhook for resolved alerts."""
    url = signals.SignedUrl(
        root_id=root_id, resource_id=resource_id, signature=signature, subject=subject, action_id=action
    )
    target = await signals.verify_signal_url(context, url)
    guest = signals.guest_of(target, source_of(request), request.state.trace)
    request.state.known_caller, request.state.stack_name_or_id = guest, target.stack_id  # For a refusal.
    body = await read_json_body(request, target.project)
    await signals.signal_by_url(context, guest, target, body)
    return json_response(None)


@router.get(_METADATA_URL, openapi_extra=NO_TOKEN)
@router.head(_METADATA_URL, include_in_schema=False)
async def show_metadata_by_url(
    context: Context, root_id: str, resource_id: ResourceId, signature: str, subject: str = ""
) -> JsonResponse[ServerMetadataResponse]:
    """Show a server's metadata and deployments, without a token."""
    url = signals.SignedUrl(root_id=root_id, resource_id=resource_id, signature=signature, subject=subject)
    # Send no Last-Modified: an agent that used the header would miss a second change within one second.
    return json_response(await signals.metadata_by_url(context, url), headers={"Cache-Control": "no-store"})
