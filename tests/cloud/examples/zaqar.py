"""Examples of Zaqar's types."""

from stoker_openstack.conformance import Example, Prerequisite
from tests.cloud.examples.mistral import OTHER_WORKFLOW, WORKFLOW

TESTED_ON = "Zaqar, which stores its data in Swift"
SERVICES = ["zaqar", "mistral"]
TESTED_OTHERWISE = {"OS::Zaqar::SignedQueueURL": "Its own test on Zaqar, which accepts the signature."}

QUEUE = Prerequisite("OS::Zaqar::Queue")

EXAMPLES = [
    Example(
        "OS::Zaqar::Queue", {"name": "{unique}", "metadata": {"a": 1}}, updates={"metadata": {"b/c": [2]}}
    ),
    Example(
        "OS::Zaqar::Subscription",
        {"queue_name": QUEUE, "subscriber": "http://127.0.0.1:1/a"},
        updates={"subscriber": "http://127.0.0.1:1/b", "ttl": 3600, "options": {"post_data": "{}"}},
    ),
    Example(
        "OS::Zaqar::MistralTrigger",
        {"queue_name": QUEUE, "workflow_id": WORKFLOW},
        updates={"workflow_id": OTHER_WORKFLOW, "ttl": 3600, "input": {"a": 1}, "params": {"env": {"b": 2}}},
    ),
]
