"""The `stoker.constraints` entry point: checks that a parameter names an object in the caller's project."""

import os
from collections.abc import Callable
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from stoker_hot.values import Json
from stoker_openstack import apis, auth
from stoker_openstack.errors import TransientCloudError
from stoker_openstack.service import Collection
from stoker_resources.caller import TOKEN
from stoker_resources.contract import ActionFailed

if TYPE_CHECKING:
    from stoker_openstack.connection import Connection
    from stoker_openstack.keystone import KeystoneAuthenticator

_COLLECTIONS = {
    "nova.flavor": apis.FLAVOR,
    "nova.keypair": apis.KEY_PAIR,
    "nova.server": apis.SERVER,
    "nova.network": apis.NETWORK,
    "glance.image": apis.IMAGE,
    "neutron.network": apis.NETWORK,
    "neutron.subnet": apis.SUBNET,
    "neutron.subnetpool": apis.SUBNET_POOL,
    "neutron.segment": apis.SEGMENT,
    "neutron.port": apis.PORT,
    "neutron.router": apis.ROUTER,
    "neutron.security_group": apis.SECURITY_GROUP,
    "neutron.qos_policy": apis.QOS_POLICY,
    "cinder.volume": apis.VOLUME,
    "cinder.snapshot": apis.VOLUME_SNAPSHOT,
    "cinder.backup": apis.VOLUME_BACKUP,
    "cinder.vtype": apis.VOLUME_TYPE,
    "octavia.loadbalancer": apis.LOAD_BALANCER,
    "octavia.listener": apis.LISTENER,
    "octavia.pool": apis.POOL,
    "octavia.flavor": apis.BALANCER_FLAVOR,
    "keystone.project": apis.PROJECT,
    "keystone.user": apis.USER,
}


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


def _check_exists(collection: Collection, value: Json) -> str | None:
    """Return why the value names no object of the collection, or None if it does.

    With no caller or no cloud the value passes, and the action that uses the value reports any error.
    """
    if (token := TOKEN.get()) is None:
        return None
    import asyncio

    from stoker_openstack.client import CloudClient

    try:
        connection = _connection_for_token(token, os.environ.get(auth.SERVICE_CLOUD_VARIABLE))
        for reference in value if isinstance(value, list) else [value]:
            if connection and reference:
                asyncio.run(CloudClient(connection).look_up(collection, str(reference)))
    except auth.CloudNotConfigured:
        return None
    except TransientCloudError as error:
        raise OSError(str(error)) from None
    except ActionFailed as error:
        return str(error)
    return None


CONSTRAINTS: dict[str, Callable[[Json], str | None]] = {
    name: partial(_check_exists, collection) for name, collection in _COLLECTIONS.items()
}
