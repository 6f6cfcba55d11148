"""The `stoker.constraints` entry point: checks that a parameter names an object in the caller's project."""

from collections.abc import Callable
from functools import partial

from stoker_hot.values import Json
from stoker_openstack import apis, auth
from stoker_openstack.caller import cloud_for_caller
from stoker_openstack.errors import TransientCloudError
from stoker_openstack.service import Collection
from stoker_resources.contract import ActionFailed

_COLLECTIONS = {
    "barbican.container": apis.SECRET_CONTAINER,
    "barbican.secret": apis.SECRET,
    "blazar.reservation": apis.LEASE,
    "designate.zone": apis.DNS_ZONE,
    "ironic.node": apis.NODE,
    "ironic.portgroup": apis.PORT_GROUP,
    "magnum.cluster_template": apis.CLUSTER_TEMPLATE,
    "manila.share_network": apis.SHARE_NETWORK,
    "manila.share_snapshot": apis.SHARE_SNAPSHOT,
    "manila.share_type": apis.SHARE_TYPE,
    "mistral.workflow": apis.WORKFLOW,
    "trove.flavor": apis.FLAVOR,
    "nova.flavor": apis.FLAVOR,
    "nova.keypair": apis.KEY_PAIR,
    "nova.server": apis.SERVER,
    "nova.network": apis.NETWORK,
    "nova.host": apis.COMPUTE_HOST,
    "glance.image": apis.IMAGE,
    "neutron.network": apis.NETWORK,
    "neutron.subnet": apis.SUBNET,
    "neutron.subnetpool": apis.SUBNET_POOL,
    "neutron.segment": apis.SEGMENT,
    "neutron.port": apis.PORT,
    "neutron.router": apis.ROUTER,
    "neutron.security_group": apis.SECURITY_GROUP,
    "neutron.qos_policy": apis.QOS_POLICY,
    "neutron.address_scope": apis.ADDRESS_SCOPE,
    "neutron.flow_classifier": apis.FLOW_CLASSIFIER,
    "neutron.port_pair": apis.PORT_PAIR,
    "neutron.port_pair_group": apis.PORT_PAIR_GROUP,
    "neutron.taas.tap_flow": apis.TAP_FLOW,
    "neutron.taas.tap_service": apis.TAP_SERVICE,
    "cinder.volume": apis.VOLUME,
    "cinder.snapshot": apis.VOLUME_SNAPSHOT,
    "cinder.backup": apis.VOLUME_BACKUP,
    "cinder.vtype": apis.VOLUME_TYPE,
    "cinder.qos_specs": apis.QOS_SPECS,
    "octavia.loadbalancer": apis.LOAD_BALANCER,
    "octavia.listener": apis.LISTENER,
    "octavia.pool": apis.POOL,
    "octavia.flavor": apis.BALANCER_FLAVOR,
    "octavia.flavorprofile": apis.BALANCER_FLAVOR_PROFILE,
    "octavia.availabilityzone": apis.BALANCER_ZONE,
    "octavia.availabilityzoneprofile": apis.BALANCER_ZONE_PROFILE,
    "octavia.l7policy": apis.L7_POLICY,
    "keystone.project": apis.PROJECT,
    "keystone.user": apis.USER,
    "keystone.domain": apis.DOMAIN,
    "keystone.group": apis.GROUP,
    "keystone.role": apis.ROLE,
    "keystone.region": apis.REGION,
    "keystone.service": apis.CATALOG_SERVICE,
}


def _check_exists(collection: Collection, value: Json) -> str | None:
    """Return why the value names no object of the collection, or None if it does.

    With no caller or no cloud the value passes, and the action that uses the value reports any error.
    """
    try:
        if cloud := cloud_for_caller():
            import asyncio

            for reference in filter(None, value if isinstance(value, list) else [value]):
                asyncio.run(cloud.look_up(collection, str(reference)))
    except auth.CloudNotConfigured:
        return None
    except TransientCloudError as error:
        raise OSError(str(error)) from None
    except ActionFailed as error:
        return str(error)
    return None


def _check_queue_name(value: Json) -> str | None:
    """Return why the value is no name for a Zaqar queue. Zaqar creates a queue when it is first used."""
    return (
        None if isinstance(value, str) and 0 < len(value) <= 64 else "A queue's name has 1 to 64 characters."
    )


CONSTRAINTS: dict[str, Callable[[Json], str | None]] = {
    name: partial(_check_exists, collection) for name, collection in _COLLECTIONS.items()
} | {"zaqar.queue": _check_queue_name}
