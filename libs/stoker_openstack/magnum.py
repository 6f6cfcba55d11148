"""Magnum's clusters and cluster templates."""

from collections.abc import Iterator

from stoker_hot.values import UNKNOWN, JsonMap
from stoker_openstack import apis
from stoker_openstack.identity import MarkInMetadata, MarkInText
from stoker_openstack.readiness import Status
from stoker_openstack.rest_resource import RestResource
from stoker_openstack.schema_helpers import (
    IMMUTABLE_NAME,
    IP,
    attribute,
    between,
    immutable,
    live,
    mutable,
    one_of,
    reference,
    schema,
)
from stoker_openstack.stages import NotReady, SaveProgress, StageContext
from stoker_resources.contract import ActionFailed, Gone

_APPEARS_WITHIN_SECONDS = 300


def _template_problems(values: JsonMap) -> Iterator[str]:
    engine, driver = values.get("coe"), values.get("volume_driver")
    fitting = "cinder" if engine == "kubernetes" else "rexray"
    if engine is not UNKNOWN and driver not in (None, UNKNOWN, fitting):
        yield f'the "volume_driver" for {engine} is {fitting}'


class ClusterTemplate(RestResource):
    """A Magnum cluster template. Its `tags` field is one text."""

    collection = apis.CLUSTER_TEMPLATE
    identity = MarkInText("tags", filtered=False)
    schema = schema(
        "OS::Magnum::ClusterTemplate",
        "The settings from which Magnum builds clusters.",
        {
            "name": IMMUTABLE_NAME,
            "coe": immutable(
                "string", "The container orchestrator.", one_of("kubernetes", "swarm", "mesos"), required=True
            ),
            "image": immutable("string", "The nodes' image, by name or id.", required=True, field="image_id"),
            "flavor": immutable("string", "The workers' flavor, by name or id.", field="flavor_id"),
            "master_flavor": immutable("string", "The masters' flavor.", field="master_flavor_id"),
            "keypair": immutable("string", "The key pair that may log in to the nodes.", field="keypair_id"),
            "server_type": immutable("string", "Virtual or bare metal.", one_of("vm", "bm"), default="vm"),
            "external_network": reference(apis.NETWORK, "The way out", "external_network_id", required=True),
            "fixed_network": reference(apis.NETWORK, "The nodes' network, if Magnum is not to create one"),
            "fixed_subnet": reference(apis.SUBNET, "The nodes' subnet"),
            "dns_nameserver": immutable("string", "The nodes' name server.", IP),
            "network_driver": immutable("string", "The network of the containers, such as `calico`."),
            "volume_driver": immutable(
                "string", "What gives containers volumes.", one_of("cinder", "rexray")
            ),
            "docker_volume_size": immutable(
                "integer", "The GB of each node's container storage.", between(1)
            ),
            "docker_storage_driver": immutable(
                "string",
                "How that storage is used.",
                one_of("devicemapper", "overlay"),
                default="devicemapper",
            ),
            "http_proxy": immutable("string", "The nodes' proxy for HTTP."),
            "https_proxy": immutable("string", "The nodes' proxy for HTTPS."),
            "no_proxy": immutable("string", "The hosts that need no proxy, with commas between them."),
            "labels": immutable("map", "Settings for Magnum's driver."),
            "tls_disabled": immutable("boolean", "Whether a cluster's API is without TLS.", default=False),
            "registry_enabled": immutable(
                "boolean", "Whether a cluster has an image registry.", default=False
            ),
            "master_lb_enabled": immutable(
                "boolean", "Whether the masters have a load balancer.", default=True
            ),
            "floating_ip_enabled": immutable("boolean", "Whether the nodes have floating IPs.", default=True),
            "public": mutable("boolean", "Whether all projects can use it.", default=False),
        },
        check=_template_problems,
        holds_data="none",
    )


class Cluster(RestResource):
    """A Magnum cluster. Magnum accepts a request before it stores anything, so a status may be outdated.

    During a create the data has `requested_at`, and during an update the earlier `updated_at`.
    """

    collection = apis.MAGNUM.collection("clusters", name_filter="none")
    identity = MarkInMetadata("labels")
    status = Status(
        busy=[f"{verb}_IN_PROGRESS" for verb in ("CREATE", "UPDATE", "DELETE", "ROLLBACK")],
        failed=["CREATE_FAILED", "DELETE_FAILED"],
        deleted=["DELETE_COMPLETE"],
        reason=["status_reason"],
        deletes_slowly=True,
    )
    max_generated_name_length = 242
    schema = schema(
        "OS::Magnum::Cluster",
        "A Kubernetes cluster that Magnum runs. Magnum itself accepts an update only of `node_count`.",
        {
            "name": IMMUTABLE_NAME,
            "cluster_template": reference(
                apis.CLUSTER_TEMPLATE, "Its template", "cluster_template_id", required=True
            ),
            "keypair": immutable("string", "The key pair for its nodes, if not the template's."),
            "node_count": mutable("integer", "The number of workers.", between(1), default=1),
            "master_count": mutable("integer", "The number of masters.", between(1), default=1),
            "discovery_url": mutable("string", "The service through which its etcd members meet."),
            "create_timeout": mutable(
                "integer", "The minutes that its creation may take.", between(0), default=60
            ),
        },
        {
            "name": attribute("string", "Its name."),
            "status": live("string", "Its status."),
            "status_reason": live("string", "The reason for that status."),
            "api_address": live("string", "The URL of its API."),
            "master_addresses": live("list", "The masters' addresses."),
            "node_addresses": live("list", "The workers' addresses."),
            "master_count": live("integer", "The number of masters."),
            "node_count": live("integer", "The number of workers."),
            "coe_version": live("string", "The version of Kubernetes."),
            "container_version": live("string", "The version of the container runtime."),
            "cluster_template_id": live("string", "Its template's id."),
            "stack_id": attribute("string", "The id under which Magnum's driver keeps it."),
            "discovery_url": attribute("string", "The service through which its etcd members meet."),
            "keypair": attribute("string", "The key pair for its nodes."),
            "create_timeout": attribute("integer", "The minutes that its creation could take."),
        },
        holds_data="persistent",
    )

    def object_name(self, context: StageContext) -> str:
        import re

        return context.desired.get("name") or re.sub(r"[^A-Za-z0-9_.-]", "-", super().object_name(context))

    async def create_body(self, context: StageContext) -> JsonMap:
        """Return the fields. Without `merge_labels`, the mark would replace the template's labels."""
        return await super().create_body(context) | {"merge_labels": True}

    async def check_updatable(self, context: StageContext) -> None:
        await super().check_updatable(context)
        if (
            not context.notes.resize_requested
            and (await self.fetch(context))["node_count"] != (context.desired["node_count"])
        ):
            context.data["updated_at"] = (await self.fetch(context))["updated_at"]
            context.notes.resize_requested = True
            raise SaveProgress

    async def send_update(self, context: StageContext, body: JsonMap) -> None:
        actual = await self.fetch(context)
        if changed := {key: value for key, value in body.items() if actual.get(key) != value}:
            await super().send_update(context, changed)

    async def wait_ready(self, context: StageContext) -> None:
        try:
            actual = await self.fetch(context)
        except Gone:
            waited = context.call.now - context.data.setdefault("requested_at", context.call.now)
            if context.call.verb == "create" and waited < _APPEARS_WITHIN_SECONDS:
                raise NotReady from None
            raise
        self.check_ready(actual)
        if context.notes.resize_requested and context.changed("node_count"):
            if actual["updated_at"] == context.data["updated_at"]:
                raise NotReady
            if actual["status"] in ("UPDATE_FAILED", "ROLLBACK_COMPLETE", "ROLLBACK_FAILED"):
                raise ActionFailed(f"The cluster {self.status.describe(actual)}")
            if actual["node_count"] != context.desired["node_count"]:
                raise NotReady
        for key in ("requested_at", "updated_at"):
            context.data.pop(key, None)
