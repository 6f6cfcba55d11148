"""Examples of Blazar's types."""

from stoker_openstack.conformance import Example

TESTED_ON = "a stand-in written from Blazar 18's source, with its own checks of a lease; not on Blazar"
SERVICES = ["blazar"]

EXAMPLES = [
    Example("OS::Blazar::Host", {"name": "cloud", "extra_capability": {"gpu": "yes"}}),
    Example(
        "OS::Blazar::Lease",
        {
            "name": "training",
            "start_date": "2099-01-01 09:00",
            "end_date": "2099-01-02 09:00",
            "reservations": [
                {"resource_type": "physical:host", "min": 1, "max": 2},
                {"resource_type": "virtual:instance", "amount": 2, "vcpus": 1, "memory_mb": 64, "disk_gb": 1},
            ],
        },
    ),
]
