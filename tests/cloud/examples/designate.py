"""Examples of Designate's types."""

from stoker_openstack.conformance import Example, Prerequisite

TESTED_ON = "Designate with its fake back end"
SERVICES = ["designate"]

ZONE = Prerequisite("OS::Designate::Zone", {"name": "shared-{unique}.test.", "email": "me@cloud.test"})

EXAMPLES = [
    Example(
        "OS::Designate::Zone",
        {"name": "{unique}.test.", "email": "me@cloud.test", "ttl": 600},
        updates={"email": "you@cloud.test", "ttl": 300, "description": "mine"},
        skipped=dict.fromkeys(
            ("primaries", "masters"), "No name server runs that a zone could be copied from."
        ),
    ),
    Example(
        "OS::Designate::RecordSet",
        {"zone": ZONE, "name": "www", "type": "A", "records": ["192.0.2.1"]},
        updates={"records": ["192.0.2.2", "192.0.2.3"], "ttl": 300, "description": "mine"},
    ),
]
