"""Examples of Mistral's types."""

from stoker_openstack.conformance import Example, Prerequisite

TESTED_ON = "Mistral"
SERVICES = ["mistral"]
TESTED_OTHERWISE = {"OS::Mistral::ExternalResource": "Its own tests on Mistral, which runs its workflows."}

_NOTHING = {"type": "direct", "tasks": [{"name": "first", "action": "std.noop"}]}
WORKFLOW, OTHER_WORKFLOW = (Prerequisite("OS::Mistral::Workflow", _NOTHING) for _ in range(2))
_TASKS = [
    {"name": "first", "action": "std.echo", "input": {"output": "hi"}, "policies": {"wait_before": 1}},
    {"name": "second", "workflow": WORKFLOW, "keep_result": False},
]

EXAMPLES = [
    Example(
        "OS::Mistral::Workflow",
        _NOTHING | {"name": "{unique}"},
        updates={
            "description": "mine",
            "tags": ["a"],
            "input": {"size": 1},
            "output": {"size": "<% $.size %>"},
            "task_defaults": {"wait_after": 1},
            "tasks": _TASKS,
            "params": {"task_name": "second"},
            "type": "reverse",
            "use_request_body_as_input": True,
        },
        local=["params", "use_request_body_as_input"],
    ),
    Example("OS::Mistral::CronTrigger", {"workflow": {"name": WORKFLOW}, "pattern": "0 0 1 1 *"}),
]
