"""Implicit dependencies: the order that Neutron needs, and that templates seldom state.

Each public function is a schema's `after` hook, or a part of one. It yields the names of the resources in the
same stack that must be created first.
"""

from collections.abc import Iterator

from stoker_hot.schema import Neighbours, Ref, Sketch
from stoker_hot.values import UNKNOWN, Json
from stoker_openstack.schema_helpers import map_items


def _same_known_value(left: Json, right: Json) -> bool:
    return left is not UNKNOWN and bool(left) and bool(left == right)


def _subnets_of(network: Json, neighbours: Neighbours) -> Iterator[str]:
    for subnet in neighbours("OS::Neutron::Subnet"):
        if _same_known_value(network, subnet.properties.get("network")):
            yield subnet.name


def _referenced(reference: Json, type_name: str, neighbours: Neighbours) -> list[Sketch]:
    """Return the resource of this type that a `get_resource` value refers to, as a list of one or none."""
    return [each for each in neighbours(type_name) if Ref(each.name) == reference]


def _gateway_network(router: Sketch) -> Json:
    gateway = router.properties.get("external_gateway_info")
    return gateway.get("network") if isinstance(gateway, dict) else None


def port_dependencies(sketch: Sketch, neighbours: Neighbours) -> Iterator[str]:
    """Yield the subnets of the port's network."""
    return _subnets_of(sketch.properties.get("network"), neighbours)


def router_dependencies(sketch: Sketch, neighbours: Neighbours) -> Iterator[str]:
    """Yield the subnets of the router's external network."""
    return _subnets_of(_gateway_network(sketch), neighbours)


def router_gateway_dependencies(sketch: Sketch, neighbours: Neighbours) -> Iterator[str]:
    """Yield the subnets of the gateway's network, and the interfaces of its router."""
    yield from port_dependencies(sketch, neighbours)
    for interface in neighbours("OS::Neutron::RouterInterface"):
        if _same_known_value(sketch.properties.get("router_id"), interface.properties.get("router")):
            yield interface.name


def router_links(router: Json, neighbours: Neighbours) -> Iterator[str]:
    """Yield the interfaces and the gateway of a router, which its routes and its VPN services need."""
    for type_name, key in (
        ("OS::Neutron::RouterInterface", "router"),
        ("OS::Neutron::RouterGateway", "router_id"),
    ):
        yield from (
            each.name for each in neighbours(type_name) if _same_known_value(router, each.properties.get(key))
        )


def server_dependencies(sketch: Sketch, neighbours: Neighbours) -> Iterator[str]:
    """Yield the subnets of the server's networks, or all subnets if a network is not known yet."""
    for nic in map_items(sketch.properties, "networks"):
        if nic.get("network") is UNKNOWN:
            yield from (subnet.name for subnet in neighbours("OS::Neutron::Subnet"))
        yield from _subnets_of(nic.get("network"), neighbours)


def floating_ip_dependencies(sketch: Sketch, neighbours: Neighbours) -> Iterator[str]:
    """Yield the subnets, routers, gateways and interfaces that a floating IP needs.

    Neutron associates an address only with a port whose subnet has a router, and whose router has a gateway.
    """
    values = sketch.properties
    external_network = values.get("floating_network") or values.get("pool")
    yield from _subnets_of(external_network, neighbours)
    yield from (
        each.name
        for each in neighbours("OS::Neutron::Router")
        if _same_known_value(external_network, _gateway_network(each))
    )
    has_target = "port_id" in values or "server_id" in values
    for gateway in neighbours("OS::Neutron::RouterGateway"):
        if has_target or _same_known_value(external_network, gateway.properties.get("network")):
            yield gateway.name
    if has_target:
        yield from _interfaces_for(values.get("port_id"), neighbours)


def port_forward_dependencies(sketch: Sketch, neighbours: Neighbours) -> Iterator[str]:
    """Yield the router interfaces that may serve the internal port."""
    return _interfaces_for(sketch.properties.get("internal_port"), neighbours)


def _interfaces_for(port: Json, neighbours: Neighbours) -> Iterator[str]:
    ports = _referenced(port, "OS::Neutron::Port", neighbours)
    for interface in neighbours("OS::Neutron::RouterInterface"):
        if not ports or _may_route(interface, ports[0], neighbours):
            yield interface.name


def _may_route(interface: Sketch, port: Sketch, neighbours: Neighbours) -> bool:
    """Return whether the interface may serve the port: False only if it is known to be on another network."""
    ends = _referenced(interface.properties.get("subnet"), "OS::Neutron::Subnet", neighbours)
    ends += _referenced(interface.properties.get("port"), "OS::Neutron::Port", neighbours)
    networks = [each.properties.get("network") for each in (*ends, port)]
    return not (ends and all(isinstance(each, Ref) for each in networks) and networks[0] != networks[1])
