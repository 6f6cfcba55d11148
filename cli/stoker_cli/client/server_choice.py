"""Chooses the server of a client command: a configured one, one from a cloud's catalog, or a local one."""

import os
from collections.abc import Callable
from pathlib import Path

from stoker_cli.client.api import ApiClient, SignedInEndpoint, response_json
from stoker_cli.client.errors import ClientError, ErrorResponse

ENDPOINTS_GROUP = "stoker.endpoints"


class NotInCatalog(ClientError):
    """The cloud's catalog lists no Stoker."""


def configured_client(cloud: str | None) -> ApiClient | None:
    """Return a client of the server that `--os-cloud` or else `STOKER_URL` names, or None if neither does."""
    if cloud is not None:
        return _catalog_client(cloud)
    if not (url := os.environ.get("STOKER_URL")):
        return None
    if not (token := os.environ.get("STOKER_TOKEN")):
        hint = "Load both from the server's data folder: . DIR/env"
        raise ClientError("STOKER_URL is set, but STOKER_TOKEN is not", hint)
    return ApiClient(url, token)


def default_cloud_client(
    data_dir: Path | None, folder_has_stacks: Callable[[], bool], say: Callable[[str], None]
) -> ApiClient | None:
    """Return a client of the Stoker in the cloud that the `OS_*` variables name, or None to use the folder.

    The folder wins if the user has named it, or if it holds a stack.
    """
    names_cloud = os.environ.get("OS_CLOUD") or os.environ.get("OS_AUTH_URL")
    if not names_cloud or data_dir or os.environ.get("STOKER_DATA_DIR") or folder_has_stacks():
        return None
    try:
        api = _catalog_client(None)
    except NotInCatalog:
        return None
    except ClientError as error:
        say(f"Using the engine in the data folder, because {error}")
        return None
    say(f"Using {api.url}, from the cloud's catalog.")
    return api


def _catalog_client(cloud: str | None) -> ApiClient:
    """Sign in to a cloud, and return a client of its orchestration service if that is a Stoker."""
    from stoker_resources.registry import entry_points

    name = f'the cloud "{cloud}"' if cloud else "the cloud"
    if not (finders := entry_points(ENDPOINTS_GROUP)):
        raise NotInCatalog("no plug-in that reads a cloud's catalog is installed")
    try:
        endpoint: SignedInEndpoint = finders[0].load()(cloud)
    except LookupError as error:
        raise NotInCatalog(f"{name} has no Stoker: {error}") from None
    except OSError as error:
        raise ClientError(f"signing in to {name} failed: {error}") from None
    api = ApiClient(endpoint.url, endpoint)
    try:
        _require_stoker(api, name)
    except ClientError:
        api.close()
        raise
    return api


def _require_stoker(api: ApiClient, cloud: str) -> None:
    """Raise `NotInCatalog` unless the server has the route `/whoami`, which Heat lacks."""
    try:
        response = api.request("GET", f"{api.url.rpartition('/v1/')[0]}/whoami")
        if response.status_code == 200 and "role" in response_json(response):
            return
    except ErrorResponse as error:
        if error.code not in (400, 404):
            raise
    raise NotInCatalog(f"{cloud} has no Stoker: its orchestration service, {api.url}, is another program")
