"""The services whose objects the types of other services refer to, and the collections of those objects."""

from stoker_openstack.service import Service

KEYSTONE = Service("identity", "v3", update="PATCH", conflict_is_transient=False)
PROJECT = KEYSTONE.collection("projects")
USER = KEYSTONE.collection("users")

NEUTRON = Service("network", "v2.0")
NETWORK = NEUTRON.collection("networks")
SUBNET = NEUTRON.collection("subnets")
SUBNET_POOL = NEUTRON.collection("subnetpools", "subnet pool")
SEGMENT = NEUTRON.collection("segments")
PORT = NEUTRON.collection("ports")
ROUTER = NEUTRON.collection("routers")
FLOATING_IP = NEUTRON.collection("floatingips", "floating IP")
SECURITY_GROUP = NEUTRON.collection("security-groups")
SECURITY_RULE = NEUTRON.collection("security-group-rules")
QOS_POLICY = NEUTRON.collection("qos/policies", "QoS policy")

NOVA = Service("compute", "v2.1", headers={"OpenStack-API-Version": "compute 2.67"})
SERVER = NOVA.collection("servers", list_suffix="/detail", name_filter="regex")
FLAVOR = NOVA.collection("flavors", list_suffix="/detail", name_filter="none", free_form_ids=True)
KEY_PAIR = NOVA.collection("os-keypairs", "key pair", plural_key="keypairs", id_field="name")
SERVER_GROUP = NOVA.collection("os-server-groups", plural_key="server_groups", name_filter="none")

GLANCE = Service(
    "image",
    "v2",
    enveloped=False,
    update="JSON_PATCH",
    patch_media_type="application/openstack-images-v2.1-json-patch",
)
IMAGE = GLANCE.collection("images")

CINDER = Service("block-storage", "v3", headers={"OpenStack-API-Version": "volume 3.47"})
VOLUME = CINDER.collection("volumes", list_suffix="/detail")
VOLUME_SNAPSHOT = CINDER.collection("snapshots", "volume snapshot")
VOLUME_BACKUP = CINDER.collection("backups", "volume backup")
VOLUME_TYPE = CINDER.collection("types", plural_key="volume_types", name_filter="none")

OCTAVIA = Service("load-balancer", "v2")
LOAD_BALANCER = OCTAVIA.collection("lbaas/loadbalancers", "load balancer")
LISTENER = OCTAVIA.collection("lbaas/listeners")
POOL = OCTAVIA.collection("lbaas/pools")
BALANCER_FLAVOR = OCTAVIA.collection("lbaas/flavors", "load balancer flavor")
