"""The prerequisites that the examples of several services share."""

from stoker_openstack.conformance import Prerequisite

NET = Prerequisite("OS::Neutron::Net")
SUBNET = Prerequisite("OS::Neutron::Subnet", {"network": NET, "cidr": "10.0.0.0/24"})
OTHER_NET = Prerequisite("OS::Neutron::Net")
OTHER_SUBNET = Prerequisite("OS::Neutron::Subnet", {"network": OTHER_NET, "cidr": "10.1.0.0/24"})
ROUTER = Prerequisite("OS::Neutron::Router", {"external_gateway_info": {"network": "public"}})
INTERFACE = Prerequisite("OS::Neutron::RouterInterface", {"router": ROUTER, "subnet": SUBNET})


def new_port(**properties):
    return Prerequisite("OS::Neutron::Port", {"network": NET, **properties}, after=[SUBNET])


def new_floating_ip():
    return Prerequisite("OS::Neutron::FloatingIP", {"floating_network": "public"}, after=[INTERFACE])


def new_server():
    properties = {"flavor": "m1.tiny", "image": "cirros", "networks": [{"network": NET}]}
    return Prerequisite("OS::Nova::Server", properties, after=[SUBNET])


SERVER, OTHER_SERVER = new_server(), new_server()


def associated_addresses(cloud, _):
    """List the project's floating IPs that lead to a port."""
    return [(each.id, each.port_id) for each in cloud.network.ips() if each.port_id]
