"""The templates of the captured stacks."""

import json

from tests.support.client import template

NINETEEN_YEARS_IN_SECONDS = 600_000_000
HIDDEN_PASSWORD = "a-hidden-test-password"


def resource(type_name, **properties):
    return {"type": type_name, "properties": properties}


def thing(**properties):
    return resource("Acme::Thing", **properties)


def ref(name):
    return {"get_resource": name}


def attribute(*path):
    return {"get_attr": list(path)}


def outputs(**values):
    return {key: {"value": value, "description": f"The {key}."} for key, value in values.items()}


def one_thing(type_name="Acme::Thing", cleanup=None, **properties):
    """Return a template with the resource `thing`, and a dependent that copies the thing's value."""
    policy = {"update_policy": {"cleanup": cleanup}} if cleanup else {}
    resources = {
        "thing": resource(type_name, **properties) | policy,
        "copy": resource("OS::Heat::Value", value=attribute("thing", "value")),
    }
    return template(resources, outputs=outputs(value=attribute("copy", "value")))


def nested_thing(**properties):
    """Return a template with the nested stack `child`, which holds `one_thing`."""
    child = resource("OS::Heat::Stack", template=json.dumps(one_thing(**properties)))
    return template({"child": child}, outputs=outputs(value=attribute("child", "outputs", "value")))


def scaling_group(label, cooldown=0):
    """Return a template with a group, a policy that grows it, and a dependent that a resize replaces."""
    image = {"str_replace": {"template": "for SIZE", "params": {"SIZE": attribute("group", "current_size")}}}
    resources = {
        "group": resource("OS::Heat::AutoScalingGroup", min_size=1, max_size=5, resource=thing(label=label)),
        "grow": resource(
            "OS::Heat::ScalingPolicy",
            auto_scaling_group_id=ref("group"),
            adjustment_type="change_in_capacity",
            scaling_adjustment=1,
            cooldown=cooldown,
        ),
        "balancer": thing(image=image),
    }
    shown = outputs(size=attribute("group", "current_size"), url=attribute("grow", "signal_url"))
    return template(resources, outputs=shown)


def rolling_group(value):
    """Return a template with three members that are updated one at a time, beside one spare member."""
    group = resource(
        "OS::Heat::ResourceGroup", count=3, resource_def=thing(label="roll-%index%", value=value)
    )
    group["update_policy"] = {"rolling_update": {"min_in_service": 3, "max_batch_size": 1, "pause_time": 0.1}}
    balancer = thing(uses=attribute("group", "refs"))
    shown = outputs(values=attribute("group", "value"))
    return template({"group": group, "balancer": balancer}, outputs=shown)


def waits():
    """Return a template whose wait condition, deployment and plug-in resource each wait for a signal."""
    resources = {
        "handle": resource("OS::Heat::WaitConditionHandle"),
        "update_handle": resource("OS::Heat::UpdateWaitConditionHandle"),
        "wait": resource("OS::Heat::WaitCondition", handle=ref("handle"), count=2, timeout=43200),
        "server": resource("OS::Heat::DeployedServer"),
        "config": resource("OS::Heat::SoftwareConfig", config="true", outputs=[{"name": "result"}]),
        "deployment": resource("OS::Heat::SoftwareDeployment", config=ref("config"), server=ref("server")),
        "agent": resource("Acme::Agent"),
    }
    shown = outputs(
        wait=attribute("wait", "data"),
        result=attribute("deployment", "result"),
        signal=attribute("agent", "signal"),
        credentials=attribute("agent", "credentials"),
    )
    return template(resources, outputs=shown)


def local_types():
    """Return a template with one resource of each local type."""
    resources = {
        "folder": resource("Stoker::Local::Directory", path="site"),
        "file": resource("Stoker::Local::File", path="site/index.txt", content="hello")
        | {"depends_on": "folder"},
        "command": resource("Stoker::Local::Command", create=["echo", "created"], delete=["true"]),
        "process": resource("Stoker::Local::Process", command=["sleep", "3600"]),
    }
    shown = outputs(path=attribute("file", "path"), printed=attribute("command", "stdout"))
    return template(resources, outputs=shown)


def slow_local_types():
    """Return a template whose command runs until the file `go` exists, and whose process is not ready."""
    script = "echo run >> runs.txt; until [ -e go ]; do sleep 0.1; done; cat runs.txt"
    resources = {
        "command": resource(
            "Stoker::Local::Command", create=["sh", "-c", script], delete=["rm", "go", "runs.txt"]
        ),
        "process": resource("Stoker::Local::Process", command=["sleep", "3600"], ready={"settle": 3600}),
    }
    return template(resources, outputs=outputs(runs=attribute("command", "stdout")))


def volume(name, size=1):
    resources = {"volume": resource("OS::Cinder::Volume", name=name, size=size)}
    return template(resources, outputs=outputs(size=attribute("volume", "size")))


def network(name):
    resources = {"network": resource("OS::Neutron::Net", name=name, tags=["kept"])}
    return template(resources, outputs=outputs(status=attribute("network", "status")))


_CHILD = template(
    {"thing": thing(label="everything.inner", password={"get_param": "password"})},
    parameters={"password": {"type": "string", "hidden": True}},
    outputs=outputs(value=attribute("thing", "value")),
)
_INSTANCE = template(
    {"nothing": resource("OS::Heat::None")},
    parameters={name: {"type": "string"} for name in ("ImageId", "InstanceType")}
    | {"Tags": {"type": "json", "default": []}},
    outputs=outputs(PublicIp="192.0.2.1"),
)
EVERYTHING_FIELDS = {
    "files": {"child.yaml": json.dumps(_CHILD), "instance.yaml": json.dumps(_INSTANCE), "run.sh": "echo é\n"},
    "environment": {
        "resource_registry": {"My::Child": "child.yaml", "AWS::EC2::Instance": "instance.yaml"},
        "parameter_defaults": {"flavor": "small"},
    },
    "parameters": {"password": HIDDEN_PASSWORD},
    "tags": "released,large",
}
"""The other fields of a request with the template `everything`."""


def everything(greeting, removed=()):
    """Return a template with nested stacks, every kind of group, and most built-in types."""
    value = resource("OS::Heat::Value", value="member")
    instances = {"AvailabilityZones": ["zone"], "LaunchConfigurationName": ref("launch")}
    quiet = {"signal_transport": "NO_SIGNAL"}
    servers = {"servers": {"one": ref("server"), "two": ref("machine")}, **quiet}
    resources = {
        "greeting": resource("OS::Heat::Value", value=greeting),
        "huge_number": resource("OS::Heat::Value", value=2**80),  # Its blobs are JSON, not MessagePack.
        "random": resource("OS::Heat::RandomString", length=12),
        "nothing": resource("OS::Heat::None", anything=[1, None, 2.5]) | {"metadata": {"note": "kept"}},
        "test": resource("OS::Heat::TestResource", value={"get_param": "flavor"})
        | {"deletion_policy": "Retain"},
        "skipped": resource("OS::Heat::None") | {"condition": "never"},
        "delay": resource("OS::Heat::Delay"),
        "thing": thing(text=greeting, password={"get_param": "password"}, options={"frozen": False}),
        "child": resource("My::Child", password={"get_param": "password"}),
        "inline": resource("OS::Heat::Stack", template=json.dumps(template({"value": value}))),
        "group": resource(
            "OS::Heat::ResourceGroup",
            count=2,
            resource_def=resource("OS::Heat::ResourceGroup", count=1, resource_def=value),
            removal_policies=[{"resource_list": list(removed)}],
        )
        | {"update_policy": {"batch_create": {"max_batch_size": 1}}},
        "chain": resource("OS::Heat::ResourceChain", resources=["OS::Heat::None", "OS::Heat::RandomString"]),
        "scaling": resource(
            "OS::Heat::AutoScalingGroup", min_size=1, max_size=3, desired_capacity=2, resource=value
        ),
        "launch": resource("AWS::AutoScaling::LaunchConfiguration", ImageId="image", InstanceType="small"),
        "aws_group": resource("AWS::AutoScaling::AutoScalingGroup", MinSize=1, MaxSize=2, **instances),
        "aws_policy": resource(
            "AWS::AutoScaling::ScalingPolicy",
            AutoScalingGroupName=ref("aws_group"),
            AdjustmentType="ChangeInCapacity",
            ScalingAdjustment=1,
        ),
        "instances": resource("OS::Heat::InstanceGroup", Size=1, **instances),
        "server": resource("OS::Heat::DeployedServer") | {"metadata": {"role": "web"}},
        "machine": resource("Acme::Machine"),
        "config": resource("OS::Heat::SoftwareConfig", group="script", config={"get_file": "run.sh"}),
        "structured": resource("OS::Heat::StructuredConfig", config={"key": {"get_input": "key"}}),
        "cloud_config": resource("OS::Heat::CloudConfig", cloud_config={"packages": ["nginx"]}),
        "mime": resource("OS::Heat::MultipartMime", parts=[{"config": ref("cloud_config")}]),
        "component": resource(
            "OS::Heat::SoftwareComponent",
            configs=[{"actions": ["CREATE"], "config": "true", "tool": "script"}],
        ),
        "deployments": resource("OS::Heat::SoftwareDeploymentGroup", config=ref("config"), **servers),
        "structured_deployments": resource(
            "OS::Heat::StructuredDeploymentGroup",
            config=ref("structured"),
            input_values={"key": 1},
            **servers,
        ),
    }
    return template(
        resources,
        description="Nested stacks, every kind of group, and most built-in types.",
        parameters={"password": {"type": "string", "hidden": True}, "flavor": {"type": "string"}},
        conditions={"never": {"equals": [1, 2]}},
        outputs=outputs(
            greeting=attribute("greeting", "value"),
            huge_number=attribute("huge_number", "value"),
            random=attribute("random", "value"),
            child=attribute("child", "value"),
            console=attribute("thing", "console"),
            members=attribute("group", "refs_map"),
            removed=attribute("group", "removed_rsrc_list"),
            addresses=attribute("aws_group", "InstanceList"),
            metadata_url=attribute("machine", "metadata_url"),
            broken={"str_split": [",", attribute("greeting", "value"), 9]},
        ),
    )
