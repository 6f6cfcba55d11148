"""The base class and shared properties of a load balancer and its parts. The create token is a tag.

A load balancer accepts one change at a time, and rejects others as "immutable". A stage then waits, and does
not fail.
"""

from collections.abc import Awaitable

from stoker_openstack import apis
from stoker_openstack.errors import TransientCloudError
from stoker_openstack.identity import MarkInTags
from stoker_openstack.readiness import Status
from stoker_openstack.rest_resource import RestResource
from stoker_openstack.schema_helpers import OWNER as ANY_OWNER
from stoker_openstack.schema_helpers import between, immutable, mutable, one_of
from stoker_openstack.stages import NotReady, StageContext

PORT_NUMBER = between(1, 65535)
PROTOCOLS = one_of("TCP", "HTTP", "HTTPS", "TERMINATED_HTTPS", "PROXY", "UDP")
DESCRIPTION = mutable("string", "What it is for.", default="")
OWNER = immutable("string", ANY_OWNER.description, field="project_id", refers_to=apis.PROJECT)


async def wait_if_immutable(change: Awaitable[None]) -> None:
    """Await a change, and raise `NotReady` if the load balancer is busy with another."""
    try:
        await change
    except TransientCloudError as error:
        if "immutable" in str(error) or "PENDING_" in str(error):
            raise NotReady from None
        raise


class OctaviaResource(RestResource):
    """The base class of a load balancer and its parts."""

    identity = MarkInTags()
    status = Status(
        field="provisioning_status",
        busy=["PENDING_CREATE", "PENDING_UPDATE", "PENDING_DELETE"],
        failed=["ERROR"],
        deleted=["DELETED"],
        deletes_slowly=True,
    )

    async def create_object(self, context: StageContext) -> None:
        await wait_if_immutable(super().create_object(context))

    async def update_object(self, context: StageContext) -> None:
        await wait_if_immutable(super().update_object(context))

    async def delete_object(self, context: StageContext) -> None:
        await wait_if_immutable(super().delete_object(context))
