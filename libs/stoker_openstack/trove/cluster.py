"""The `OS::Trove::Cluster` type."""

from stoker_hot.values import JsonMap
from stoker_openstack import apis
from stoker_openstack.identity import NewMatch
from stoker_openstack.readiness import Status
from stoker_openstack.rest_resource import RestResource
from stoker_openstack.schema_helpers import NAME, immutable, live, map_items, map_of, reference, schema
from stoker_openstack.stages import NotReady, StageContext
from stoker_openstack.trove import base
from stoker_resources.contract import ActionFailed


class Cluster(RestResource):
    """A Trove cluster. It has a running task, and each of its instances has a status."""

    collection = base.TROVE.collection("clusters", "database cluster")
    identity = NewMatch("name", unique=False, filtered=False)
    status = Status(deletes_slowly=True)
    schema = schema(
        "OS::Trove::Cluster",
        "A cluster of database instances.",
        {
            "name": immutable("string", NAME.description, base.LENGTH),
            "datastore_type": immutable("string", "The kind of database.", base.LENGTH, required=True),
            "datastore_version": immutable("string", "Its version.", base.LENGTH, required=True),
            "instances": immutable(
                "list",
                "Its instances.",
                required=True,
                item=map_of(
                    flavor=reference(apis.FLAVOR, "The instance's flavor", "flavorRef", required=True),
                    volume_size=immutable(
                        "integer", "The GB of its volume.", base.VOLUME_SIZE,
                        required=True, field="volume", encode=lambda size: {"size": size},
                    ),
                    availability_zone=immutable("string", "Its availability zone."),
                    networks=base.NETWORKS,
                ),
            ),
        },
        {"instances": live("list", "The ids of its instances."), "ip": live("list", "Its addresses.")},
        check=lambda values: [
            problem for each in map_items(values, "instances") for problem in base.network_problems(each)
        ],
        holds_data="persistent",
    )  # fmt: skip

    async def create_body(self, context: StageContext) -> JsonMap:
        body = await super().create_body(context)
        body["datastore"] = base.take_datastore(body)
        body["instances"] = [
            {key: value for key, value in each.items() if value} for each in body["instances"]
        ]
        return body

    def raise_if_failed(self, actual: JsonMap) -> None:
        for each in actual["instances"] if actual["task"]["name"] != "DELETING" else ():
            if each.get("status") in base.FAILED:
                raise ActionFailed(f"The cluster's instance {each['id']} is in status {each['status']}.")

    def check_ready(self, actual: JsonMap) -> None:
        self.raise_if_failed(actual)
        if actual["task"]["name"] != "NONE" or any(
            each["status"] not in base.READY for each in actual["instances"]
        ):
            raise NotReady

    async def delete_object(self, context: StageContext) -> None:
        """Delete the cluster once it has no task, which Trove requires."""
        actual = await context.cloud.get_or_none(self.collection, context.physical_id)
        if actual and actual["task"]["name"] == "NONE":
            await super().delete_object(context)
        elif actual and actual["task"]["name"] != "DELETING":
            raise NotReady

    async def derived_attributes(self, context: StageContext, actual: JsonMap) -> JsonMap:
        return {"instances": [each["id"] for each in actual["instances"]]}
