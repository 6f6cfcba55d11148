"""Gives a plug-in's type the OpenStack credentials of the stack that it works for. This module is public.

Under Keystone they are the trust of the stack's user, and otherwise the executor's own `clouds.yaml` entry.
Both functions raise `ActionFailed` if there are none. What they return blocks, so use it through
`asyncio.to_thread`.
"""

from typing import TYPE_CHECKING

from stoker_resources.contract import Call

if TYPE_CHECKING:
    from keystoneauth1.session import Session
    from openstack.connection import Connection


async def session_for(call: Call) -> "Session":
    """Return the keystoneauth session, which renews its token. Other calls share it, so do not change it."""
    from stoker_openstack.apis import KEYSTONE
    from stoker_openstack.connection import connection_for

    return await (await connection_for(call)).run(KEYSTONE, lambda region: region.get_session())


async def sdk_for(call: Call) -> "Connection":
    """Return a new openstacksdk connection on that session, with the cloud's region and interface."""
    from stoker_openstack.apis import KEYSTONE
    from stoker_openstack.connection import connection_for, sdk_connection

    return await (await connection_for(call)).run(KEYSTONE, sdk_connection)
