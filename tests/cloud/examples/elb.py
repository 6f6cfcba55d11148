"""An example of Amazon's load balancer."""

from stoker_openstack.conformance import Example, Prerequisite
from tests.cloud.examples.shared import SERVER, SUBNET

TESTED_ON = "Octavia with its no-op drivers"
EXAMPLES = [
    Example(
        "AWS::ElasticLoadBalancing::LoadBalancer",
        {
            "AvailabilityZones": ["nova"],
            "Subnets": [SUBNET],
            "Listeners": [{"LoadBalancerPort": 80, "InstancePort": 8080, "Protocol": "HTTP"}],
            "HealthCheck": {
                "Target": "HTTP:8080/up",
                "Interval": 5,
                "Timeout": 3,
                "HealthyThreshold": 2,
                "UnhealthyThreshold": 3,
            },
        },
        updates={"Instances": [SERVER], "SecurityGroups": [Prerequisite("OS::Neutron::SecurityGroup")]},
    )
]
