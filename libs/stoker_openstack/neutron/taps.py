"""Tap services and tap flows, which mirror the traffic of ports."""

from typing import ClassVar

from stoker_openstack import apis
from stoker_openstack.identity import Identity, MarkInText
from stoker_openstack.neutron.base import NeutronResource
from stoker_openstack.readiness import Status
from stoker_openstack.schema_helpers import DESCRIPTION, immutable, mutable, one_of, reference, schema
from stoker_openstack.stages import StageContext

_LABELS = {
    "name": mutable("string", "Its name.", default=""),
    "description": mutable("string", DESCRIPTION.description, default=""),
}


class _Tap(NeutronResource):
    """An object that is DOWN until an agent has set it up."""

    identity: ClassVar[Identity] = MarkInText(filtered=False)
    status = Status(ready=["ACTIVE"], failed=["ERROR"], deletes_slowly=True)
    generates_name = False

    async def delete_object(self, context: StageContext) -> None:
        """Request the deletion, once. A second request would drop the record before the agent is done."""
        actual = await context.cloud.get_or_none(self.collection, context.physical_id)
        if actual and actual["status"] != "PENDING_DELETE":
            await super().delete_object(context)


class TapService(_Tap):
    """The receiving end of a mirror."""

    collection = apis.TAP_SERVICE
    schema = schema(
        "OS::Neutron::TaaS::TapService",
        "A port that receives copies of other ports' traffic.",
        {"port": reference(apis.PORT, "The port that receives", "port_id", required=True), **_LABELS},
        holds_data="none",
    )


class TapFlow(_Tap):
    """The sending end of a mirror."""

    collection = apis.TAP_FLOW
    schema = schema(
        "OS::Neutron::TaaS::TapFlow",
        "Copies a port's traffic to a tap service.",
        {
            "port": reference(apis.PORT, "The port that is mirrored", "source_port", required=True),
            "tap_service": reference(apis.TAP_SERVICE, "The tap service", "tap_service_id", required=True),
            "direction": immutable(
                "string", "The traffic to copy.", one_of("IN", "OUT", "BOTH"), default="BOTH"
            ),
            "vlan_filter": immutable(
                "string",
                "The VLANs to copy, as in `9,18-27`.",
                {"allowed_pattern": r"[0-9]+(-[0-9]+)?(,[0-9]+(-[0-9]+)?)*"},
            ),
            **_LABELS,
        },
        holds_data="none",
    )
