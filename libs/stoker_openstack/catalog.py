"""The `stoker.types` entry point: every OpenStack resource type."""

from stoker_openstack import octavia
from stoker_openstack.cinder import attachment, volume
from stoker_openstack.neutron import floating, networks, ports, routers, security
from stoker_openstack.nova import key_pair, placement, server

TYPES = (
    server.Server, key_pair.KeyPair, placement.ServerGroup, placement.Flavor,
    networks.Net, networks.Subnet, ports.Port, routers.Router, routers.RouterInterface, routers.RouterGateway,
    security.SecurityGroup, security.SecurityGroupRule,
    floating.FloatingIP, floating.FloatingIPAssociation, floating.NovaFloatingIP,
    floating.NovaFloatingIPAssociation,
    volume.Volume, attachment.VolumeAttachment,
    octavia.LoadBalancer, octavia.Listener, octavia.Pool, octavia.PoolMember, octavia.HealthMonitor,
)  # fmt: skip
