"""The `stoker.constraints` entry point: checks that a parameter names an object in the caller's project."""

import os
from collections.abc import Callable
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from stoker_hot.values import Json
from stoker_openstack import auth, kinds
from stoker_openstack.errors import TransientCloudError
from stoker_resources.caller import TOKEN
from stoker_resources.contract import ActionFailed

if TYPE_CHECKING:
    from stoker_openstack.client import CloudClient
    from stoker_openstack.keystone import KeystoneAuthenticator

_KINDS = {
    "nova.flavor": kinds.FLAVOR,
    "nova.keypair": kinds.KEY_PAIR,
    "nova.server": kinds.SERVER,
    "nova.network": kinds.NETWORK,
    "glance.image": kinds.IMAGE,
    "neutron.network": kinds.NETWORK,
    "neutron.subnet": kinds.SUBNET,
    "neutron.subnetpool": kinds.SUBNET_POOL,
    "neutron.segment": kinds.SEGMENT,
    "neutron.port": kinds.PORT,
    "neutron.router": kinds.ROUTER,
    "neutron.security_group": kinds.SECURITY_GROUP,
    "neutron.qos_policy": kinds.QOS_POLICY,
    "cinder.volume": kinds.VOLUME,
    "cinder.snapshot": kinds.VOLUME_SNAPSHOT,
    "cinder.backup": kinds.VOLUME_BACKUP,
    "cinder.vtype": kinds.VOLUME_TYPE,
    "octavia.loadbalancer": kinds.LOAD_BALANCER,
    "octavia.listener": kinds.LISTENER,
    "octavia.pool": kinds.POOL,
    "octavia.flavor": kinds.BALANCER_FLAVOR,
    "keystone.project": kinds.PROJECT,
    "keystone.user": kinds.USER,
}


@lru_cache(1)
def _keystone(entry: str) -> "KeystoneAuthenticator":
    from stoker_openstack.keystone import KeystoneAuthenticator

    return KeystoneAuthenticator(entry)


@lru_cache(16)
def _client_for_token(token: str, entry: str | None) -> "CloudClient | None":
    """Return a client that acts with the caller's token, or None if the token is invalid.

    `entry` names Stoker's Keystone user. Without one, the client uses the server's own credentials.
    """
    from stoker_openstack.client import CloudClient, shared_cloud

    if not entry:
        return shared_cloud(None)
    from keystoneauth1 import access
    from keystoneauth1.identity.access import AccessInfoPlugin

    keystone = _keystone(entry)
    if (token_info := keystone.validate_token(token, catalog=True)) is None:
        return None
    plugin = AccessInfoPlugin(access.create(body={"token": token_info}, auth_token=token))
    return CloudClient(partial(auth.with_plugin, keystone.region, plugin))


async def _look_up(cloud: "CloudClient", kind: kinds.ObjectKind, reference: str) -> None:
    await (cloud.get(kind, reference) if kind is kinds.KEY_PAIR else cloud.look_up(kind, reference))


def _check_exists(kind: kinds.ObjectKind, value: Json) -> str | None:
    """Return why the value names no object of `kind`, or None if it does.

    With no caller or no cloud the value passes, and the action that uses the value reports any error.
    """
    if (token := TOKEN.get()) is None:
        return None
    import asyncio

    try:
        cloud = _client_for_token(token, os.environ.get(auth.SERVICE_CLOUD_VARIABLE))
        for reference in value if isinstance(value, list) else [value]:
            if cloud and reference:
                asyncio.run(_look_up(cloud, kind, str(reference)))
    except auth.CloudNotConfigured:
        return None
    except TransientCloudError as error:
        raise OSError(str(error)) from None
    except ActionFailed as error:
        return str(error)
    return None


CONSTRAINTS: dict[str, Callable[[Json], str | None]] = {
    name: partial(_check_exists, kind) for name, kind in _KINDS.items()
}
