"""Examples of Keystone's types."""

from stoker_openstack.conformance import Example, Prerequisite
from tests.cloud.examples.shared import PROJECT

TESTED_ON = "Keystone"

USER, OTHER_USER = Prerequisite("OS::Keystone::User"), Prerequisite("OS::Keystone::User")
GROUP, OTHER_GROUP = Prerequisite("OS::Keystone::Group"), Prerequisite("OS::Keystone::Group")
REGION = Prerequisite("OS::Keystone::Region")
SERVICE, OTHER_SERVICE = (Prerequisite("OS::Keystone::Service", {"type": "example"}) for _ in range(2))
MEMBER = {"role": "member", "project": PROJECT}
READER = {"role": "reader", "domain": Prerequisite("OS::Keystone::Domain")}
_COMMON = {"name": "other-{unique}", "description": "mine"}
_DISABLED = {"enabled": False}
_NO_MOVE = {"domain": "Keystone refuses to move an object to another domain."}


def _assignment(kind, first, second):
    def listed(cloud, _):
        found = cloud.identity.get("/role_assignments").json()["role_assignments"]
        return [each["links"]["assignment"] for each in found]

    return Example(
        f"OS::Keystone::{kind.title()}RoleAssignment",
        {kind: first, "roles": [MEMBER]},
        updates={"roles": [READER], kind: second},
        unobserved=[kind],
        listed=listed,
        admin=True,
    )


EXAMPLES = [
    Example("OS::Keystone::Domain", updates=_COMMON | _DISABLED, admin=True),
    Example(
        "OS::Keystone::Project",
        {"name": "shop-{unique}", "parent": PROJECT},
        updates=_COMMON | _DISABLED | {"tags": ["a"]},
        skipped=_NO_MOVE,
        admin=True,
    ),
    Example(
        "OS::Keystone::User",
        {"name": "ada-{unique}", "password": "first", "groups": [GROUP], "roles": [MEMBER]},
        updates=_COMMON
        | _DISABLED
        | {
            "password": "second",
            "email": "ada@shop.test",
            "default_project": PROJECT,
            "groups": [OTHER_GROUP],
            "roles": [READER],
        },
        skipped=_NO_MOVE,
        admin=True,
    ),
    Example(
        "OS::Keystone::Group",
        {"roles": [MEMBER]},
        updates=_COMMON | {"roles": [READER]},
        skipped=_NO_MOVE,
        admin=True,
    ),
    Example(
        "OS::Keystone::Role",
        {"domain": READER["domain"]},
        updates={"name": "other-{unique}"},
        listed=lambda cloud, values: [each.id for each in cloud.identity.roles(domain_id=values["domain"])],
        admin=True,
    ),
    _assignment("user", USER, OTHER_USER),
    _assignment("group", GROUP, OTHER_GROUP),
    Example(
        "OS::Keystone::Region",
        {"id": "north {unique}"},
        updates={"parent_region": REGION, "description": "mine"} | _DISABLED,
        admin=True,
    ),
    Example(
        "OS::Keystone::Service",
        {"type": "example"},
        updates=_COMMON | _DISABLED | {"type": "other"},
        admin=True,
    ),
    Example(
        "OS::Keystone::Endpoint",
        {"service": SERVICE, "interface": "admin", "url": "https://a.shop.test/"},
        updates={
            "name": "other",
            "service": OTHER_SERVICE,
            "interface": "internal",
            "url": "https://b.shop.test/",
            "region": REGION,
        }
        | _DISABLED,
        admin=True,
    ),
]
