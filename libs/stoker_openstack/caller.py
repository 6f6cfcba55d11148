"""Reaches the cloud with the token of the API request that is being validated. Each function may block."""

import os
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from stoker_openstack import auth
from stoker_resources.caller import TOKEN

if TYPE_CHECKING:
    from stoker_openstack.client import CloudClient
    from stoker_openstack.connection import Connection
    from stoker_openstack.keystone import KeystoneAuthenticator


@lru_cache(1)
def _keystone(entry: str) -> "KeystoneAuthenticator":
    from stoker_openstack.keystone import KeystoneAuthenticator

    return KeystoneAuthenticator(entry)


@lru_cache(16)
def _connection_for_token(token: str, entry: str | None) -> "Connection | None":
    """Return a connection that acts with the caller's token, or None if the token is invalid.

    `entry` names Stoker's Keystone user. Without one, the connection uses the server's own credentials.
    """
    from stoker_openstack.connection import Connection, shared_connection

    if not entry:
        return shared_connection(None)
    from keystoneauth1 import access
    from keystoneauth1.identity.access import AccessInfoPlugin

    keystone = _keystone(entry)
    if (token_info := keystone.validate_token(token, catalog=True)) is None:
        return None
    plugin = AccessInfoPlugin(access.create(body={"token": token_info}, auth_token=token))
    return Connection(partial(auth.with_plugin, keystone.region, plugin))


def cloud_for_caller() -> "CloudClient | None":
    """Return a client that acts as the caller, or None if there is no caller with a valid token."""
    if (token := TOKEN.get()) is None:
        return None
    from stoker_openstack.client import CloudClient

    connection = _connection_for_token(token, os.environ.get(auth.SERVICE_CLOUD_VARIABLE))
    return CloudClient(connection) if connection else None
