"""The HTTP client for Heat's API."""

import httpx

from stoker_cli.client.api import ApiClient, SignedInEndpoint, StackRef
from stoker_cli.client.errors import ClientError, ErrorResponse, ServerUnreachable
from stoker_hot.values import Json, JsonMap


class HeatClient(ApiClient):
    """An `ApiClient` whose errors name Heat, and the argument and the variable that configure it."""

    def __init__(self, url: str, token: str | SignedInEndpoint) -> None:
        try:
            super().__init__(url, token)
        except ClientError as error:
            message = str(error).replace("STOKER_URL", "--from-heat").replace("STOKER_", "HEAT_")
            raise ClientError(message) from None

    def request(
        self, method: str, path: str, body: Json = None, query: JsonMap | None = None
    ) -> httpx.Response:
        try:
            return super().request(method, path, body, query)
        except ErrorResponse as error:
            raise ErrorResponse(error.code, f"Heat: {error}") from None
        except ServerUnreachable as error:
            raise ServerUnreachable(f"Heat: {error}") from None

    def find_stack(self, name_or_id: str) -> StackRef:
        try:
            return super().find_stack(name_or_id)
        except ErrorResponse as error:
            raise (ErrorResponse(404, f"Heat: {error}") if error.code == 404 else error) from None
