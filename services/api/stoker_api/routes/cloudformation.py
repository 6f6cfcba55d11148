"""The route of CloudFormation's query API, which guests call with an access key."""

import json
from xml.etree.ElementTree import Element, SubElement, tostring

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from starlette.routing import Match
from starlette.types import Scope

from stoker_api.aws_signature import SignedQuery
from stoker_api.http.dependencies import Context
from stoker_api.http.responses import json_response
from stoker_api.services.cloudformation import ACTION, describe_resource

_NO_STORE = {"Cache-Control": "no-store"}


class _QueryRoute(APIRoute):
    """Matches only a request that names an action. Without one, the path shows the API's version."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        return super().matches(scope) if b"Action=" in scope["query_string"] else (Match.NONE, {})


router = APIRouter(route_class=_QueryRoute, include_in_schema=False)


@router.get("/v1")
@router.get("/v1/")
async def describe_stack_resource(request: Request, context: Context) -> Response:
    """Describe a resource in XML, or in JSON if the query has `ContentType=JSON`."""
    query = dict(request.query_params)
    detail = await describe_resource(context, SignedQuery(request.scope["path"], query, request.headers))
    if query.get("ContentType") == "JSON":
        body = {f"{ACTION}Response": {f"{ACTION}Result": {"StackResourceDetail": detail}}}
        return json_response(body, headers=_NO_STORE)
    root = Element(f"{ACTION}Response")
    fields = SubElement(SubElement(root, f"{ACTION}Result"), "StackResourceDetail")
    for name, value in detail.items():
        SubElement(fields, name).text = value if isinstance(value, str) else json.dumps(value)
    return Response(tostring(root), media_type="application/xml", headers=_NO_STORE)
