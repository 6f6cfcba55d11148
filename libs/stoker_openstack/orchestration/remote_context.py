"""Builds the connection to the region or the cloud that a remote stack's `context` names."""

import json
import os
from functools import lru_cache, partial
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING, Any

from stoker_hot.values import JsonMap
from stoker_openstack import apis, auth
from stoker_openstack.client import CloudClient
from stoker_openstack.connection import Connection
from stoker_resources.contract import ActionFailed

if TYPE_CHECKING:
    from openstack.config.cloud_region import CloudRegion

REMOTE_CLOUDS_VARIABLE = "STOKER_REMOTE_CLOUDS"
_AUTH_TYPES = ("password", "v3password", "token", "v3token", "v3applicationcredential")
"""Other plug-ins of keystoneauth read the executor's files, or contact further hosts."""
_TIMEOUT_SECONDS = 120


class InvalidContext(ActionFailed):
    """The secret that a context names cannot be used, so no request was sent."""


async def remote_client(own: CloudClient, context: JsonMap) -> CloudClient:
    """Return a client for the context. `own` has the credentials of the stack that holds the resource."""
    tls = (context.get("ca_cert") or "", bool(context.get("insecure")))
    region_name = context.get("region_name") or ""
    if secret := context.get("credential_secret_id"):
        path = apis.SECRET.object_path(secret, "payload")
        payload = (await own.send(apis.BARBICAN, "GET", path, headers={"Accept": "*/*"})).body
        return CloudClient(_other_cloud(json.dumps(payload), region_name, tls))
    region = await own.connection.run(apis.KEYSTONE, partial(_other_region, region_name, tls))
    return CloudClient(Connection(lambda: region))


def _other_region(name: str, tls: tuple[str, bool], own: "CloudRegion") -> "CloudRegion":
    """Return a region that has only the stack's token, so that its TLS settings expose no password."""
    from keystoneauth1.identity.access import AccessInfoPlugin

    session: Any = own.get_session()
    plugin = AccessInfoPlugin(session.auth.get_access(session))
    return _region(plugin, name or own.get_region_name() or "", tls, session.verify)


@lru_cache(64)
def _other_cloud(credential_json: str, region_name: str, tls: tuple[str, bool]) -> Connection:
    from keystoneauth1.exceptions import ClientException
    from keystoneauth1.loading import get_plugin_loader

    credential = json.loads(credential_json)
    if not (
        isinstance(credential, dict)
        and credential.get("auth_type") in _AUTH_TYPES
        and isinstance(credential.get("auth"), dict)
    ):
        raise InvalidContext(
            'The secret must be a JSON object with the map "auth", and an "auth_type" that is one of: '
            f"{', '.join(_AUTH_TYPES)}."
        )
    _require_allowed(str(credential["auth"].get("auth_url")))
    try:
        loader: Any = get_plugin_loader(credential["auth_type"])
        plugin = loader.load_from_options(**credential["auth"])
    except (ClientException, TypeError) as error:
        raise InvalidContext(f'The secret\'s "auth" does not fit its "auth_type": {error}') from None
    return Connection(lambda: _region(plugin, region_name, tls, True))


def _require_allowed(auth_url: str) -> None:
    """Refuse a cloud that the operator has not listed, if Stoker works for Keystone's users."""
    allowed = {url.strip().rstrip("/") for url in os.environ.get(REMOTE_CLOUDS_VARIABLE, "").split(",")}
    if os.environ.get(auth.SERVICE_CLOUD_VARIABLE) and auth_url.rstrip("/") not in allowed - {""}:
        raise InvalidContext(
            f"This server does not sign in to the auth_url in the secret. Ask the operator to add it to "
            f"{REMOTE_CLOUDS_VARIABLE}."
        )


def _region(plugin: Any, name: str, tls: tuple[str, bool], default_verify: bool | str) -> "CloudRegion":
    from keystoneauth1.session import Session
    from openstack.config.cloud_region import from_session

    ca_cert, insecure = tls
    session: Any = Session(auth=plugin, verify=not insecure and default_verify, timeout=_TIMEOUT_SECONDS)
    if ca_cert and not insecure:
        session.authorities = file = NamedTemporaryFile("w")  # noqa: SIM115 - It goes with the session.
        file.write(ca_cert)
        file.flush()
        session.verify = file.name
    return from_session(session, region_name=name or None)
