"""Creates what an operator would: the catalog, projects, flavors, images and an external network."""

import openstack

from tests.cloud.rig.config import AUTH_URL, PASSWORD, URLS

CATALOG = {
    "placement": URLS["placement"],
    "image": URLS["glance"],
    "network": URLS["neutron"],
    "block-storage": URLS["cinder"] + "/v3",
    "load-balancer": URLS["octavia"],
    "compute": URLS["nova"] + "/v2.1",
}


def login(user: str, project: str) -> dict:
    """Return the `clouds.yaml` entry for a user and project."""
    domains = {"user_domain_id": "default", "project_domain_id": "default"}
    auth = {"auth_url": AUTH_URL, "username": user, "password": PASSWORD, "project_name": project}
    return {"auth": auth | domains, "region_name": "RegionOne"}


def connect(user: str = "admin", project: str = "admin") -> openstack.connection.Connection:
    return openstack.connect(load_yaml_config=False, load_envvars=False, **login(user, project))


def register(kind: str, url: str) -> None:
    """Put a service in Keystone's catalog, in place of any of the same type."""
    identity = connect().identity
    for old in identity.services(type=kind):
        identity.delete_service(old)
    service = identity.create_service(name="cinderv3" if kind == "block-storage" else kind, type=kind)
    for interface in ("public", "internal"):
        identity.create_endpoint(service_id=service.id, interface=interface, url=url, region_id="RegionOne")


def fill_catalog() -> None:
    for kind, url in CATALOG.items():
        register(kind, url)


def add_project(name: str, role: str = "member") -> str:
    """Create a project and a user of the same name, and return the project's id."""
    identity = connect().identity
    project = identity.create_project(name=name, domain_id="default")
    user = identity.create_user(name=name, password=PASSWORD, domain_id="default")
    identity.assign_project_role_to_user(project, user, identity.find_role(role))
    return project.id


def add_stack_domain() -> None:
    """Create the domain, its admin and the role that Heat needs for the users of its stacks."""
    identity = connect().identity
    if identity.find_domain("heat") is None:
        identity.create_role(name="heat_stack_user")
        domain = identity.create_domain(name="heat")
        user = identity.create_user(name="heat", password=PASSWORD, domain_id=domain.id)
        identity.assign_domain_role_to_user(domain, user, identity.find_role("admin"))


def add_defaults() -> None:
    """Create the flavors, images, external network and `demo` project that tests expect."""
    identity = connect().identity
    names = identity.find_project("admin"), identity.find_user("admin"), identity.find_role("service")
    identity.assign_project_role_to_user(*names)
    admin = connect()
    for name, ram in (("m1.tiny", 64), ("m1.small", 128)):
        admin.compute.create_flavor(name=name, ram=ram, vcpus=1, disk=1)
    for name in ("cirros", "cirros-next"):
        formats = {"disk_format": "raw", "container_format": "bare"}
        admin.image.create_image(name, data=bytes(1024), visibility="public", **formats)
    public = admin.network.create_network(name="public", is_router_external=True)
    admin.network.create_subnet(network_id=public.id, cidr="203.0.113.0/24", ip_version=4, enable_dhcp=False)
    add_project("demo")
