"""The `Quota` types of Neutron, Nova, Cinder and Octavia."""

from dataclasses import replace
from typing import ClassVar

from stoker_hot.schema import TypeSchema
from stoker_hot.values import JsonMap
from stoker_openstack import apis
from stoker_openstack.errors import CloudObjectNotFound
from stoker_openstack.schema_helpers import between, mutable, reference, schema
from stoker_openstack.service import Collection
from stoker_openstack.setting_resource import SettingResource
from stoker_openstack.stages import StageContext
from stoker_resources.contract import Gone


def _schema(service: str, **limits: str) -> TypeSchema:
    """Return the schema of a quota. `limits` says what each limit counts."""
    return schema(
        f"OS::{service}::Quota",
        f"A project's limits in {service}; for administrators. A delete restores all the defaults.",
        {
            "project": reference(apis.PROJECT, "The project", required=True),
            **{
                key: mutable("integer", f"The most {counted}; -1 for no limit.", between(-1))
                for key, counted in limits.items()
            },
        },
        check=lambda values: () if values.keys() & limits.keys() else ["at least one limit is needed"],
        prepares_replacement=True,
        holds_data="none",
    )


class _Quota(SettingResource):
    """A project's limits. One that an update removes from the template keeps its value."""

    collection: ClassVar[Collection]

    async def _project(self, context: StageContext) -> str:
        if "project" not in context.data:
            context.data["project"] = await context.cloud.resolve_id(apis.PROJECT, context.desired["project"])
        return str(context.data["project"])

    async def _limits(self, context: StageContext) -> JsonMap:
        return await context.cloud.get(self.collection, await self._project(context))

    async def apply(self, context: StageContext) -> None:
        limits = {key: value for key, value in context.desired.items() if key != "project"}
        if context.changed(*limits):
            await context.cloud.update(self.collection, await self._project(context), limits)

    async def clear(self, context: StageContext) -> None:
        await context.cloud.delete(self.collection, await self._project(context))

    async def observe(self, context: StageContext) -> None:
        """Record the limits that the template sets."""
        try:
            actual = await self._limits(context)
        except CloudObjectNotFound as error:
            raise Gone(str(error)) from None
        context.notes.observed = {key: actual[key] for key in context.desired if key in actual}

    async def attributes(self, context: StageContext) -> JsonMap:
        return {"show": await self._limits(context)}


class NeutronQuota(_Quota):
    """A project's limits in Neutron."""

    collection = apis.NEUTRON.collection("quotas")
    schema = _schema(
        "Neutron",
        network="networks",
        subnet="subnets",
        subnetpool="subnet pools",
        port="ports",
        router="routers",
        floatingip="floating IPs",
        security_group="security groups",
        security_group_rule="security group rules",
        rbac_policy="RBAC policies",
    )


class NovaQuota(_Quota):
    """A project's limits in Nova. Only Nova's first microversions take the limits on networks and files."""

    collection = replace(apis.NOVA, headers={}).collection("os-quota-sets", singular_key="quota_set")
    schema = _schema(
        "Nova",
        instances="servers",
        cores="virtual processors",
        ram="MiB of memory",
        key_pairs="key pairs of a user",
        metadata_items="metadata keys of a server",
        server_groups="server groups",
        server_group_members="servers in a group",
        injected_files="injected files",
        injected_file_content_bytes="bytes in an injected file",
        injected_file_path_bytes="bytes in the path of an injected file",
        fixed_ips="fixed addresses, under nova-network",
        floating_ips="floating IPs, under nova-network",
        security_groups="security groups, under nova-network",
        security_group_rules="rules of a security group, under nova-network",
    )


class CinderQuota(_Quota):
    """A project's limits in Cinder."""

    collection = apis.CINDER.collection("os-quota-sets", singular_key="quota_set")
    schema = _schema(
        "Cinder",
        volumes="volumes",
        snapshots="snapshots",
        gigabytes="GiB of volumes and snapshots",
        backups="backups",
        backup_gigabytes="GiB of backups",
    )


class OctaviaQuota(_Quota):
    """A project's limits in Octavia."""

    collection = apis.OCTAVIA.collection("lbaas/quotas")
    schema = _schema(
        "Octavia",
        loadbalancer="load balancers",
        listener="listeners",
        pool="pools",
        member="pool members",
        healthmonitor="health monitors",
    )

    async def _limits(self, context: StageContext) -> JsonMap:
        """Return the limits. Older releases of Octavia show two of them only with an underscore."""
        return {key.replace("_", ""): value for key, value in (await super()._limits(context)).items()}
