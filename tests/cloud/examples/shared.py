"""The prerequisites that the examples of several services share."""

from stoker_openstack.conformance import Example, Prerequisite

NET = Prerequisite("OS::Neutron::Net")
SUBNET = Prerequisite(
    "OS::Neutron::Subnet",
    {"network": NET, "cidr": "10.0.0.0/24", "allocation_pools": [{"start": "10.0.0.2", "end": "10.0.0.199"}]},
)
"""Examples that need a certain address take one from 10.0.0.200 on."""
OTHER_NET = Prerequisite("OS::Neutron::Net")
OTHER_SUBNET = Prerequisite("OS::Neutron::Subnet", {"network": OTHER_NET, "cidr": "10.1.0.0/24"})
ROUTER = Prerequisite("OS::Neutron::Router", {"external_gateway_info": {"network": "public"}})
INTERFACE = Prerequisite("OS::Neutron::RouterInterface", {"router": ROUTER, "subnet": SUBNET})
PROJECT, OTHER_PROJECT = Prerequisite("OS::Keystone::Project"), Prerequisite("OS::Keystone::Project")
QOS_POLICY = Prerequisite("OS::Neutron::QoSPolicy")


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


def quota_example(type_name, path, first, *others):
    """Return an example that sets each limit. `path` has the SDK's name of the service, and the URL path."""
    service, _, path = path.partition(":")
    return Example(
        type_name,
        {"project": PROJECT, first: 41},
        updates={first: 42},
        joint_updates=[dict.fromkeys(others, 43)],
        one_way=others,
        listed=lambda cloud, values: [getattr(cloud, service).get(f"{path}/{values['project']}").json()],
        admin=True,
    )
