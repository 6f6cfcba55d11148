"""The route that lists the audit trail."""

from typing import Annotated

from fastapi import Query

from stoker_api.http.dependencies import Context, Reader
from stoker_api.http.paths import PROJECT
from stoker_api.http.responses import JsonResponse, json_response
from stoker_api.http.routing import new_router
from stoker_api.schemas.queries import AuditQuery
from stoker_api.schemas.responses.audit import AuditListResponse
from stoker_api.services import audit

router = new_router("audit")


@router.get(PROJECT + "/audit")
async def list_audit_records(
    context: Context, caller: Reader, query: Annotated[AuditQuery, Query()]
) -> JsonResponse[AuditListResponse]:
    """List who changed or exported what, and who was refused, newest first. Deleted stacks are included."""
    return json_response(await audit.list_records(context.db, caller, query))
