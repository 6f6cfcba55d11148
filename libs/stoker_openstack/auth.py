"""Chooses whose credentials reach the cloud. Everything here may block."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from stoker_resources.contract import ActionFailed

if TYPE_CHECKING:
    from openstack.config.cloud_region import CloudRegion

SERVICE_CLOUD_VARIABLE = "STOKER_KEYSTONE_CLOUD"
"""Names the `clouds.yaml` entry of Stoker's own Keystone user, which is the trustee of every trust."""

_CALL_TIMEOUT_SECONDS = 120
_SCOPE_KEYS = ("project_", "tenant_", "domain_", "system_scope")


class CloudNotConfigured(ActionFailed):
    """Stoker has not been given a way to reach a cloud."""


def load_region(name: str | None) -> "CloudRegion":
    """An entry of `clouds.yaml`; with no name, the one that the `openstack` command would use."""
    try:
        from keystoneauth1.exceptions import ClientException
        from openstack.config import OpenStackConfig
        from openstack.exceptions import SDKException
    except ImportError:
        raise CloudNotConfigured(
            "OpenStack types need the openstack extra: install `stoker[openstack]`."
        ) from None
    try:
        region = OpenStackConfig(app_name="stoker").get_one(name)
    except (SDKException, ClientException) as error:
        raise CloudNotConfigured(
            f"There are no usable OpenStack credentials ({error}). Start Stoker with OS_CLOUD set to an "
            f"entry of clouds.yaml, or with {SERVICE_CLOUD_VARIABLE} to act for Keystone's users."
        ) from None
    region.config["api_timeout"] = region.config.get("api_timeout") or _CALL_TIMEOUT_SECONDS
    return region


def region_for_stack(options: Mapping[str, str], trust_id: str | None) -> "CloudRegion":
    """Where Stoker acts for Keystone's users, a stack never borrows the executor's own credentials."""
    service = options.get(SERVICE_CLOUD_VARIABLE)
    if trust_id and service:
        return _as_trustee(load_region(service), trust_id)
    if trust_id:
        raise CloudNotConfigured(
            f"This stack belongs to a Keystone user: set {SERVICE_CLOUD_VARIABLE} for the executors too."
        )
    if service:
        raise CloudNotConfigured("This stack has no OpenStack credentials: update it with a Keystone token.")
    return load_region(None)


def _as_trustee(service: "CloudRegion", trust_id: str) -> "CloudRegion":
    from keystoneauth1.loading import get_plugin_loader

    options = {key: value for key, value in service.auth.items() if not key.startswith(_SCOPE_KEYS)}
    loader: Any = get_plugin_loader(service.config["auth_type"])
    return with_plugin(service, loader.load_from_options(**options, trust_id=trust_id))


def with_plugin(region: "CloudRegion", plugin: Any) -> "CloudRegion":
    """The same cloud, with its TLS and interface settings, as someone else."""
    from openstack.config.cloud_region import CloudRegion

    return CloudRegion(name=region.name, config=dict(region.config), auth_plugin=plugin, app_name="stoker")
