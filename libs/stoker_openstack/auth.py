"""Chooses the credentials with which a stack's requests reach the cloud. Every function here may block."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from stoker_resources.contract import ActionFailed

if TYPE_CHECKING:
    from openstack.config.cloud_region import CloudRegion

SERVICE_CLOUD_VARIABLE = "STOKER_KEYSTONE_CLOUD"
"""The variable that names the `clouds.yaml` entry of Stoker's own user, the trustee of every trust."""

_CALL_TIMEOUT_SECONDS = 120
_SCOPE_KEYS = ("project_", "tenant_", "domain_", "system_scope")


class CloudNotConfigured(ActionFailed):
    """Stoker has no credentials for a cloud, or the `openstack` extra is not installed."""

    def __init__(self, cause: str, advice: str = "") -> None:
        super().__init__(f"{cause} {advice}".rstrip())
        self.cause = cause


def load_region(name: str | None, timeout_seconds: float = _CALL_TIMEOUT_SECONDS) -> "CloudRegion":
    """Return the named entry of `clouds.yaml`, or with no name the one that the `openstack` command uses."""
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
            f"There are no usable OpenStack credentials ({error}).",
            "Start Stoker with OS_CLOUD set to an entry of clouds.yaml, or with "
            f"{SERVICE_CLOUD_VARIABLE} to act for Keystone's users.",
        ) from None
    region.config["api_timeout"] = region.config.get("api_timeout") or timeout_seconds
    return region


def region_for_stack(options: Mapping[str, str], trust_id: str | None) -> "CloudRegion":
    """Return the credentials for a stack: its trust under Keystone, and otherwise the executor's own.

    When Stoker acts for Keystone's users, a stack without a trust fails, and never uses the executor's
    credentials.
    """
    service = options.get(SERVICE_CLOUD_VARIABLE)
    if trust_id and service:
        return as_trustee(load_region(service), trust_id)
    if trust_id:
        raise CloudNotConfigured(
            f"This stack belongs to a Keystone user: set {SERVICE_CLOUD_VARIABLE} for the executors too."
        )
    if service:
        raise CloudNotConfigured("This stack has no OpenStack credentials: update it with a Keystone token.")
    return load_region(None)


def as_trustee(service: "CloudRegion", trust_id: str) -> "CloudRegion":
    """Return a region that logs in as Stoker's user, scoped to a trust."""
    from keystoneauth1.loading import get_plugin_loader

    options = {key: value for key, value in service.auth.items() if not key.startswith(_SCOPE_KEYS)}
    loader: Any = get_plugin_loader(service.config["auth_type"])
    return with_plugin(service, loader.load_from_options(**options, trust_id=trust_id))


def with_plugin(region: "CloudRegion", plugin: Any) -> "CloudRegion":
    """Return the same cloud, with its TLS and interface settings, under another authentication plug-in."""
    from openstack.config.cloud_region import CloudRegion

    return CloudRegion(name=region.name, config=dict(region.config), auth_plugin=plugin, app_name="stoker")
