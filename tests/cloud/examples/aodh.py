"""Examples of Aodh's alarms."""

from stoker_openstack.conformance import Example, Prerequisite
from tests.cloud.examples.shared import SUBNET

TESTED_ON = "Aodh with Gnocchi"
SERVICES = ["aodh"]
TESTED_OTHERWISE = {
    "OS::Aodh::Alarm": "Not on a service that accepts it: Aodh 23 has no such alarm. A test checks the "
    "request's rule, and that Aodh's refusal reaches the user."
}

_BALANCER = Prerequisite("OS::Octavia::LoadBalancer", {"vip_subnet": SUBNET})
_POOL = {"loadbalancer": _BALANCER, "protocol": "HTTP", "lb_algorithm": "ROUND_ROBIN"}
POOL, OTHER_POOL = (Prerequisite("OS::Octavia::Pool", _POOL) for _ in range(2))

_STATES = ("alarm", "ok", "insufficient_data")
_COMMON = {"description": "mine", "enabled": False, "severity": "critical", "repeat_actions": False}
_COMMON |= {f"{state}_actions": [f"http://127.0.0.1:1/{state}"] for state in _STATES}
_COMMON |= {f"{state}_queues": [state] for state in _STATES}
_RULE = {"threshold": 1, "aggregation_method": "mean"}
_THRESHOLD = {"threshold": 2.5, "comparison_operator": "gt"}
_GNOCCHI = _THRESHOLD | {"aggregation_method": "max", "granularity": 300, "evaluation_periods": 2}
_OF_RESOURCE = _RULE | {"metric": "cpu", "resource_type": "generic", "resource_id": "a"}
_NIGHTS = {"name": "nights", "start": "0 23 * * *", "duration": 3600, "timezone": "Europe/Oslo"}


def _alarm(name, properties, updates, **options):
    """Return an example that changes the properties of every alarm in one update."""
    return Example(f"OS::Aodh::{name}", properties, updates=updates, joint_updates=[_COMMON], **options)


def _composite(operator):
    rule = _OF_RESOURCE | {"type": "gnocchi_resources_threshold"}
    return {"composite_rule": {"operator": operator, "rules": [rule, rule | {"resource_id": "b"}]}}


EXAMPLES = [
    Example(
        "OS::Aodh::GnocchiResourcesAlarm",
        _OF_RESOURCE | {"time_constraints": [_NIGHTS]},
        updates=_GNOCCHI | _COMMON | {"metric": "memory", "resource_type": "instance", "resource_id": "b"},
    ),
    _alarm(
        "GnocchiAggregationByMetricsAlarm",
        _RULE | {"metrics": ["5f0e4a3c-0000-4000-8000-000000000001"]},
        _GNOCCHI | {"metrics": ["5f0e4a3c-0000-4000-8000-000000000002"]},
    ),
    _alarm(
        "GnocchiAggregationByResourcesAlarm",
        _RULE | {"metric": "cpu", "resource_type": "generic", "query": '{"=": {"user_id": "a"}}'},
        _GNOCCHI | {"metric": "memory", "query": '{"=": {"user_id": "b"}}'},
        skipped={"resource_type": "Gnocchi starts with one type."},
    ),
    _alarm("PrometheusAlarm", {"threshold": 1, "query": "up"}, _THRESHOLD | {"query": "rate(cpu[5m])"}),
    _alarm(
        "EventAlarm",
        {},
        {"event_type": "compute.*", "query": [{"field": "traits.state", "op": "eq", "value": "stopped"}]},
    ),
    _alarm(
        "LBMemberHealthAlarm",
        {"pool": POOL, "stack": "shop", "autoscaling_group_id": "a"},
        {"pool": OTHER_POOL, "autoscaling_group_id": "b"},
    ),
    _alarm("CompositeAlarm", _composite("or"), _composite("and")),
]
