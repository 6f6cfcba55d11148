"""Designate's zones and record sets."""

from collections.abc import Iterator

from stoker_hot.values import JsonMap
from stoker_openstack.apis import DESIGNATE, DNS_ZONE
from stoker_openstack.identity import MarkInText
from stoker_openstack.readiness import Status
from stoker_openstack.rest_resource import RestResource
from stoker_openstack.schema_helpers import (
    at_least_one,
    at_most_one,
    between,
    immutable,
    live,
    mutable,
    one_of,
    reference,
    schema,
)
from stoker_openstack.stages import StageContext

_NAME_LENGTH = {"length": {"max": 255}}
_TTL = between(1, 2**31 - 1)
_DESCRIPTION = mutable("string", "What it is for.", {"length": {"max": 160}}, reset="")


def _zone_problems(values: JsonMap) -> Iterator[str]:
    yield from at_most_one(values, "primaries", "masters")
    if values.get("type") == "SECONDARY":
        yield from at_least_one(values, "primaries", "masters")
    elif values.get("type") == "PRIMARY" and values.get("email", "") == "":
        yield 'a primary zone needs an "email"'


class DesignateResource(RestResource):
    """The base class of a zone and a record set."""

    identity = MarkInText("description", max_length=160)
    status = Status(busy=["PENDING"], failed=["ERROR"], deleted=["DELETED"], deletes_slowly=True)

    async def check_updatable(self, context: StageContext) -> None:
        """Never ask for a replacement: ERROR means that a name server is behind, and the name is taken."""
        await self.fetch(context)


class Zone(DesignateResource):
    """A Designate zone."""

    collection = DNS_ZONE
    schema = schema(
        "OS::Designate::Zone",
        "A DNS zone.",
        {
            "name": immutable("string", "Its domain name, with a final dot.", _NAME_LENGTH, required=True),
            "type": immutable(
                "string", "Whether its records are kept here or copied.", one_of("PRIMARY", "SECONDARY"),
                default="PRIMARY",
            ),
            "email": mutable("string", "The address of whoever looks after a primary zone."),
            "ttl": mutable("integer", "How long answers are cached, in seconds.", _TTL),
            "description": _DESCRIPTION,
            "primaries": mutable("list", "The servers that a secondary zone copies.", field="masters"),
            "masters": mutable("list", "The deprecated name of `primaries`."),
            "attributes": immutable("map", "Hints by which Designate chooses a pool of name servers."),
        },
        {"serial": live("string", "Its serial number.")},
        check=_zone_problems,
        holds_data="persistent",
    )  # fmt: skip

    async def create_body(self, context: StageContext) -> JsonMap:
        return {key: value for key, value in (await super().create_body(context)).items() if value}


class RecordSet(DesignateResource):
    """A Designate record set."""

    collection = DESIGNATE.collection("zones/{zone}/recordsets", "record set", update="PUT")
    max_generated_name_length = 63
    schema = schema(
        "OS::Designate::RecordSet",
        "The DNS records of one name and type.",
        {
            "zone": reference(DNS_ZONE, "The zone", required=True),
            "name": immutable("string", "Its name. One with no final dot is inside the zone.", _NAME_LENGTH),
            "type": immutable(
                "string",
                "The type of its records.",
                one_of(
                    "A", "AAAA", "CNAME", "MX", "SRV", "TXT", "SPF", "NS", "PTR", "SSHFP", "SOA", "CAA",
                    "CERT", "NAPTR",
                ),
                required=True,
            ),
            "records": mutable("list", "The data of each record, as in a zone file.", required=True),
            "ttl": mutable("integer", "How long answers are cached, in seconds.", _TTL, reset=None),
            "description": _DESCRIPTION,
        },
        holds_data="none",
    )  # fmt: skip

    async def create_body(self, context: StageContext) -> JsonMap:
        body = await super().create_body(context)
        if not body["name"].endswith("."):
            await self.locate(context)
            body["name"] += "." + (await context.cloud.get(DNS_ZONE, context.data["zone"]))["name"]
        return body
