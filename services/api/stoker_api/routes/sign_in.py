"""The routes with which the dashboard obtains a token from the identity service."""

from fastapi import Request

from stoker_api.encoding import convert
from stoker_api.errors import Unauthorized
from stoker_api.http.bodies import read_anonymous_body
from stoker_api.http.dependencies import Context
from stoker_api.http.responses import JsonResponse, json_response
from stoker_api.http.routing import NO_TOKEN, may_raise, new_router, request_body
from stoker_api.schemas.requests import SignInRequest
from stoker_api.schemas.responses.discovery import SignInOfferResponse, SignInResponse
from stoker_api.services import identity

router = new_router("service")


@router.get("/sign-in", openapi_extra=NO_TOKEN)
async def show_sign_in_offer(context: Context) -> JsonResponse[SignInOfferResponse]:
    """Show whether this server has an identity service to sign in with."""
    return json_response({"offered": identity.sign_in_service(context) is not None})


@router.post(
    "/sign-in", openapi_extra=request_body(SignInRequest) | NO_TOKEN, responses=may_raise(Unauthorized)
)
async def sign_in(request: Request, context: Context) -> JsonResponse[SignInResponse]:
    """Exchange a password or an application credential for a token. The server stores neither."""
    token = await identity.sign_in(context, convert(await read_anonymous_body(request), SignInRequest))
    return json_response({"token": token}, headers={"Cache-Control": "no-store"})
